"""The public calls: analyse a clip, build a product, and swap one into the other."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import av
import cv2

from mvhoi import keep as kept
from mvhoi.analysis import analyse
from mvhoi.devices import pick_device
from mvhoi.errors import InputError, needing_extra
from mvhoi.media.clip import Clip
from mvhoi.media.files import check_output, pictures_in, whole_file
from mvhoi.media.frame import Frame
from mvhoi.media.photos import find_photos
from mvhoi.media.writer import container_for, write_edited
from mvhoi.motion.reader import load_reader
from mvhoi.priors.rigid.placement import Adjustments, rigid_anchors
from mvhoi.product import make_product
from mvhoi.progress import Progress
from mvhoi.render.composite.renderer import CompositeRenderer
from mvhoi.render.wan.options import WanOptions
from mvhoi.tracking.prompts import Click, Prompts
from mvhoi.types import Patch, Product, Track, stretches

File = str | PathLike[str]
PRIORS = "rigid", "mdop", "combined"
RENDERERS = "composite", "wan"


@dataclass(frozen=True)
class Report:
    """What a swap did. `--keep` writes it as report.json."""

    settings: dict[str, Any]
    frames: int
    swapped: list[tuple[int, int]]  # the first and last frame of each stretch in which the object was seen
    seconds: dict[str, float]  # by stage
    notes: list[str]
    photos: list[str]
    photo_weights: list[list[float]]  # by frame, then by photo
    version: int = 1


def _optional(path: File | None) -> Path | None:
    return None if path is None else Path(path)


def _photo_files(photos: File | Sequence[File]) -> list[Path]:
    return find_photos([Path(photos)] if isinstance(photos, str | PathLike) else list(map(Path, photos)))


def analyse_clip(
    video: File,
    *,
    click: Click | Sequence[Click] | None = None,
    box: Sequence[float] | None = None,
    mask: File | None = None,
    at: int | None = None,
    device: str | None = None,
    motion_encoder: File | None = None,
    progress: bool = False,
) -> Track:
    """Find the held object's masks and poses, the hands and the background. The result serves any product."""
    clip = Clip.open(Path(video))
    prompts = Prompts.check(clip, click, box, _optional(mask), at)
    processor = pick_device(device)
    return analyse(clip, prompts, processor, load_reader(processor, motion_encoder), Progress(progress))


def build_product(photos: File | Sequence[File], *, device: str | None = None, progress: bool = False) -> Product:
    """Make a closed, textured shape from 1 to 12 photos, or from a folder of them. The result serves any clip."""
    return make_product(_photo_files(photos), pick_device(device), Progress(progress))


def _check_track(track: Track, clip: Clip) -> None:
    if (
        (len(track.seen), track.size) != (len(clip), clip.size)
        or cv2.absdiff(track.thumbnail, clip.frame(track.at).thumbnail()).mean()
        > 4  # A graded or re-encoded copy passes.
    ):
        raise InputError(f"the track was made from another video than {clip.path}")


def _edited_frames(
    clip: Clip, track: Track, render: Callable[[Frame], Patch], keeper: kept.Keeper | None, progress: Progress
) -> Iterator[av.VideoFrame]:
    with progress.bar("Rendering", len(clip)) as advance:
        for frame in clip.frames():
            patch = render(frame) if track.seen[frame.index] else None
            if keeper:
                keeper.add(frame, patch)
            yield frame.edited(patch) if patch else frame.stored
            advance(1)


