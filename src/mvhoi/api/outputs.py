"""The files that a swap writes. All appear when it has ended well, and none before."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from mvhoi.api import keep as kept
from mvhoi.api.passes import Passes, pass_files, write_scene
from mvhoi.api.sheet import SHEETS
from mvhoi.core.errors import InputError
from mvhoi.core.parallel import mapped
from mvhoi.core.types import Patch, TargetPoses
from mvhoi.media.clip import Clip
from mvhoi.media.companions import companions_of
from mvhoi.media.delivery import check_delivery, discard, strays, whole_output
from mvhoi.media.files import check_output, remove_abandoned
from mvhoi.media.frame import Frame
from mvhoi.media.layer import layer_container, layer_writer
from mvhoi.media.patterns import WRITTEN_SUFFIXES, Pattern
from mvhoi.media.pixels import Pixels, pixel_writer
from mvhoi.media.writer import CONTAINERS, container_for, write_edited
from mvhoi.priors.protocol import SwapJob
from mvhoi.render.protocol import Render


@dataclass(frozen=True)
class Outputs:
    video: Path  # or a pattern of pictures
    layer: Path | None = None
    keep: Path | None = None
    prores: bool = False
    overwrite: bool = False
    passes: Path | None = None

    @property
    def _pattern(self) -> Pattern | None:
        return Pattern.of(self.video)

    @property
    def _pass_files(self) -> list[Path]:
        return pass_files(self.passes, self.video) if self.passes else []

    @property
    def files(self) -> list[Path]:
        """A sequence counts as one, under its pattern, which is always spelt in the same way."""
        video = self._pattern.path if self._pattern else self.video
        checks = [self.keep / name for name in kept.FILES if self.keep]
        return [video, *filter(None, [self.layer]), *checks, *self._pass_files]

    def check(self, inputs: Sequence[Path]) -> None:
        suffix = self.video.suffix.lower()
        if suffix not in (WRITTEN_SUFFIXES if self._pattern else CONTAINERS):
            raise InputError(
                f"{self.video} must end in .mp4, .mov or .mkv, or be a pattern such as shot.####.png, .tif or .exr"
            )
        if self.prores and suffix != ".mov":
            raise InputError(f"ProRes needs a .mov, not {self.video}")
        if self.layer:
            layer_container(self.layer)
        places = [path.resolve() for path in self.files]
        for index, (path, place) in enumerate(zip(self.files, places, strict=True)):
            if any(other.is_relative_to(place) for other in places[:index] + places[index + 1 :]):
                raise InputError(f"{path} clashes with what --keep, --layer or --passes writes")
        for path in self.files:
            check_delivery(path, inputs, self.overwrite)

    @contextmanager
    def staged(self) -> Iterator["Outputs"]:
        """Hidden names beside these, for a caller that records the files before it renames them. The rest are removed.

        The names are the same in every run, since a stopped `wan` run finds its finished segments by its output's.
        """

        def hidden(path: Path) -> Path:
            return path.parent.resolve() / f".mvhoi-{path.name}"

        layer, keep = self.layer and hidden(self.layer), self.keep and self.keep.resolve() / ".mvhoi-keep"
        passes = self.passes and self.passes.resolve() / ".mvhoi-passes"
        staged = Outputs(hidden(self.video), layer, keep, self.prores, overwrite=True, passes=passes)
        try:
            yield staged
        finally:
            for path in staged.files:
                discard(path)
            for folder in filter(None, [keep, passes]):
                if folder.is_dir():
                    remove_abandoned(folder)
                    folder.rmdir()

    def write(
        self, stack: ExitStack, job: SwapJob, render: Render, target: TargetPoses, generative: bool = False
    ) -> kept.Keeper | None:
        """The files appear as `stack` closes. They are marked as edited, by `generative` AI or not."""
        clip, track, log = replace(job.clip, metadata=job.clip.metadata.marked(generative)), job.track, job.progress
        pixels = Pixels.of(clip, self.video)

        def whole(path: Path) -> Path:
            return stack.enter_context(whole_output(path, self.overwrite))

        def rendered(frame: Frame) -> tuple[Frame, Patch | None, list[Callable[[], object]]]:
            patch, writes = render(frame) if track.seen[frame.index] else None, []
            if encode or passes:
                result = pixels.values(frame, patch)
                writes += [encode(frame.index, result)] if encode else []
                writes += passes.encode(frame, patch, result) if passes else []
            return frame, patch, writes

        def patched() -> Iterator[tuple[Frame, Patch | None]]:
            for frame, patch, writes in mapped(rendered, clip.frames()):
                for write in writes:
                    write()
                if keeper:
                    keeper.add(frame, patch)
                if add_layer:
                    add_layer(patch)
                yield frame, patch
                advance(1)

        video, layer, pass_files = whole(self.video), self.layer and whole(self.layer), [*map(whole, self._pass_files)]
        keeper = kept.Keeper(stack, self.keep, clip, track, self.overwrite) if self.keep else None
        # Every writer finishes before any file appears.
        with ExitStack() as writers, log.timed("rendering"), log.bar("Rendering", len(clip)) as advance:
            add_layer = layer and writers.enter_context(layer_writer(clip, layer, layer_container(layer)))
            passes = Passes(writers, pass_files[:-1], clip, track) if pass_files else None
            encode = writers.enter_context(pixel_writer(clip, pixels, video)) if self._pattern else None
            if encode:
                deque(patched(), 0)
                dropped = [] if clip.stills else companions_of(clip.path)
            else:
                frames = (pixels.stored(frame, patch) for frame, patch in patched())
                dropped = write_edited(clip, frames, video, container_for(self.video), self.prores)
            if pass_files:
                write_scene(pass_files[-1], job, target.poses)
        for note in self._notes(clip, pixels, dropped):
            log.note(note)
        return keeper

    def _notes(self, clip: Clip, pixels: Pixels, dropped: list[str]) -> Iterator[str]:
        for name in dropped:
            yield f"{name} does not fit in a {self.video.suffix} file and is left out"
        if pixels.converted and not pixels.linear:
            yield f"the {self.video.suffix} is in sRGB; an .exr sequence would keep the clip's highlights and colours"
        for path in self.files:
            if others := strays(path, clip.numbers):
                yield f"{others[0]} is not a frame of this swap and is left in place, but reads as one of its sequence"


@dataclass(frozen=True)
class SheetOutputs(Outputs):
    """A preview, which is written in place of all else."""

    def check(self, inputs: Sequence[Path]) -> None:
        if self.video.suffix.lower() not in SHEETS:
            raise InputError(f"the preview {self.video} must end in .jpg or .png")
        check_output(self.video, inputs, self.overwrite)
