"""Cross-iterative inference: the two stages take turns, a segment at a time, through a clip of any length.

Each segment starts on the last frames of the one before, and MDOP starts from the product cut out of them. Finished
segments wait on disk under the fingerprint of what they were made from, so memory stays flat and a killed run resumes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from mvhoi.crops import recrop
from mvhoi.imaging import mix, to_bytes, to_float
from mvhoi.media.clip import Clip
from mvhoi.media.files import remove_abandoned, sole_use, whole_file
from mvhoi.media.frame import Frame
from mvhoi.priors.mdop.framing import chosen_photos
from mvhoi.priors.mdop.prior import MdopPrior
from mvhoi.priors.mdop.rollout import Anchor
from mvhoi.priors.states import States
from mvhoi.progress import Progress
from mvhoi.render.wan.conditions import reference_pictures
from mvhoi.render.wan.model import WanModel
from mvhoi.render.wan.renderer import WanRenderer
from mvhoi.shape.views import camera_angles
from mvhoi.types import Anchors, Array, Patch, Product, Segment, Track, nearest_anchors, stretches

SUFFIX = ".segment-1"  # The number is the format's version.


def spans(first: int, last: int, length: int, overlap: int) -> Iterator[range]:
    """Segments that cover a stretch of frames."""
    for start in range(first, max(last + 1 - overlap, first + 1), length - overlap):
        yield range(start, min(start + length, last + 1))


@contextmanager
def waiting_room(output: Path) -> Iterator[Path]:
    """The folder for an output's segments. A second run to that output waits, or one would tidy the other's away."""
    folder = output.parent.resolve() / f".{output.name}.segments"
    with sole_use(folder):
        yield folder


class SegmentedRenderer:
    """Generates every segment, and then gives each frame's patch in order."""

    def __init__(
        self, model: WanModel, track: Track, product: Product, anchors: Anchors, prior: MdopPrior | None, folder: Path
    ) -> None:
        self._model, self._track, self._anchors, self._prior, self._folder = model, track, anchors, prior, folder
        self._renderer, self._states = WanRenderer(model, track, product, anchors), States(product)
        angles = camera_angles(product.views.rotation[: len(product.photos)])
        self._chosen = chosen_photos(angles, int(model.options.references))
        self._references = reference_pictures(product.cutouts, model.size)[self._chosen]
        self._done: list[tuple[Path, int]] = []  # each segment's file, and how many of its frames are an earlier one's
        self._pictures = self._stored_pictures()

    def _guided(self, clip: Clip, frames: range, state: Anchor | None) -> tuple[Segment, list[Anchor]]:
        """A segment's anchors, and the state that MDOP is in at each of its frames."""
        poses, weights, states = self._anchors.poses[frames], self._anchors.photo_weights[frames], []
        if self._prior is None:
            pictures = [self._states.drawn(rotation, min(self._model.size) * 3 // 4) for rotation in poses.rotation]
        else:
            first = state or self._prior.drawn(poses.rotation[0])
            later = list(self._prior.follow(self._prior.drive(clip, self._track, frames), first, poses.rotation))
            nearest = nearest_anchors(len(frames))
            states = [[first, *later][step] for step in nearest]
            pictures = [one.picture for one in states]
            weights = np.array([later[max(step - 1, 0)].weights for step in nearest]) if later else weights
        shares = weights[:, self._chosen] + 1e-6
        boxes = [self._states.box(poses[i]) for i in range(len(frames))]
        return Segment(frames, pictures, boxes, shares / shares.sum(1, keepdims=True)), states

    def _cut_out(self, segment: Segment, time: int, state: Anchor, generated: Array) -> Anchor:
        """A state with the generated product's pixels, wherever that shows."""
        window, side = self._renderer.windows[segment.frames[time]], len(state.picture)
        seen, drawn = to_float(recrop(generated, window, segment.boxes[time], side, outside=0)), to_float(state.picture)
        colour = mix(drawn[..., :3], seen[..., :3], seen[..., 3] * drawn[..., 3] ** 4)
        return replace(state, picture=np.dstack([to_bytes(colour), state.picture[..., 3]]))

    def generate(self, clip: Clip, progress: Progress) -> None:
        length, overlap, resumed = self._model.habits.frames, self._model.habits.overlap, 0
        plan = [list(spans(*stretch, length, overlap)) for stretch in stretches(self._track.seen)]
        with progress.bar("Generating", sum(map(len, plan))) as advance:
            for stretch in plan:
                known, state = list[Array](), None
                for frames in stretch:
                    segment, states = self._guided(clip, frames, state)
                    decoded = islice(clip.frames(frames.start), len(frames))
                    draft = self._renderer.draft(segment, decoded, self._references, known)
                    path = self._folder / (self._model.fingerprint(draft.request) + SUFFIX)
                    if (pictures := _read(path)) is None:
                        pictures = self._renderer.finished(draft, self._model.generate(draft.request, advance))
                        with whole_file(path, overwrite=True) as partial:
                            partial.write_bytes(save({"pictures": pictures}))
                    else:
                        resumed += 1
                        advance(1)
                    self._done.append((path, len(known)))
                    known = list(pictures[-overlap:, ..., :3].copy())
                    if states and frames is not stretch[-1]:
                        state = states[-overlap]
                        if self._model.options.cross_iterate:
                            state = self._cut_out(segment, -overlap, state, pictures[-overlap])
        if resumed:
            progress.note(f"{resumed} of {len(self._done)} segments were taken from a run that had been stopped")

    def _stored_pictures(self) -> Iterator[Array]:
        for path, known in self._done:
            yield from load_file(path)["pictures"][known:]

    def render(self, frame: Frame) -> Patch:
        """To be called for each frame in which the object is seen, in order."""
        return self._renderer.render(frame, next(self._pictures))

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