def swap(
    video: File,
    photos: File | Sequence[File] | Product,
    output: File,
    *,
    click: Click | Sequence[Click] | None = None,
    box: Sequence[float] | None = None,
    mask: File | None = None,
    at: int | None = None,
    track: Track | None = None,
    prior: str = "rigid",
    renderer: str = "composite",
    turn: float = 0,
    scale: float = 1,
    offset: tuple[float, float] = (0, 0),
    keep: File | None = None,
    overwrite: bool = False,
    device: str | None = None,
    mdop: File | None = None,
    motion_encoder: File | None = None,
    progress: bool = False,
    **wan: Any,
) -> Report:
    """Write `video` to `output` with the product of `photos` in place of the held object.

    Point the object out with `click`, `box` or `mask`, or pass a `track` from `analyse_clip`. `photos` may be a
    product from `build_product`. The other names are those of `mvhoi swap`'s options; `wan` takes those of the wan
    renderer, which are the fields of `WanOptions`.
    """
    video, output, mask, keep = Path(video), Path(output), _optional(mask), _optional(keep)
    for kind, name, known in (("prior", prior, PRIORS), ("renderer", renderer, RENDERERS)):
        if name not in known:
            raise InputError(f"there is no {kind} {name!r}; choose from: {', '.join(known)}")
    if track is not None and any(prompt is not None for prompt in (click, box, mask, at)):
        raise InputError("a track already says where the object is; leave out click, box, mask and at")
    if mdop is not None and prior == "rigid":
        raise InputError("--mdop needs --prior mdop or --prior combined")
    options = WanOptions(**wan)
    if wan and renderer != "wan":
        raise InputError(f"--{next(iter(wan)).replace('_', '-')} needs --renderer wan")
    adjustments, container, log = Adjustments(turn, scale, offset), container_for(output), Progress(progress)
    files = [] if isinstance(photos, Product) else _photo_files(photos)
    inputs = [video, *files, *map(Path, filter(None, (mask, mdop, motion_encoder, *options.loras)))]
    inputs += pictures_in(mask) if mask and mask.is_dir() else []
    outputs = [output, *(keep / name for name in kept.FILES)] if keep else [output]
    if len({path.resolve() for path in outputs}) < len(outputs) or (
        keep and keep.resolve().is_relative_to(output.resolve())
    ):
        raise InputError(f"{output} clashes with what --keep writes")
    for path in outputs:
        check_output(path, inputs, overwrite)

    with log.timed("reading"):
        clip, processor = Clip.open(video), pick_device(device)
        if track is None:
            prompts = Prompts.check(clip, click, box, mask, at)
        else:
            _check_track(track, clip)
        networks = None
        if prior != "rigid":
            from mvhoi.priors.mdop.checkpoints import load_networks
            from mvhoi.priors.mdop.prior import MdopPrior, mdop_anchors

            networks = load_networks(processor, mdop, motion_encoder)
        encoder = networks.pose_reader if networks else load_reader(processor, motion_encoder)
        model = None
        if renderer == "wan":
            with needing_extra("wan"):
                from mvhoi.render.wan.model import WanModel
                from mvhoi.segments import SegmentedRenderer, waiting_room
            model = WanModel(options, clip.size, processor, log)
    product = photos if isinstance(photos, Product) else make_product(files, processor, log)
    track = track or analyse(clip, prompts, processor, encoder, log)
    anchors = rigid_anchors(track, product, adjustments)
    follower = MdopPrior(networks, product) if networks else None
    if follower:
        with log.timed("anchors"):
            anchors = mdop_anchors(follower, clip, track, anchors, prior == "combined", log)
    if unseen := stretches(~track.seen):
        ranges = ", ".join(f"{first}-{last}" for first, last in unseen[:12]) + ", ..." * (len(unseen) > 12)
        log.note(f"the object was not seen in frames {ranges}, which are unchanged")
    if segments := model and SegmentedRenderer(model, track, product, anchors, follower, waiting_room(output)):
        with log.timed("generating"):
            segments.generate(clip, log)
    render = (segments or CompositeRenderer(track, product, anchors)).render

    with ExitStack() as stack:
        partial = stack.enter_context(whole_file(output, overwrite))
        keeper = kept.Keeper(stack, keep, clip, track, overwrite) if keep else None
        with log.timed("rendering"):
            frames = _edited_frames(clip, track, render, keeper, log)
            for dropped in write_edited(clip, frames, partial, container):
                log.note(f"{dropped} does not fit in a {output.suffix} file and is left out")
        settings: dict[str, Any] = {
            "video": video.name,
            "click": click,
            "box": box,
            "mask": mask and mask.name,
            "at": track.at,
        }
        settings |= {"prior": prior, "renderer": renderer, **asdict(adjustments), "device": str(processor)}
        settings |= model.settings if model else {}
        seconds = {stage: round(spent, 2) for stage, spent in log.seconds.items()}
        weights = anchors.photo_weights.round(3).tolist()
        report = Report(settings, len(clip), stretches(track.seen), seconds, log.notes, list(product.names), weights)
        if keeper:
            keeper.write_anchors(product, anchors)
            keeper.write_report(json.dumps(asdict(report), default=lambda array: array.tolist()))
    if segments:
        segments.tidy()
    return report
