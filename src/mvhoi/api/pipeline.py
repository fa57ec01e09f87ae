"""The public calls: analyse a clip, and swap a product into it."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mvhoi.api.advice import advice
from mvhoi.api.method import Choice, Method
from mvhoi.api.outputs import Outputs
from mvhoi.api.products import ProductFiles
from mvhoi.core.devices import pick_device
from mvhoi.core.errors import InputError
from mvhoi.core.parallel import Background, lone_blas, together
from mvhoi.core.parsing import parse_height
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Product, TargetPoses, Track, stretches
from mvhoi.media.clip import Clip
from mvhoi.media.files import File, pictures_in, user_path
from mvhoi.models.motion.runtime import load_reader
from mvhoi.priors.protocol import Adjustments, Prior, SwapJob
from mvhoi.priors.rigid import rigid_poses
from mvhoi.product.build import reconstruct
from mvhoi.product.matte.cutouts import cut_outs
from mvhoi.render.composite import Compositor
from mvhoi.render.protocol import Renderer
from mvhoi.scene.analysis import analyse
from mvhoi.scene.fingerprint import is_of_clip
from mvhoi.scene.tracking.prompts import Clicks, Prompts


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
    return None if path is None else user_path(path)


def analyse_clip(
    video: File,
    *,
    click: Clicks = None,
    exclude: Clicks = None,
    box: Sequence[float | str] | None = None,
    mask: File | None = None,
    at: int | None = None,
    start: float | None = None,
    end: float | None = None,
    device: str | None = None,
    motion_encoder: File | None = None,
    progress: bool | Progress = False,
) -> Track:
    """Find the held object's masks and poses, the hands and the background. The result serves any product."""
    clip, log = Clip.open(user_path(video)), Progress.of(progress)
    prompts = Prompts.check(clip, click, box, _optional(mask), at, clip.between(start, end), exclude)
    processor = pick_device(device, log.note)
    return analyse(clip, prompts, processor, load_reader(processor, motion_encoder), log)


def _checked_track(track: Track, clip: Clip, wanted: Array | bool = True) -> Track:
    """A user's track, checked against the clip and kept to the wanted frames."""
    if not is_of_clip(track, clip):
        raise InputError(f"the track was made from another video than {clip.name}")
    if not (track.seen & wanted).any():
        raise InputError("the track does not have the object between --start and --end")
    return replace(track, seen=track.seen & wanted)


def preview(
    video: File | Clip,
    product: Product,
    track: Track,
    frames: Sequence[int],
    *,
    height: float | str | None = None,
    turn: float = 0,
    scale: float = 1,
    offset: tuple[float, float] = (0, 0),
) -> list[Array]:
    """Some frames of the default swap, as uint8 RGB."""
    clip = video if isinstance(video, Clip) else Clip.open(user_path(video))
    target = rigid_poses(_checked_track(track, clip), product, Adjustments(turn, scale, offset, parse_height(height)))
    return swapped_frames(clip, product, track, target, frames)


def swapped_frames(
    clip: Clip, product: Product, track: Track, target: TargetPoses, frames: Sequence[int]
) -> list[Array]:
    compositor, pictures = Compositor(track, product, target), []
    for frame in map(clip.frame, map(clip.checked, frames)):
        if track.seen[frame.index]:
            frame.edited(compositor.render(frame))
        pictures.append(frame.picture())
    return pictures


@lone_blas()  # Set once for both threads: two overlapping limits would be restored in the wrong order.
def _track_and_product(
    clip: Clip, prompts: Prompts, given: ProductFiles | Product, method: Method, log: Progress
) -> tuple[Track, Product]:
    """Matting comes first, to refuse bad photos early. The mesh is built during tracking, which its failure stops."""
    if isinstance(given, Product) or not given.are_photos:
        ready = given if isinstance(given, Product) else given.product(method.device, log)
        return analyse(clip, prompts, method.device, method.motion_reader(), log), ready
    cut, reader = together(partial(cut_outs, given.paths, method.device, log), method.motion_reader)
    names = [path.name for path in given.paths]
    with Background(partial(reconstruct, cut, names, method.device, log, given.form)) as product:
        with log.watched(lambda *_: product.check()):
            track = analyse(clip, prompts, method.device, reader, log)
        return track, product.result()


