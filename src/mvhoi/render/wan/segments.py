"""Cross-iterative inference: the two stages alternate, a segment at a time, through a clip of any length.

Each segment starts on the last frames of the one before, and MDOP starts from the product cut out of them. Finished
segments wait on disk under the fingerprint of what they were made from, so memory stays flat and a killed run resumes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from mvhoi.core.types import Anchor, Array, Patch, Segment, TargetPoses, stretches
from mvhoi.media.files import remove_abandoned, sole_use, whole_file
from mvhoi.media.frame import Frame
from mvhoi.models.mdop.framing import chosen_photos
from mvhoi.priors.protocol import Prior, SwapJob
from mvhoi.priors.states import States
from mvhoi.product.cameras.angles import camera_angles
from mvhoi.render.protocol import Render
from mvhoi.render.retouch import Retouch
from mvhoi.render.wan.compositor import WanCompositor
from mvhoi.render.wan.conditions import reference_pictures
from mvhoi.render.wan.model import WanModel
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import mix, to_bytes, to_float

SUFFIX = ".segment-1"  # The number is the format's version.


def spans(first: int, last: int, length: int, overlap: int) -> Iterator[range]:
    """Segments that cover a stretch of frames."""
    for start in range(first, max(last + 1 - overlap, first + 1), length - overlap):
        yield range(start, min(start + length, last + 1))


class _Segments:
    """Generates one swap's segments, and renders frames from them."""

    def __init__(self, model: WanModel, prior: Prior, job: SwapJob, target: TargetPoses, folder: Path) -> None:
        self._model, self._prior, self._job, self._target, self._folder = model, prior, job, target, folder
        self._compositor = WanCompositor(model, job.track, job.product, target, Retouch.open(job.edits, job.clip))
        self._states = States(job.product)
        angles = camera_angles(job.product.views.rotation[: len(job.product.photos)])
        self._chosen = chosen_photos(angles, int(model.options.references))
        self._references = reference_pictures(job.product.cutouts, model.size)[self._chosen]
        self._stored: dict[int, tuple[Path, int]] = {}  # each frame's file, and its place there

    def _segment(self, frames: range, anchors: list[Anchor]) -> Segment:
        weights = np.array([anchor.weights for anchor in anchors])[:, self._chosen] + 1e-6
        boxes = [self._states.box(self._target.poses[frame]) for frame in frames]
        return Segment(frames, [anchor.picture for anchor in anchors], boxes, weights / weights.sum(1, keepdims=True))

    def _cut_out(self, segment: Segment, time: int, state: Anchor, generated: Array) -> Anchor:
        """An anchor whose colours are the generated frame's, wherever the product is visible there."""
        window, side = self._compositor.windows[segment.frames[time]], len(state.picture)
        seen, drawn = to_float(recrop(generated, window, segment.boxes[time], side, outside=0)), to_float(state.picture)
        colour = mix(drawn[..., :3], seen[..., :3], seen[..., 3] * drawn[..., 3] ** 4)
        return replace(state, picture=np.dstack([to_bytes(colour), state.picture[..., 3]]))

    def generate(self) -> None:
        model, job, resumed = self._model, self._job, 0
        overlap, side = model.defaults.overlap, min(model.size) * 3 // 4
        plan = [list(spans(*stretch, model.defaults.frames, overlap)) for stretch in stretches(job.track.seen)]
        with job.progress.bar("Generating", count := sum(map(len, plan))) as advance:
            for stretch in plan:
                known, state = list[Array](), None
                for frames in stretch:
                    anchors = self._prior.anchors(job, self._target, frames, state, side)
                    segment = self._segment(frames, anchors)
                    decoded = islice(job.clip.frames(frames.start), len(frames))
                    draft = self._compositor.draft(segment, decoded, self._references, known)
                    path = self._folder / (model.fingerprint(draft.request) + SUFFIX)
                    if (pictures := _read(path)) is None:
                        pictures = self._compositor.finished(draft, model.generate(draft.request, advance))
                        with whole_file(path, overwrite=True) as partial:
                            partial.write_bytes(save({"pictures": pictures}))
                    else:
                        resumed += 1
                        advance(1)
                    self._stored |= {frames[place]: (path, place) for place in range(len(known), len(frames))}
                    if frames is not stretch[-1]:
                        known, state = list(pictures[-overlap:, ..., :3].copy()), anchors[-overlap]
                        if model.options.cross_iterate:
                            state = self._cut_out(segment, -overlap, state, pictures[-overlap])
        if model.skeleton and (lacking := (job.track.seen & ~job.track.hands.present.any(1)).sum()):
            job.progress.note(f"no hand was fitted in {lacking} frames, so those keep their real hands")
        if resumed:
            job.progress.note(f"{resumed} of {count} segments were taken from a run that had been stopped")

    def render(self, frame: Frame) -> Patch:
        path, place = self._stored[frame.index]
        with safe_open(path, "numpy") as file:
            return self._compositor.render(frame, file.get_slice("pictures")[place])

    def tidy(self) -> None:
        """Remove the segments, this run's and stopped ones', once the output is whole."""
        for path in self._folder.glob(f"*{SUFFIX}"):
            path.unlink()
        remove_abandoned(self._folder)
        if not any(self._folder.iterdir()):
            self._folder.rmdir()


def _read(path: Path) -> Array | None:
    try:
        return load_file(path)["pictures"]
    except (OSError, KeyError, SafetensorError):
        return None


@dataclass(frozen=True, eq=False)
class WanRenderer:
    """The paper's second stage. Its segments wait beside `output` until the swap has ended well."""

    model: WanModel
    prior: Prior
    output: Path

    @contextmanager
    def open(self, job: SwapJob, target: TargetPoses) -> Iterator[Render]:
        folder = self.output.parent.resolve() / f".{self.output.name}.segments"
        with sole_use(folder):  # A second run to this output waits, or one would tidy the other's segments away.
            segments = _Segments(self.model, self.prior, job, target, folder)
            with job.progress.timed("generating"):
                segments.generate()
            yield segments.render
            segments.tidy()
