"""Real pixels for what the object and the hands hide, from the frames that show it best.

What is carried along the background's flow is each pixel's source, a frame and a place in it, and not its colour. So a
pixel is resampled once, at the video's own resolution, however long ago it was seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.scene.plate.flow import QUARTER, Background, background_flow
from mvhoi.scene.plate.synthesis import synthesised
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import blur, mix, pixel_grid, push_pull, ramp, resize, times
from mvhoi.vision.masks import distance_transform, grow
from mvhoi.vision.poisson import integrated

# Lengths are in pixels at HALF size, and colours are out of 255. Confidence runs from 0 to 1.
MARGINS = 1, 2  # Round the hole and round the hands, where nothing counts as background.
CLEARANCES, LEAST_OBSERVED = (36, 10), 0.3  # Each tints and shades, so confidence rises from this to 1 away from it.
BETTER = 0.85  # What is in view replaces a source from this share of its confidence on.
DECAY, TRAVEL_DECAY = 0.9995, 0.004  # In each frame; and for each pixel that the background moves, as flow drifts.
ERROR_DECAY, DECAYING_ERRORS = 0.2, (6, 30)  # The further share that is lost near errors of these sizes.
OTHER_LAYER = 0.6, 0.9  # The difference in `Background.body`, over which a source comes to be of the wrong layer.
MADE_UP, TRUSTED = 0.12, 0.05  # The confidence in a pixel that no frame shows; and the least in one that is used.
SYNTHESIS_MARGIN = 12  # Round a gap, that is made up with it.
FUTURE_WINS = 0.8, 1.25  # Ratios of confidence, over which a later source replaces an earlier one.
LIGHT_CHANGE, SEAM_REACH = 16, 25  # The largest step between sources that is put down to light; and how far it spreads.
# A field of sources is (HALF, HALF, 5): the step in the frame's pixels, then these.
SOURCE, CONFIDENCE, BODY = 2, 3, 4


@dataclass(frozen=True, eq=False)
class Plate:
    """What is known of the background in one window."""

    box: Box
    colour: Array  # uint8 RGB, of the size of `TrackedFrame.sharp`
    confidence: Array  # (HALF, HALF) float32
    body: Array  # (HALF, HALF) float32

    @property
    def is_real(self) -> Array:
        return self.confidence > MADE_UP

    @property
    def known(self) -> Array:
        return self.confidence > TRUSTED


@kernel(fastmath=True)
def _fetch(field: Array, box: Array, picture: Array, its_box: Array, source: int, out: Array) -> None:
    """Paint the pixels of a window that have this source. Boxes are x, y and side."""
    side, cell, last = len(out), len(out) // len(field), len(picture) - 1.001
    step, zoom = box[2] / side, len(picture) / its_box[2]
    for row in range(len(field)):
        for column in range(len(field)):
            if field[row, column, SOURCE] != source:
                continue
            left, top = box[0] + field[row, column, 0] - its_box[0], box[1] + field[row, column, 1] - its_box[1]
            for y in range(row * cell, (row + 1) * cell):
                for x in range(column * cell, (column + 1) * cell):
                    u = min(max((left + (x + 0.5) * step) * zoom - 0.5, 0.0), last)
                    v = min(max((top + (y + 0.5) * step) * zoom - 0.5, 0.0), last)
                    i, j = int(v), int(u)
                    for k in range(3):
                        upper = picture[i, j, k] * (j + 1 - u) + picture[i, j + 1, k] * (u - j)
                        lower = picture[i + 1, j, k] * (j + 1 - u) + picture[i + 1, j + 1, k] * (u - j)
                        out[y, x, k] = upper * (i + 1 - v) + lower * (v - i) + 0.5


def _halved(mask: Array) -> Array:
    return resize(mask.astype(np.float32), HALF) > 0


def _observed(tracked: TrackedFrame, hole: Array, foreground: Array, people: Array) -> tuple[Background, Array]:
    """Also gives the confidence in each pixel."""
    free = [~grow(_halved(one), margin) for one, margin in zip((hole, foreground), MARGINS, strict=True)]
    mask = free[0] & free[1] & ~_halved(~tracked.inside)
    clear = np.minimum(*(ramp(distance_transform(one), 0, far) for one, far in zip(free, CLEARANCES, strict=True)))
    planes = push_pull(np.dstack([tracked.small, people[..., 0] + people[..., 1]]).astype(np.float32), mask)
    picture, body = cv2.convertScaleAbs(planes[..., :3]), np.ascontiguousarray(planes[..., 3])
    return Background(tracked.box, picture, mask, body), mask * (LEAST_OBSERVED + (1 - LEAST_OBSERVED) * clear)


class Propagation:
    """Over one run. `carried` is its first frame's plate, if an earlier run has made that."""

    def __init__(
        self,
        run: Sequence[TrackedFrame],
        foregrounds: Sequence[Array],
        holes: Sequence[Array],
        people: Sequence[Array],
        carried: Plate | None,
    ) -> None:
        """`foregrounds` are the hands and the like, and `people` have the chances of skin and of clothes."""
        self._run = run
        self._seen, self._clear = zip(*mapped(_observed, run, holes, foregrounds, people), strict=True)
        self._pictures = [(one.sharp, one.box) for one in run] + ([(carried.colour, carried.box)] if carried else [])
        # For each pair of frames: the later one's steps back to the earlier, and the earlier one's steps on.
        self._back = list(mapped(background_flow, self._seen[1:], self._seen[:-1]))
        self._on = [-recrop(it, b.box, a.box, HALF) for it, (a, b) in zip(self._back, pairwise(run), strict=True)]
        empty, last = np.zeros((HALF, HALF, 5), np.float32), len(run) - 1
        self._future = [self._updated(empty, last)]
        for place in range(last)[::-1]:
            self._future.insert(0, self._carried(self._future[0], place, place + 1, self._on[place]))
        self._past = [self._updated(self._field(len(run), carried.confidence, carried.body) if carried else empty, 0)]
        for place, (hole, its) in enumerate(zip(holes, people, strict=True)):
            if place:
                self._past.append(self._carried(self._past[-1], place, place - 1, self._back[place - 1]))
            self._completed(place, grow(_halved(hole & run[place].inside), 2), its)

    @staticmethod
    def _field(source: int, confidence: Array, body: Array) -> Array:
        zero = np.zeros_like(confidence)
        return cv2.merge([zero, zero, zero + source, confidence, body])

    def _positions(self, place: int, other: int, steps: Array, side: int = HALF) -> Array:
        """Where the pixels of one window, at this size, are in another's, given their steps in the frame."""
        own, its = self._run[place].box, self._run[other].box
        zoom, shift = own.width / its.width, np.array([own.x - its.x, own.y - its.y]) * side / its.width
        there = cv2.scaleAdd(resize(steps, side), side / own.width, pixel_grid(side))
        return cv2.transform(there, np.c_[zoom * np.eye(2), shift + (zoom - 1) / 2])

    def flows(self, side: int) -> tuple[list[Array], list[Array]]:
        """The background's, as `smoothed` takes them."""
        back = [self._positions(place + 1, place, steps, side) for place, steps in enumerate(self._back)]
        return back, [self._positions(place, place + 1, steps, side) for place, steps in enumerate(self._on)]

    def _colours(self, field: Array, place: int, side: int) -> Array:
        out, box = np.zeros((side, side, 3), np.uint8), self._run[place].box
        sources = np.ascontiguousarray(field[..., : SOURCE + 1])
        for source in np.flatnonzero(np.bincount(sources[..., SOURCE].astype(np.intp).ravel())).tolist():
            picture, its = self._pictures[source]
            _fetch(
                sources, np.array([box.x, box.y, box.width]), picture, np.array([its.x, its.y, its.width]), source, out
            )
        return out

    def _updated(self, field: Array, place: int) -> Array:
        own = self._field(place, self._clear[place], self._seen[place].body)
        return np.where((own[..., CONFIDENCE] >= BETTER * field[..., CONFIDENCE])[..., None], own, field)

    def _carried(self, field: Array, place: int, neighbour: int, steps: Array) -> Array:
        """A neighbouring frame's field, in this one. It loses confidence near where it proves wrong."""
        seen, at = self._seen[place], self._positions(place, neighbour, steps)
        field = cv2.remap(field, at, None, cv2.INTER_NEAREST)  # The mean of two sources is neither.
        field[..., :2] += steps
        error = cv2.absdiff(self._colours(field, place, HALF), self._run[place].small)
        error = resize(cv2.transform(error, np.full((1, 3), 1 / 3)), QUARTER).astype(np.float32)
        compared = resize(np.float32(1) * (seen.mask & (field[..., CONFIDENCE] > MADE_UP)), QUARTER)
        error = resize(blur(push_pull(error, compared**4), 1.5), HALF)
        travel = cv2.magnitude(*cv2.split(steps)) * (HALF / seen.box.width)
        field[..., CONFIDENCE] *= (
            DECAY - ERROR_DECAY * ramp(error, *DECAYING_ERRORS) - np.minimum(TRAVEL_DECAY * travel, 0.1)
        )
        return self._updated(field, place)

    def _confidences(self, place: int) -> list[Array]:
        """In the past's source and in the future's."""
        fields, body = (self._past[place], self._future[place]), self._seen[place].body
        return [it[..., CONFIDENCE] * ramp(abs(it[..., BODY] - body), *OTHER_LAYER[::-1]) for it in fields]

    def _completed(self, place: int, hole: Array, people: Array) -> None:
        """Make up what no source gives. It is a source from then on, so that it does not flicker."""
        missing = np.maximum(*self._confidences(place)) <= TRUSTED
        if not (missing & hole).any():
            return
        region, seen = missing & grow(missing & hole, SYNTHESIS_MARGIN), self._seen[place]
        known, wanted = (resize(np.float32(1) * one, WINDOW) > 0.5 for one in (~grow(missing, 1), grow(region, 1)))
        picture = synthesised(resize(self.plate(place).colour, WINDOW), known, wanted, push_pull(people, seen.mask))
        self._past[place][region] = self._field(len(self._pictures), MADE_UP * np.ones_like(seen.body), seen.body)[
            region
        ]
        self._pictures.append((picture, seen.box))

    def plate(self, place: int) -> Plate:
        seen, side, (past, future) = self._seen[place], len(self._run[place].sharp), self._confidences(place)
        later = ramp(future / (past + 1e-3), *FUTURE_WINS).astype(np.float32)
        # Where one field has no say it holds the other's sources, or its stray ones would show at their border.
        first, second = self._past[place].copy(), self._future[place].copy()
        first[later == 1], second[later == 0] = second[later == 1], first[later == 0]
        weight, confidence = resize(blur(later, 1), side), np.maximum(past, future)
        colour = cv2.blendLinear(*(self._colours(it, place, side) for it in (first, second)), 1 - weight, weight)
        return Plate(seen.box, colour, confidence, mix(first[..., BODY], second[..., BODY], later))

    def seamless(self, place: int) -> Plate:
        """With its sources' differences of exposure spread out, as in Poisson blending."""
        plate, seen = self.plate(place), self._seen[place]
        field = np.where(
            (np.subtract(*self._confidences(place)) < 0)[..., None], self._future[place], self._past[place]
        )
        own, steps = self._colours(field, place, HALF).astype(np.float32), []
        for axis in (1, 0):
            # What each pixel's source would have given its neighbour, beside what that has.
            beside = self._colours(np.roll(field, 1, axis), place, HALF)
            step = times(beside - own, plate.known & np.roll(plate.known, 1, axis))
            steps.append(LIGHT_CHANGE * np.tanh(step / LIGHT_CHANGE))
        offset = integrated(*steps, SEAM_REACH)
        offset -= push_pull(offset, grow(seen.mask, -3))
        return replace(plate, colour=cv2.add(plate.colour, resize(offset, len(plate.colour)), dtype=cv2.CV_8U))