def swap(
    video: File,
    photos: File | Sequence[File] | Product,
    output: File,
    *,
    click: Clicks = None,
    exclude: Clicks = None,
    box: Sequence[float | str] | None = None,
    mask: File | None = None,
    at: int | None = None,
    start: float | None = None,
    end: float | None = None,
    track: Track | None = None,
    prior: str | Prior = "rigid",
    renderer: str | Renderer = "composite",
    shape: str | None = None,
    height: float | str | None = None,
    turn: float = 0,
    scale: float = 1,
    offset: tuple[float, float] = (0, 0),
    prores: bool = False,
    layer: File | None = None,
    keep: File | None = None,
    overwrite: bool = False,
    device: str | None = None,
    mdop: File | None = None,
    motion_encoder: File | None = None,
    progress: bool | Progress = False,
    **wan: Any,
) -> Report:
    """Write `video` to `output` with the product of `photos` in place of the held object.

    By default the object that is held longest is swapped. Point another out with `click`, `box` or `mask`, or pass a
    `track` from `analyse_clip`. `photos` may be a mesh's file, a saved product or one from `build_product`, and
    `prior` and `renderer` may be your own. The other names are those of `mvhoi swap`'s options;
    `wan` takes those of the wan renderer, which are the fields of `WanOptions`.
    """
    video, mask, log = user_path(video), _optional(mask), Progress.of(progress)
    choice, adjustments = (
        Choice(prior, renderer, mdop, motion_encoder, wan),
        Adjustments(turn, scale, offset, parse_height(height)),
    )
    if track is not None and any(prompt is not None for prompt in (click, exclude, box, mask, at)):
        raise InputError("a track already says where the object is; leave out click, exclude, box, mask and at")
    if shape and isinstance(photos, Product):
        raise InputError("a product already has its shape; give shape to build_product")
    given = photos if isinstance(photos, Product) else ProductFiles.of(photos, shape)
    inputs = [file for path in filter(None, (video, mask)) for file in (pictures_in(path) if path.is_dir() else [path])]
    outputs = Outputs(user_path(output), _optional(layer), _optional(keep), prores, overwrite)
    outputs.check([*inputs, *choice.files, *(() if isinstance(given, Product) else given.inputs)])

    with log.timed("reading"):
        clip, processor = Clip.open(video), pick_device(device, log.note)
        span = clip.between(start, end)
        wanted = np.isin(np.arange(len(clip)), span)
        known = (
            _checked_track(track, clip, wanted) if track else Prompts.check(clip, click, box, mask, at, span, exclude)
        )
        method = choice.load(clip.size, outputs.video, processor, log)
    for message in clip.notes:
        log.note(message)
    if isinstance(known, Prompts):
        track, product = _track_and_product(clip, known, given, method, log)
    else:
        track, product = known, given if isinstance(given, Product) else given.product(processor, log)

    job = SwapJob(clip, track, product, adjustments, log)
    target = method.prior.poses(job)
    if (len(target.poses), target.photo_weights.shape) != (len(clip), (len(clip), len(product.photos))):
        raise InputError(f"the prior must give a pose and {len(product.photos)} weights for each of {len(clip)} frames")
    for message in advice(track, product, target, wanted):
        log.note(message)
    with ExitStack() as stack:
        keeper = outputs.write(stack, job, stack.enter_context(method.renderer.open(job, target)))
        pointed = {
            "video": video.name,
            "click": click,
            "exclude": exclude,
            "box": box,
            "mask": mask and mask.name,
            "at": track.at,
        }
        settings = pointed | {"start": start, "end": end, "shape": shape} | asdict(adjustments) | method.settings
        seconds = {stage: round(spent, 2) for stage, spent in log.seconds.items()}
        weights = target.photo_weights.round(3).tolist()
        report = Report(settings, len(clip), stretches(track.seen), seconds, log.notes, list(product.names), weights)
        if keeper:
            keeper.write_anchors(product, target)
            keeper.write_report(json.dumps(asdict(report), default=lambda array: array.tolist()))
    return report
