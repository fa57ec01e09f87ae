"""The object in one frame, tied to the frame before by optical flow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Self

import cv2
import numpy as np

from mvhoi.core.parallel import mapped, together
from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.media.frame import Frame
from mvhoi.models.perception.percept import Percept
from mvhoi.vision.crops import inside_picture, recrop
from mvhoi.vision.flow import SPARSE_PATCH_STRIDE, best_shift, optical_flow
from mvhoi.vision.image import pixel_grid, resize, sample, to_bytes
from mvhoi.vision.masks import distance_transform, grow, signed_distance

HALF = WINDOW // 2  # Flow and unrefined masks are kept at this size.
LARGEST = 2 * WINDOW  # Of a clean plate.
COMMON_FATE = 1.0  # Pixels at HALF size in a frame, by which flow on one rigid thing departs from an affine motion.
FARTHEST = 24  # Pixels of the window, at which signed distances are clipped.
AGREEMENT = 0.8  # The IoU of two masks of one object.
STALK = 0.25  # Of a body's thickness. A bottle's neck has more.


@dataclass(frozen=True, eq=False)
class TrackedFrame:
    """The window round the object in one frame. Flow fields are (HALF, HALF, 2) positions."""

    index: int
    box: Box
    picture: Array  # (WINDOW, WINDOW, 3) uint8
    small: Array  # the same at HALF size
    inside: Array  # (WINDOW, WINDOW) bool, the part that lies in the frame
    distance: Array  # (HALF, HALF) float32, the mask's signed distance in pixels of the window, positive inside
    percept: Percept | None = None  # on key frames, where the networks ran
    to_previous: Array | None = None  # where each pixel was in the frame before
    from_previous: Array | None = None  # where each pixel of the frame before is now
    fading: bool = False  # on its way into or out of sight, so that only part of it shows
    large: Array | None = None  # the picture with more of the video's own pixels, if it has them

    @classmethod
    def of(cls, frame: Frame, box: Box) -> Self:
        """With an empty mask."""
        picture, empty = frame.window(box), np.full((HALF, HALF), -FARTHEST, np.float32)
        side = min(round(box.width / HALF), LARGEST // HALF) * HALF
        large = to_bytes(frame.read(box, side)) if side > WINDOW else None
        return cls(
            frame.index, box, picture, resize(picture, HALF), inside_picture(box, frame.size), empty, large=large
        )

    @property
    def sharp(self) -> Array:
        """The picture at its best, with a side that is a multiple of HALF."""
        return self.picture if self.large is None else self.large

    def with_mask(self, mask: Array) -> Self:
        return replace(self, distance=resize(np.clip(signed_distance(mask), -FARTHEST, FARTHEST), HALF))

    @property
    def is_key(self) -> bool:
        return self.percept is not None

    @property
    def mask(self) -> Array:
        return (resize(self.distance, WINDOW) > 0) & self.inside

    @property
    def whole(self) -> bool:
        """Whether the object is clear of the frame's edge."""
        return bool(self.inside.all() or self.inside[grow(self.mask, 2)].all())

    @property
    def in_full_view(self) -> bool:
        return self.whole and not self.fading

    @property
    def area(self) -> float:
        return float((self.distance > 0).sum() * (self.box.width / HALF) ** 2)


