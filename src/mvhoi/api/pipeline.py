"""The public calls: analyse a clip, and swap a product into it."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mvhoi.api.method import Choice, Method
from mvhoi.api.outputs import Outputs, SheetOutputs
from mvhoi.api.previews import Previewer
from mvhoi.api.products import ProductFiles
from mvhoi.api.sheet import contact_sheet, write_sheet
from mvhoi.api.verdict import Problem, verdict_on
from mvhoi.core.devices import pick_device
from mvhoi.core.edits import Edits
from mvhoi.core.errors import InputError
from mvhoi.core.parallel import Background, lone_blas, together
from mvhoi.core.parsing import parse_height
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Product, TargetPoses, Track, stretches
from mvhoi.media.clip import Clip
from mvhoi.media.edits import GivenEdits, read_edits
from mvhoi.media.files import File, user_path
from mvhoi.media.patterns import files_at, output_for
from mvhoi.media.storage import load_track
from mvhoi.models.motion.runtime import load_reader
from mvhoi.priors.protocol import Adjustments, Prior, SwapJob
from mvhoi.product.build import reconstruct
from mvhoi.product.matte.cutouts import cut_outs
from mvhoi.render.protocol import Renderer
from mvhoi.render.retouch import Retouch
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
    verdict: str  # good, check or bad
    problems: list[Problem]
    version: int = 1


def _optional(path: File | None) -> Path | None:
    return None if path is None else user_path(path)


def files_of(*footage: Path | None) -> list[Path]:
    """With the pictures of a sequence."""
    return [file for path in footage if path for file in files_at(path)]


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


def _checked_track(given: Track | File, clip: Clip, span: range | None = None) -> Track:
    """A user's track, checked against the clip and kept to a span of frames."""
    track = given if isinstance(given, Track) else load_track(given)
    if not is_of_clip(track, clip):
        raise InputError(f"the track was made from another video than {clip.name}")
    if not (seen := track.seen & np.isin(np.arange(len(clip)), span or range(len(clip)))).any():
        raise InputError("the track does not have the object between --start and --end")
    return replace(track, seen=seen)


def _checked_edits(given: GivenEdits, clip: Clip) -> Edits:
    edits = read_edits(given)
    for key in edits.keyframes:
        clip.checked(key.frame)
    Retouch.open(edits, clip)
    return edits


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
    edits: GivenEdits = None,
) -> list[Array]:
    """Some frames of the default swap, as uint8 RGB."""
    clip = video if isinstance(video, Clip) else Clip.open(user_path(video))
    adjustments = Adjustments(turn, scale, offset, parse_height(height))
    return Previewer(clip, _checked_track(track, clip), product, adjustments, _checked_edits(edits, clip)).frames(
        frames
    )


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


def _poses(prior: Prior, job: SwapJob) -> TargetPoses:
    target, frames, photos = prior.poses(job), len(job.clip), len(job.product.photos)
    if (len(target.poses), target.photo_weights.shape) != (frames, (frames, photos)):
        raise InputError(f"the prior must give a pose and {photos} weights for each of {frames} frames")
    return target


def swap(
    video: File,
    photos: File | Sequence[File] | Product,
    output: File | None = None,
    *,
    click: Clicks = None,
    exclude: Clicks = None,
    box: Sequence[float | str] | None = None,
    mask: File | None = None,
    at: int | None = None,
    start: float | None = None,
    end: float | None = None,
    track: Track | File | None = None,
    prior: str | Prior = "rigid",
    renderer: str | Renderer = "composite",
    shape: str | None = None,
    height: float | str | None = None,
    turn: float = 0,
    scale: float = 1,
    offset: tuple[float, float] = (0, 0),
    edits: GivenEdits = None,
    preview: File | None = None,
    prores: bool = False,
    passes: File | None = None,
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
    `track` from `analyse_clip`, or its file. `photos` may be a mesh's file, a saved product or one from
    `build_product`, and `prior` and `renderer` may be your own. The other names are those of `mvhoi swap`'s
    options; `wan` takes those of the wan renderer, which are the fields of `WanOptions`.
    """
    video, mask, sheet, log = user_path(video), _optional(mask), _optional(preview), Progress.of(progress)
    choice = Choice(prior, renderer, mdop, motion_encoder, wan)
    adjustments, corrections = Adjustments(turn, scale, offset, parse_height(height)), read_edits(edits)
    pointed: dict[str, Any] = {"click": click, "exclude": exclude, "box": box, "mask": mask, "at": at}
    if track is not None and any(prompt is not None for prompt in pointed.values()):
        raise InputError("a track already says where the object is; leave out click, exclude, box, mask and at")
    if shape and isinstance(photos, Product):
        raise InputError("a product already has its shape; give shape to build_product")
    given = photos if isinstance(photos, Product) else ProductFiles.of(photos, shape)
    named = [user_path(it) for it in (track, edits) if isinstance(it, str | PathLike)]
    inputs = [*files_of(video, mask, *corrections.files), *named, *choice.files]
    inputs += [] if isinstance(given, Product) else given.inputs
    if sheet:
        outputs: Outputs = SheetOutputs(sheet, overwrite=overwrite)
        choice = replace(choice, renderer="composite", wan={})
    elif output is None:
        raise InputError("name the output with -o, or a contact sheet with --preview")
    else:
        written = output_for(video, user_path(output)), _optional(layer), _optional(keep)
        outputs = Outputs(*written, prores, overwrite, _optional(passes))
    outputs.check(inputs)

    with log.timed("reading"):
        clip, processor = Clip.open(video), pick_device(device, log.note)
        span = clip.between(start, end)
        _checked_edits(corrections, clip)
        known = _checked_track(track, clip, span) if track else Prompts.check(clip, click, box, mask, at, span, exclude)
        method = choice.load(clip.size, outputs.video, processor, log)
    for message in clip.notes:
        log.note(message)
    if isinstance(known, Prompts):
        track, product = _track_and_product(clip, known, given, method, log)
    else:
        track, product = known, given if isinstance(given, Product) else given.product(processor, log)

    job = SwapJob(clip, track, product, adjustments, log, corrections)
    with log.timed("placing"):
        previewer = Previewer(clip, track, product, adjustments, corrections, _poses(method.prior, job))
        target, problems = previewer.target, previewer.problems(span)
    with ExitStack() as stack:
        if sheet:
            keeper = None
            write_sheet(contact_sheet(track, clip.frame, previewer.swapped), sheet, overwrite)
        else:
            render = stack.enter_context(method.renderer.open(job, target))
            keeper = outputs.write(stack, job, render, target, generative=renderer == "wan")
        for problem in problems:
            log.note(problem.message)
        settings = {"video": video.name} | pointed | {"mask": mask and mask.name, "at": track.at}
        settings |= {"start": start, "end": end, "shape": shape, "edits": corrections.without_folders().as_json()}
        report = Report(
            settings | asdict(adjustments) | method.settings,
            len(clip),
            stretches(track.seen),
            {stage: round(spent, 2) for stage, spent in log.seconds.items()},
            log.notes,
            list(product.names),
            target.photo_weights.round(3).tolist(),
            verdict_on(problems),
            problems,
        )
        if keeper:
            keeper.write_anchors(product, target)
            keeper.write_report(json.dumps(asdict(report), default=lambda array: array.tolist()))
    return report
