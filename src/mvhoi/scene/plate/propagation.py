"""Real pixels for what the object and the hands hide, from the frames that show it best.

What is carried along the background's flow is each pixel's source, a frame and a place in it, and not its colour. So a
pixel is resampled once, at the video's own resolution, however long ago it was seen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.scene.plate.flow import QUARTER, Background, background_flow
from mvhoi.scene.plate.sources import BODY, CONFIDENCE, SOURCE, Sources, field_of
from mvhoi.scene.plate.synthesis import synthesised
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import blur, masked_blur, mix, pixel_grid, push_pull, ramp, resize, times
from mvhoi.vision.masks import distance_transform, grow, opening
from mvhoi.vision.poisson import integrated

# Lengths are in pixels at HALF size, and colours are out of 255. Confidence runs from 0 to 1.
MARGINS = 1, 2  # Round the hole and round the hands, where nothing counts as background.
CLEARANCES, LEAST_OBSERVED = (44, 12), 0.3  # Each tints and shades, so confidence rises from this to 1 away from it.
BETTER = 0.85  # What is in view replaces a source from this share of its confidence on.
DECAY, TRAVEL_DECAY = 0.9995, 0.004  # In each frame; and for each pixel that the scenery moves, as flow drifts.
BODY_DECAY = 0.025  # Likewise for the body, which bends.
ERROR_DECAY, DECAYING_ERRORS = 0.2, (6, 30)  # The further share that is lost near errors of these sizes.
SHADOW_SIGMA, SHADED = 1.2, (0.03, 0.15)  # In pixels at QUARTER size; and the shares of light that a shadow takes.
UNLIKE, MOST_DOUBT = (20, 45), 0.55  # The differences that are another thing; and the confidence that either costs.
OTHER_LAYER = 0.6, 0.8  # The difference in `Background.body`, over which a source comes to be of the wrong layer.
MADE_UP, TRUSTED = 0.12, 0.05  # The confidence in a pixel that no frame shows; and the least in one that is used.
FIRM = 0.6  # From this confidence, sources are taken to be in register.
SPECK, LEAST_GAP = 2, 4  # The radii of what is too small to be a source, and of a gap that is merely interpolated.
SYNTHESIS_MARGIN = 24  # Round a gap, that is made up with it.
GOLDEN = 0.618  # Its multiples are spread evenly over 0..1.
FUTURE_WINS = 0.8, 1.25  # Ratios of confidence, over which a later source replaces an earlier one.
LIGHT_CHANGE, GUESSED = 16, 60  # The largest step that is evened out between sources, and beside a made-up one.
SEAM_REACH = 40  # Over which such a step is spread.
TORN, RAGGED, MEDIAN = 18, (0.05, 0.15), 9  # A step at a seam; the shares of pixels with one; and a filter's width.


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


def _disagreement(carried: Array, seen: Array, compared: Array, clear: Array) -> tuple[Array, Array]:
    """(HALF, HALF): the error of carried colours, spread behind the foreground; and the doubt in those that are seen.

    Near the foreground, a smooth darkening is its shadow, and another colour may be a finger that its mask missed.
    """
    carried, near, mean = resize(carried, QUARTER), 1 - resize(clear, QUARTER) ** 4, np.full((1, 3), 1 / 3)
    difference = carried - resize(seen, QUARTER)
    smooth = masked_blur(difference, compared, SHADOW_SIGMA)
    error = cv2.transform(np.abs(difference - times(smooth, near)), mean)
    darker = ramp(cv2.transform(smooth, mean) / (cv2.transform(carried, mean) + 20), *SHADED)
    doubt = MOST_DOUBT * np.maximum(darker, ramp(cv2.transform(np.abs(difference), mean), *UNLIKE)) * ramp(near, 0, 0.3)
    return resize(blur(push_pull(error, compared), 1.5), HALF), resize(doubt * compared, HALF)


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
        self._sources = Sources()
        for one, seen in zip(run, self._seen, strict=True):
            self._sources.add(one.box, one.sharp, seen.mask)
        # For each pair of frames: the later one's steps back to the earlier, and the earlier one's steps on.
        self._back = list(mapped(background_flow, self._seen[1:], self._seen[:-1]))
        self._on = [-recrop(it, b.box, a.box, HALF) for it, (a, b) in zip(self._back, pairwise(run), strict=True)]
        empty, last = np.zeros((HALF, HALF, 5), np.float32), len(run) - 1
        self._future = {last: self._updated(empty, last)}
        for place in range(last)[::-1]:
            self._future[place] = self._carried(self._future[place + 1], place, place + 1, self._on[place])
        if carried:
            earlier = self._sources.add(carried.box, carried.colour, carried.known)
        self._first = field_of(earlier, carried.confidence, carried.body) if carried else empty
        self._past, self._holes, self._people = dict[int, Array](), holes, people

    def _swept(self) -> Iterator[int]:
        """Each place, as its sources in the past are settled."""
        field = self._updated(self._first, 0)
        for place, (hole, people) in enumerate(zip(self._holes, self._people, strict=True)):
            self._past[place] = field = (
                self._carried(field, place, place - 1, self._back[place - 1]) if place else field
            )
            self._completed(place, grow(_halved(hole & self._run[place].inside), 2), people)
            yield place

    def plates(self) -> list[Plate]:
        """The sweep goes from frame to frame, so other cores finish the plates behind it."""
        return list(mapped(self._finished, self._swept(), ahead=len(self._run)))

    def _positions(self, place: int, other: int, steps: Array, side: int = HALF) -> Array:
        """Where the pixels of one window, at this size, are in another's, given their steps in the frame."""
        own, its = self._run[place].box, self._run[other].box
        zoom, shift = own.width / its.width, np.array([own.x - its.x, own.y - its.y]) * side / its.width
        there = cv2.scaleAdd(resize(steps, side), side / own.width, pixel_grid(side))
        return cv2.transform(there, np.c_[zoom * np.eye(2), shift + (zoom - 1) / 2])

    def flows(self, side: int) -> tuple[list[Array], list[Array]]:
        """The scenery's, as `smoothed` takes them."""
        back = [self._positions(place + 1, place, steps[..., :2], side) for place, steps in enumerate(self._back)]
        return back, [self._positions(place, place + 1, steps[..., :2], side) for place, steps in enumerate(self._on)]

    def _updated(self, field: Array, place: int, doubt: Array | float = 0) -> Array:
        own = field_of(place, self._clear[place] * (1 - doubt), self._seen[place].body)
        return np.where((own[..., CONFIDENCE] >= BETTER * field[..., CONFIDENCE])[..., None], own, field)

    def _advected(self, field: Array, place: int, neighbour: int, flows: Array) -> tuple[Array, Array]:
        """Each layer by its own flow, with the body in front. Also gives the steps that were taken."""
        layers, (of_scenery, of_body) = [], np.split(flows, 2, -1)
        for steps in of_scenery, of_body:
            # The mean of two sources is neither. Dither lets motion of less than half a pixel add up.
            at = self._positions(place, neighbour, steps) + np.float32(0.96 * (place * GOLDEN % 1 - 0.5))
            layers.append(cv2.remap(field, at, None, cv2.INTER_NEAREST))
        scenery, body = layers
        scenery[..., CONFIDENCE] *= scenery[..., BODY] <= 0.5  # What the body has uncovered is not known.
        in_front = (body[..., BODY] > 0.5) & (body[..., CONFIDENCE] > TRUSTED)
        field, steps = (
            cv2.copyTo(over, in_front.view(np.uint8), under.copy())
            for over, under in ((body, scenery), (of_body, of_scenery))
        )
        field[..., :2] += steps
        return field, steps

    def _carried(self, field: Array, place: int, neighbour: int, flows: Array) -> Array:
        """A neighbouring frame's field, in this one. It loses confidence near where it proves wrong."""
        seen, (field, steps) = self._seen[place], self._advected(field, place, neighbour, flows)
        colours, usable = self._sources.preview(field, field[..., CONFIDENCE] > 0, seen.box)
        confidence = field[..., CONFIDENCE] * usable
        compared = resize(np.float32(1) * (seen.mask & (confidence > MADE_UP)), QUARTER) ** 4
        error, doubt = _disagreement(colours, self._run[place].small, compared, self._clear[place])
        travel = cv2.magnitude(*cv2.split(steps)) * (HALF / seen.box.width)
        kept = DECAY - np.minimum(travel * (TRAVEL_DECAY + BODY_DECAY * field[..., BODY]), 0.2)
        # Old scenery is no worse than what is made up, and that is no worse for being old.
        lasting = (field[..., BODY] <= 0.5) | (field[..., SOURCE] >= len(self._run))
        confidence = np.maximum(confidence * kept, np.minimum(confidence, 0.9 * MADE_UP) * lasting)
        field[..., CONFIDENCE] = confidence * (1 - ERROR_DECAY * ramp(error, *DECAYING_ERRORS))
        return self._updated(field, place, doubt)

    def _choice(self, place: int) -> tuple[Array, Array]:
        """The share of each pixel that the future's source gives and not the past's, and the confidence in them."""
        fields, body = (self._past[place], self._future[place]), self._seen[place].body
        each = (it[..., CONFIDENCE] * ramp(abs(it[..., BODY] - body), *OTHER_LAYER[::-1]) for it in fields)
        past, future = (one * opening(one > TRUSTED, SPECK) for one in each)
        return ramp(future / (past + 1e-3), *FUTURE_WINS).astype(np.float32), np.maximum(past, future)

    def _completed(self, place: int, hole: Array, people: Array) -> None:
        """Make up what no source gives. It is a source from then on, so that it does not flicker."""
        later, confidence = self._choice(place)
        missing, seen = confidence <= TRUSTED, self._seen[place]
        if not (grow(missing, -LEAST_GAP) & hole).any():
            return
        region = missing & grow(missing & hole, SYNTHESIS_MARGIN)
        known, wanted = (resize(np.float32(1) * one, WINDOW) > 0.5 for one in (~grow(missing, 1), grow(region, 1)))
        picture, body = synthesised(
            resize(self._plate(place, later, confidence).colour, WINDOW), known, wanted, push_pull(people, seen.mask)
        )
        made = field_of(self._sources.add(seen.box, picture, ~missing | region), MADE_UP * region, resize(body, HALF))
        self._past[place][region] = made[region]

    def _plate(self, place: int, later: Array, confidence: Array) -> Plate:
        """Given its `_choice`."""
        box, side = self._run[place].box, len(self._run[place].sharp)
        # Where one field has no say it holds the other's sources, or its stray ones would show at their border.
        first, second = self._past[place].copy(), self._future[place].copy()
        first[later == 1], second[later == 0] = second[later == 1], first[later == 0]
        weight = cv2.blur(later, (3, 3))
        pair = (
            self._sources.colours(it, grow(its > 1e-4, 1), box, side)
            for it, its in ((first, 1 - weight), (second, weight))
        )
        colour = cv2.blendLinear(*pair, resize(1 - weight, side), resize(weight, side))
        return Plate(box, colour, confidence, mix(first[..., BODY], second[..., BODY], later))

    def _finished(self, place: int) -> Plate:
        """With its gaps closed, and its sources' differences of exposure spread out as in Poisson blending."""
        later, confidence = self._choice(place)
        plate = self._plate(place, later, confidence)
        field, side = (
            np.where(later[..., None] > 0.5, self._future.pop(place), self._past.pop(place)),
            len(plate.colour),
        )
        own, steps, torn = self._sources.preview(field, plate.known, plate.box)[0], [], np.zeros((HALF, HALF), bool)
        for axis in (1, 0):
            # What each pixel's source would have given its neighbour, beside what that has.
            other = np.roll(field, 1, axis)
            seams = (other[..., SOURCE] != field[..., SOURCE]) & plate.known & np.roll(plate.known, 1, axis)
            beside = self._sources.preview(other, seams, plate.box)[0]
            step = times(beside - own, seams)
            torn |= seams & (cv2.transform(np.abs(own - np.roll(own, 1, axis)), np.full((1, 3), 1 / 3)) > TORN)
            most = np.where(
                plate.is_real & np.roll(plate.is_real, 1, axis), np.float32(LIGHT_CHANGE), np.float32(GUESSED)
            )
            steps.append(times(np.tanh(times(step, 1 / most)), most))
        offset = integrated(steps[0], steps[1], SEAM_REACH)
        offset -= push_pull(offset, grow(self._seen[place].mask, -3))
        colour = cv2.add(plate.colour, resize(offset, side), dtype=cv2.CV_8U)
        # Where sources meet that do not agree, a median makes one outline of their ragged ones.
        smooth = cv2.medianBlur(cv2.convertScaleAbs(push_pull(own + offset, grow(plate.known, -1))), MEDIAN)
        ragged = ramp(blur(torn & (plate.confidence < FIRM), 2), *RAGGED)
        mended = resize(np.maximum(blur(grow(~plate.known, 1), 0.6), ragged), side)
        return replace(plate, colour=cv2.blendLinear(resize(smooth, side), colour, mended, 1 - mended))