def _positions(of: TrackedFrame, within: TrackedFrame) -> Array:
    """Where each pixel of one sighting lies in another."""
    other = recrop(within.small, within.box, Box.square(within.box.centre, of.box.width), HALF)
    shift, left = best_shift(resize(of.small, HALF // 4), resize(other, HALF // 4), HALF // 16)
    leap = np.zeros(2, np.float32)
    if left < 0.6 and np.abs(shift).max() > 1:  # After a knock, flow alone would not reach that far.
        leap += 4 * shift
        other = sample(other, pixel_grid(HALF) + leap)
    flow = optical_flow(of.small, other, quick=True, stride=SPARSE_PATCH_STRIDE) + leap
    zoom, middle = np.float32(of.box.width / within.box.width), np.float32((HALF - 1) / 2)
    return (pixel_grid(HALF) + flow - middle) * zoom + middle


def linked(previous: TrackedFrame, current: TrackedFrame) -> TrackedFrame:
    """`current`, with the optical flow to and from the frame before."""
    to_previous, from_previous = mapped(_positions, (current, previous), (previous, current))
    return replace(current, to_previous=to_previous, from_previous=from_previous)


def warp_forwards(values: Array, to: TrackedFrame, outside: float | None = None) -> Array:
    """Move a (HALF, HALF) map from the sighting before `to` into it."""
    assert to.to_previous is not None
    return sample(values, to.to_previous, outside)


def warp_back(values: Array, out_of: TrackedFrame, outside: float | None = None) -> Array:
    assert out_of.from_previous is not None
    return sample(values, out_of.from_previous, outside)


def step_of(previous: TrackedFrame, current: TrackedFrame) -> Array:
    """How far the object's visible part moved, in the frame's pixels."""
    assert current.to_previous is not None
    on_it = current.distance >= min(0, current.distance.max())
    steps = current.box.from_crop(pixel_grid(HALF)[on_it], HALF) - previous.box.from_crop(
        current.to_previous[on_it], HALF
    )
    return np.median(steps, 0)


def departure(tracked: TrackedFrame, part: Array, body: Array) -> float:
    """The median distance of a part's flow from the affine motion of a body. Both are (HALF, HALF) masks."""
    assert tracked.to_previous is not None
    places = np.dstack([pixel_grid(HALF), np.ones((HALF, HALF), np.float32)])
    affine = np.linalg.lstsq(places[body], tracked.to_previous[body])[0]
    return float(np.median(np.linalg.norm(places[part] @ affine - tracked.to_previous[part], axis=1)))


def moves_with(tracked: TrackedFrame, part: Array, body: Array) -> bool:
    """Common fate: whether a part's flow follows the affine motion of a body. Both are (WINDOW, WINDOW) masks."""
    part, body = (grow(mask, -2)[::2, ::2] for mask in (part, body))
    if tracked.to_previous is None or not part.any() or body.sum() < 3:
        return True
    return departure(tracked, part, body) < COMMON_FATE


def between_keys(run: Sequence[TrackedFrame], known: dict[int, Array]) -> list[Array]:
    """A map for every sighting, given those at some places in the run, which include both of its ends."""
    maps, places = dict(known), sorted(known)
    for first, last in pairwise(places):
        forwards = {first: known[first]}
        for i in range(first + 1, last):
            forwards[i] = warp_forwards(forwards[i - 1], run[i])
        back = known[last]
        for i in range(last - 1, first, -1):
            back, share = warp_back(back, run[i + 1]), (i - first) / (last - first)
            maps[i] = (1 - share) * forwards[i] + share * back
    return [maps[i] for i in range(len(run))]


def smoothed(maps: Sequence[Array], back: Sequence[Array], on: Sequence[Array], keep: float) -> list[Array]:
    """Smooth maps in time, both ways. Each step keeps this share of what came before.

    For each pair of frames, `back` has the later one's positions in the earlier, and `on` the reverse.
    """

    def swept(maps: Sequence[Array], positions: Sequence[Array]) -> list[Array]:
        out = [maps[0]]
        for own, at in zip(maps[1:], positions, strict=True):
            out.append(cv2.addWeighted(sample(out[-1], at), keep, own, 1 - keep, 0))
        return out

    forwards, backwards = together(partial(swept, maps, back), partial(swept, maps[::-1], on[::-1]))
    return [cv2.addWeighted(one, 0.5, other, 0.5, 0) for one, other in zip(forwards, backwards[::-1], strict=True)]


def smoothed_along_flow(run: Sequence[TrackedFrame], maps: Sequence[Array], keep: float) -> list[Array]:
    back = [one.to_previous for one in run[1:] if one.to_previous is not None]
    return smoothed(maps, back, [one.from_previous for one in run[1:] if one.from_previous is not None], keep)


def without_handles(tracked: TrackedFrame, up: Array) -> Array:
    """The mask without what sticks far out sideways, or thinly upwards as a straw does. It would swell the loft."""
    depth = distance_transform(tracked.distance > 0)
    across, along = (pixel_grid(HALF) @ np.array(way, np.float32) for way in ((-up[1], up[0]), up))
    core = depth >= 0.45 * depth.max()
    left, right = (across - depth)[core].min(), (across + depth)[core].max()
    top = (along + depth)[depth >= STALK * depth.max()].max()
    mask, width = tracked.mask, right - left + 1
    for beyond in (np.maximum(left - across, across - right) / width, (along - top) / width):
        if (beyond[depth > 0] > 0.14).any():
            mask = mask & (resize(beyond, WINDOW) < 0.01)
    return mask


def agree(mask: Array, other: Array) -> bool:
    """Whether two masks show one object in one place."""
    return bool((mask & other).sum() > AGREEMENT * (mask | other).sum())
