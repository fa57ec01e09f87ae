"""The swap page: its layout, and what each control does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

from mvhoi.apps.web.hosting import Site, gr, visitor
from mvhoi.apps.web.photos import SIDES
from mvhoi.apps.web.visit import FORMATS, Controls, Visit
from mvhoi.core.errors import InputError, MvhoiError
from mvhoi.core.form import Form
from mvhoi.core.progress import Progress

KEEP, REMOVE = "Add to the cut-out", "Remove from it"
GUESSED = "as it looks"
NOTHING = gr.skip()


def _notes(notes: list[str]) -> str:
    return "".join(f"<p>{escape(note[0].upper() + note[1:])}.</p>" for note in dict.fromkeys(notes))


class Actions:
    """Each open tab has a visit of its own."""

    def __init__(self, site: Site, device: str) -> None:
        self._site, self._device, self._visits = site, device, dict[tuple[str, str | None], Visit]()

    @contextmanager
    def _visit(self, request: gr.Request) -> Iterator[Visit]:
        key = visitor(request), request.session_hash
        visit = self._visits.setdefault(key, Visit(self._site.folder_of(request), self._device))
        try:
            yield visit
        except (MvhoiError, OSError) as error:
            message = visit.plainly(str(error))
            raise gr.Error(escape(message), print_exception=False, title="That did not work") from error

    def _uploads(self, names: list[str]) -> list[Path]:
        if not all(self._site.is_upload(Path(name)) for name in names):
            raise InputError("that file was not uploaded")
        return list(map(Path, names))

    def leave(self, request: gr.Request) -> None:
        if visit := self._visits.pop((visitor(request), request.session_hash), None):
            visit.close()

    @staticmethod
    def _frame(visit: Visit, index: int) -> Path | None:
        return visit.saved("frames", [visit.footage.shown(index)])[0] if visit.footage else None

    def take_video(self, name: str | None, request: gr.Request) -> tuple[Any, Any]:
        with self._visit(request) as visit:
            visit.take_video(self._uploads([name])[0] if name else None)
            last = len(visit.footage.clip) - 1 if visit.footage else 0
            return self._frame(visit, 0), gr.Slider(value=0, maximum=max(last, 1), interactive=last > 0)

    def show_frame(self, index: int, request: gr.Request) -> Path | None:
        with self._visit(request) as visit:
            return self._frame(visit, index)

    def click(self, index: int, where: gr.SelectData, request: gr.Request) -> Iterator[Path | None]:
        with self._visit(request) as visit:
            if visit.footage:
                visit.footage.click(index, (where.index[0], where.index[1]))
                yield from (self._frame(visit, index) for _ in visit.footage.selecting(index))
            yield self._frame(visit, index)

    def clear_clicks(self, index: int, request: gr.Request) -> Path | None:
        with self._visit(request) as visit:
            if visit.footage:
                visit.footage.clear(index)
            return self._frame(visit, index)

    def _shown_photos(self, visit: Visit, number: int) -> tuple[Any, ...]:
        if visit.photos is None:
            return [], 0, None, None, ""
        each = visit.photos.each
        paths = visit.saved("cut-out-pictures", [photo.shown() for photo in each])
        gallery = [(path, photo.side) for path, photo in zip(paths, each, strict=True)]
        return gallery, number, paths[number], each[number].side, _notes(visit.photos.notes)

    def _built(self, visit: Visit, number: int) -> Iterator[tuple[Any, ...]]:
        """The cut-outs show at once. Building the product may then put their sides right."""
        yield self._shown_photos(visit, number)
        if visit.photos:
            visit.photos.product()
            yield self._shown_photos(visit, number)

    def take_photos(self, names: list[str] | None, shape: str, request: gr.Request) -> Iterator[tuple[Any, ...]]:
        with self._visit(request) as visit:
            visit.take_photos(self._uploads(names or []))
        yield from self.set_shape(0, shape, request)

    def set_shape(self, number: int, shape: str, request: gr.Request) -> Iterator[tuple[Any, ...]]:
        with self._visit(request) as visit:
            if visit.photos:
                visit.photos.set_shape(None if shape == GUESSED else shape)
            yield from self._built(visit, number)

    def choose_photo(self, which: gr.SelectData, request: gr.Request) -> tuple[Any, ...]:
        with self._visit(request) as visit:
            return NOTHING, *self._shown_photos(visit, which.index)[1:]

    def set_side(self, number: int, side: str, request: gr.Request) -> Iterator[tuple[Any, ...]]:
        with self._visit(request) as visit:
            if visit.photos:
                visit.photos.set_side(number, side)
            yield from self._built(visit, number)

    def correct_photo(self, number: int, mode: str, where: gr.SelectData, request: gr.Request) -> tuple[Any, ...]:
        with self._visit(request) as visit:
            if visit.photos:
                visit.photos.correct(number, (where.index[0], where.index[1]), mode == KEEP)
            return self._shown_photos(visit, number)

    @contextmanager
    def _job(self, request: gr.Request, bar: Callable[..., object]) -> Iterator[tuple[Visit, Progress]]:
        def watch(stage: str, share: float) -> None:
            if visit.cancelled.is_set() or self._site.closed.is_set():
                raise gr.Error("Nothing was written.", print_exception=False, title="Cancelled")
            bar(share, desc=stage)

        with self._visit(request) as visit, (log := Progress()).watched(watch):
            visit.cancelled.clear()
            yield visit, log

    def preview(self, request: gr.Request, bar: gr.Progress = gr.Progress(), *controls: Any) -> tuple[Any, str]:  # noqa: B008
        with self._job(request, bar) as (visit, log):
            return visit.preview(Controls(*controls), log), _notes(log.notes)

    def adjust(self, request: gr.Request, bar: gr.Progress = gr.Progress(), *controls: Any) -> tuple[Any, ...]:  # noqa: B008
        """A slider redraws the preview, but never starts the tracking."""
        with self._visit(request) as visit:
            ready = visit.footage and visit.photos and visit.footage.is_tracked(*Controls(*controls).times)
        return self.preview(request, bar, *controls) if ready else (NOTHING, NOTHING)

    def swap(self, request: gr.Request, bar: gr.Progress = gr.Progress(), *controls: Any) -> tuple[Any, ...]:  # noqa: B008
        with self._job(request, bar) as (visit, log):
            compared, files = visit.swap(Controls(*controls), log)
            return compared, list(map(str, files)), _notes(log.notes)

    def cancel(self, request: gr.Request) -> None:
        with self._visit(request) as visit:
            visit.cancelled.set()


def _picture(label: str, name: str, height: int) -> gr.Image:
    return gr.Image(label=label, elem_id=name, interactive=False, height=height, buttons=[], type="filepath")


def _video_step(actions: Actions) -> None:
    gr.Markdown("## 1. Your video\nAdd it, then click the product in the hand. Click a dot to take it away.")
    upload = gr.File(label="Video", elem_id="video", height=110)
    frame = _picture("Click the product", "frame", 480)
    index = gr.Slider(0, 1, 0, step=1, label="Frame", interactive=False, buttons=[])
    clear = gr.Button("Remove this frame's clicks", size="sm")
    gr.Markdown("If the preview loses the product, go to that frame and click it again.")
    quick: dict[str, Any] = {"show_progress": "hidden", "trigger_mode": "always_last"}
    upload.change(actions.take_video, upload, [frame, index])
    index.change(actions.show_frame, index, frame, **quick)
    frame.select(actions.click, index, frame, **quick).failure(actions.show_frame, index, frame, **quick)
    clear.click(actions.clear_clicks, index, frame, **quick)


def _photos_step(actions: Actions) -> None:
    gr.Markdown("## 2. The new product\nAdd 1 to 12 photos, or a .glb. Front, right, back and left serve best.")
    upload = gr.File(label="Photos", elem_id="photos", file_count="multiple", height=160)
    gallery = gr.Gallery(
        label="Cut-outs",
        elem_id="cut-outs",
        columns=4,
        height=190,
        fit_columns=False,
        allow_preview=False,
        buttons=[],
        object_fit="contain",
        interactive=False,
    )
    with gr.Row():
        photo = _picture("Click to correct", "photo", 300)
        with gr.Column():
            side = gr.Dropdown(SIDES, value=None, label="This photo shows the", interactive=True)
            mode = gr.Radio([KEEP, REMOVE], value=KEEP, label="A click on it will")
            shape = gr.Dropdown([GUESSED, *map(str, Form)], value=GUESSED, label="Its shape is", interactive=True)
    number = gr.State(0)
    shown = [gallery, number, photo, side, gr.HTML()]
    upload.change(actions.take_photos, [upload, shape], shown, show_progress_on=gallery)
    gallery.select(actions.choose_photo, None, shown, show_progress="hidden")
    side.input(actions.set_side, [number, side], shown, show_progress="hidden")
    shape.input(actions.set_shape, [number, shape], shown, show_progress="hidden")
    photo.select(actions.correct_photo, [number, mode], shown, show_progress_on=photo)


def _swap_step(actions: Actions) -> None:
    gr.Markdown("## 3. Preview and swap")
    with gr.Row():
        sliders = [
            gr.Slider(0, 60, 0, step=0.5, label="Real height in cm; 0 guesses it"),
            gr.Slider(0.5, 2, 1, step=0.01, label="Size"),
            gr.Slider(-50, 50, 0, step=1, label="Move right"),
            gr.Slider(-50, 50, 0, step=1, label="Move down"),
            gr.Slider(-180, 180, 0, step=1, label="Starting side, in degrees"),
        ]
    with gr.Accordion("Time range and file format", open=False), gr.Row():
        controls = [
            *sliders,
            gr.Number(0, label="Start, in seconds", minimum=0),
            gr.Number(0, label="End, in seconds; 0 is the video's end", minimum=0),
            gr.Radio(list(FORMATS), value="MP4", label="Format"),
            gr.Checkbox(label="Also the product alone, with transparency"),
        ]
    with gr.Row():
        preview, swap, cancel = (
            gr.Button("Preview"),
            gr.Button("Swap the video", variant="primary"),
            gr.Button("Cancel"),
        )
    notes = gr.HTML(elem_id="notes")
    previews = gr.Gallery(
        label="Preview", elem_id="previews", columns=6, height=260, buttons=[], object_fit="contain", interactive=False
    )
    with gr.Row():
        compared = gr.Video(
            label="Before and after", elem_id="compared", height=480, loop=True, buttons=[], interactive=False, scale=2
        )
        files = gr.File(label="Download", elem_id="download", file_count="multiple", interactive=False)
    heavy: dict[str, Any] = {"concurrency_id": "heavy"}  # One at a time, since each takes every core.
    preview.click(actions.preview, controls, [previews, notes], show_progress_on=previews, **heavy)
    swap.click(actions.swap, controls, [compared, files, notes], show_progress_on=compared, **heavy)
    changes = [slider.change for slider in sliders]
    gr.on(
        changes,
        actions.adjust,
        controls,
        [previews, notes],
        show_progress="hidden",
        trigger_mode="always_last",
        **heavy,
    )
    cancel.click(actions.cancel)


def swap_page(site: Site, device: str) -> gr.Blocks:
    actions = Actions(site, device)
    # What a lost tab leaves can go after a day.
    with gr.Blocks(title="mvhoi", analytics_enabled=False, delete_cache=(3600, 86400)) as page:
        gr.Markdown("# Put your product in the hand")
        with gr.Row():
            with gr.Column():
                _video_step(actions)
            with gr.Column():
                _photos_step(actions)
        _swap_step(actions)
        page.unload(actions.leave)
    return page
