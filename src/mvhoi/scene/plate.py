"""Clean plates: the scene without the old object, by flow-guided video inpainting.

What the object occludes in one frame usually shows in another, so the background is propagated along its own flow, from
the past and from the future. Ours keeps a confidence for each pixel, which decides between those sources. What no frame
shows is inpainted once and then propagated too, so that it does not flicker.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.scene.background_flow import QUARTER, Background, background_flow
from mvhoi.scene.regions import Regions
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.image import (
    LUMA,
    blur,
    coarse_push_pull,
    masked_blur,
    mix,
    pixel_grid,
    push_pull,
    ramp,
    resize,
    sample,
    times,
    to_bytes,
)
from mvhoi.vision.inpaint import inpaint
from mvhoi.vision.masks import distance_transform, grow, slices_round, soft_edged

# Lengths are in pixels of the window unless they say otherwise, and colours are out of 255.

# Confidence runs from 0 for an unknown pixel to 1 for one that is in plain view.
INPAINTED = 0.2  # Of a pixel that no frame shows.
LEAST_OBSERVED = 2 * INPAINTED  # Of the least trusted pixel in view.
DECAY_FLOOR = 0.9 * INPAINTED  # Decay stops here, since an inpainted pixel is no worse for being old.
NEEDS_INPAINTING = 0.6 * INPAINTED  # Under this, a pixel of the hole is inpainted.
FADING = 0.8 * INPAINTED, 0.5 * INPAINTED  # Over these, the past's plate gives way to the future's at once.
KNOWN = 0.5 * INPAINTED, INPAINTED  # Over these, a pixel's own colour takes over from the padding.
UNKNOWN = 0.04  # Under this, a pixel's colour is ignored.

# Observing the background
HOLE_MARGIN, FOREGROUND_MARGIN = 2, 5  # Round those, nothing counts as background.
WHOLLY_VISIBLE = 0.9  # The share of a pixel at HALF size that must be background.
CLEARANCE = 1, 7  # Pixels at HALF size over which confidence rises away from the foreground, which tints and shades.
SKIN_DOUBT, SKIN_MARGIN = 0.9, 4  # The share of that rise lost on and round skin colours, which may be a passing hand.

# Propagation
CUBIC_SHARE, LINEAR_SHARE = 0.64, 0.36  # Repeated, linear sampling blurs and OpenCV's cubic rings; this mix does not.
PADDING_POWER = 4  # On the known share of a coarse pixel, so that the padding comes from well known ones.
LIGHT_CHANGE = 14  # The largest error that is wholly put down to a change of light and not to motion.
ERROR_SIGMA = 1.5  # Of the error's smoothing, in pixels at QUARTER size.
RELIGHTING = 0.5  # The share of a change of light that a plate takes up in one frame.
DECAY = 0.997  # The share of confidence that outlasts a frame.
ERROR_DECAY = 0.15  # The further share that is lost near a large error.
DECAYING_ERRORS = 4, 30  # The errors over which that loss fades in.
OBSERVED_WINS, FUTURE_WINS = (0.7, 1), (0.9, 1.5)  # Ratios of confidence over which that source replaces the past's.
CATCH_UP = 0.3  # The share of a better plate from the future that is taken up in one frame.
INPAINTING_MARGIN = 10  # Pixels at HALF size round the hole, that are inpainted with it.

# The hole
LID = 8  # Added above the object, and half of it below: SAM misses a lid or a rim that is seen nearly edge on.
SOFT_EDGE = 5  # Added all round, for the object's blurred edge.
MOTION_BLUR, MOST_MOTION_BLUR = 0.3, 6  # Added too: this share of the motion in one frame, up to this length.
HAND_RIM = 2  # How far the hole reaches into the hand.

# Laying the plate over the hole
SPILL = 3, 8  # The change that despilling made, summed over the channels, over which its result fades in.
CONTEXT = 20  # Round the hole, from which colours are interpolated.
FEATHER_SIGMA, FEATHER = 1.3, (0.15, 0.75)  # The hole's alpha is its blurred mask, stretched from this range to 0..1.
FILL_MARGIN = 3  # Colour is kept this far beyond the alpha, for resampling to read.
SHADING_SIGMA, SHADING_REACH = 0.9, 3  # Of the blur that carries the hand's luminance to its rim, and how far it goes.
SEAM_HAND_MARGIN = 4  # From the hand, within which the plate's error is not measured.


@dataclass(frozen=True, eq=False)
class Plate:
    """An estimate of the background in one window."""

    box: Box
    colour: Array  # (WINDOW, WINDOW, 3) float32 in 0..255; rounding at every frame would add up to blotches
    confidence: Array  # (HALF, HALF) float32

    def warped(self, box: Box, flow: Array) -> "Plate":
        """Backward warp into another frame's window, whose pixels (HALF, HALF) lie `flow` away in this one's frame."""
        zoom, shift = box.width / self.box.width, np.array([box.x - self.box.x, box.y - self.box.y]) / self.box.width

        def source(size: int) -> Array:
            there = cv2.scaleAdd(resize(flow, size), size / HALF, pixel_grid(size))
            return cv2.transform(there, np.c_[zoom * np.eye(2), shift * size + (zoom - 1) / 2])

        at = source(WINDOW)
        cubic, linear = sample(self.colour, at, cubic=True), sample(self.colour, at)
        colour = cv2.addWeighted(cubic, CUBIC_SHARE, linear, LINEAR_SHARE, 0)
        return Plate(box, colour, sample(self.confidence, source(HALF), outside=0))

    def quantised(self) -> "Plate":
        """With uint8 colour, in a quarter of the memory."""
        return Plate(self.box, cv2.add(self.colour, 0, dtype=cv2.CV_8U), self.confidence)

    def padded(self) -> "Plate":
        """With known colours interpolated over the unknown part, so that resampling cannot drag stray ones in."""
        known = ramp(self.confidence, *KNOWN)
        smooth = push_pull(resize(self.colour, QUARTER), resize(known, QUARTER) ** PADDING_POWER)
        return _blended(Plate(self.box, resize(smooth, WINDOW), self.confidence), self, known)


def _coverage(mask: Array, size: int) -> Array:
    """A mask resized, as float32 in 0..1."""
    return resize(mask.astype(np.float32), size)


def _magnitude(error: Array) -> Array:
    """The mean absolute value of its channels."""
    return cv2.transform(np.abs(error), np.full((1, 3), 1 / 3))


def _lighting_part(error: Array) -> Array:
    """An error without its outliers. Those come of misaligned edges, and would spread into the hole as a glow."""
    return times(error, ramp(_magnitude(error), 2 * LIGHT_CHANGE, LIGHT_CHANGE))


def _blended(under: Plate, over: Plate, alpha: Array, where: Array | bool = True) -> Plate:
    weight = _coverage(alpha, WINDOW) * where
    colour = cv2.blendLinear(over.colour, under.colour, weight, 1 - weight)
    return Plate(under.box, colour, mix(under.confidence, over.confidence, alpha))


@dataclass(frozen=True, eq=False)
class _Observation:
    """What one window shows of the background."""

    tracked: TrackedFrame
    visible: Array  # (WINDOW, WINDOW) bool
    background: Background
    confidence: Array  # (HALF, HALF) float32

    @classmethod
    def of(cls, tracked: TrackedFrame, hole: Array, regions: Regions, overlay: Array) -> "_Observation":
        visible = ~(grow(hole, HOLE_MARGIN) | grow(regions.foreground | overlay, FOREGROUND_MARGIN)) & tracked.inside
        mask = (_coverage(visible, HALF) > WHOLLY_VISIBLE).astype(np.float32)
        skin = _coverage(grow(regions.handlike, SKIN_MARGIN), HALF)
        reliable = ramp(distance_transform(mask > 0), *CLEARANCE) * (1 - SKIN_DOUBT * skin)
        confidence = mask * (LEAST_OBSERVED + (1 - LEAST_OBSERVED) * reliable)
        picture = cv2.convertScaleAbs(push_pull(tracked.small.astype(np.float32), mask))
        return cls(tracked, visible, Background(tracked.box, picture, mask), confidence)

    def propagated(self, plate: Plate, flow: Array) -> Plate:
        """A neighbouring frame's plate, warped here and relit. It loses confidence near where it proves wrong."""
        plate = plate.warped(self.tracked.box, flow)
        known = self.background.mask * (plate.confidence > UNKNOWN)
        error = cv2.subtract(self.tracked.small, resize(plate.colour, HALF), dtype=cv2.CV_32F)
        measures, weight = cv2.merge([*cv2.split(_lighting_part(error)), _magnitude(error)]), resize(known, QUARTER)
        coarse = times(resize(times(measures, known), QUARTER), 1 / (weight + 1e-6))
        *offset, magnitude = cv2.split(blur(push_pull(coarse, weight), ERROR_SIGMA))
        colour = plate.colour + resize(RELIGHTING * cv2.merge(offset), WINDOW)
        kept = DECAY - ERROR_DECAY * ramp(resize(magnitude, HALF), *DECAYING_ERRORS)
        return Plate(plate.box, colour, np.maximum(plate.confidence * kept, np.minimum(plate.confidence, DECAY_FLOOR)))

    def laid_over(self, plate: Plate) -> Plate:
        """The plate updated with what is in view, except where it has the higher confidence."""
        alpha = self.background.mask * ramp(self.confidence / (plate.confidence + 1e-3), *OBSERVED_WINS)
        observed = Plate(plate.box, self.tracked.picture.astype(np.float32), self.confidence)
        return _blended(plate, observed, alpha, self.visible)

    def plate(self) -> Plate:
        """From this frame alone."""
        colour = resize(self.background.picture.astype(np.float32), WINDOW)
        return self.laid_over(Plate(self.tracked.box, colour, np.zeros((HALF, HALF), np.float32)))


def _fused(past: Plate, future: Plate) -> Plate:
    better = ramp(future.confidence / (past.confidence + 1e-3), *FUTURE_WINS)
    alpha = better * np.maximum(CATCH_UP, ramp(past.confidence, *FADING)) * (future.confidence > UNKNOWN)
    return _blended(past, Plate(future.box, future.colour.astype(np.float32), future.confidence), alpha)


def _inpainted(plate: Plate, hole: Array) -> Plate:
    """With PatchMatch in whatever of the hole no frame has shown."""
    missing = plate.confidence < NEEDS_INPAINTING
    needed = missing & (_coverage(hole, HALF) > 0)
    if not needed.any():
        return plate
    region = missing & grow(needed, INPAINTING_MARGIN)
    unknown, wanted = (grow(_coverage(mask, WINDOW) > 0.5, 1) for mask in (missing, region))
    colour = inpaint(plate.quantised().colour, ~unknown, wanted).astype(np.float32)
    return Plate(plate.box, colour, np.where(region, np.float32(INPAINTED), plate.confidence))


def clean_plates(
    run: Sequence[TrackedFrame],
    holes: Sequence[Array],
    regions: Sequence[Regions],
    overlays: Sequence[Array],
    carried: Plate | None,
) -> Iterator[Plate]:
    """Each frame's plate, by a backward pass and then a forward one. `carried` is the first's, from an earlier run."""
    observations = list(mapped(_Observation.of, run, holes, regions, overlays))
    backgrounds = [observation.background for observation in observations]
    flows = list(mapped(background_flow, backgrounds[1:], backgrounds[:-1]))
    plate = observations[-1].plate()
    futures = [plate.quantised()]
    for observation, flow in zip(observations[-2::-1], flows[::-1], strict=True):
        plate = observation.laid_over(observation.propagated(plate, -flow)).padded()
        futures.append(plate.quantised())
    plate = carried or _inpainted(plate, holes[0])
    yield plate
    for observation, flow, future, hole in zip(observations[1:], flows, futures[-2::-1], holes[1:], strict=True):
        plate = _inpainted(observation.laid_over(_fused(observation.propagated(plate, flow), future)), hole)
        yield plate


def hole_for(mask: Array, hand: Array, speed: float, up: Array) -> Array:
    """What to replace: the mask, dilated but not over the hand. `speed` is in pixels a frame, `up` a unit step."""
    step = np.rint(LID * up).astype(int)
    along_axis = cv2.line(np.zeros((2 * LID + 1,) * 2, np.uint8), LID - step, LID + step // 2, 1)
    margin = SOFT_EDGE + min(MOTION_BLUR * speed, MOST_MOTION_BLUR)
    return grow(cv2.dilate(mask.view(np.uint8), along_axis), margin) & ~grow(hand, -HAND_RIM) | mask


def behind_object(picture: Array, regions: Regions, plate: Plate, hole: Array, skin: Array) -> tuple[Array, Array]:
    """The layer that removes the object and its colour spill on the fingers: colour and straight alpha, both uint8.

    `skin` is a drawing of the hands, for the parts that the object hid.
    """
    clean, hand = regions.clean, regions.foreground
    fill, alpha = np.zeros_like(picture), np.zeros(hole.shape, np.uint8)
    spill = ramp(cv2.transform(cv2.absdiff(picture, clean), np.ones((1, 3))).astype(np.float32), *SPILL)
    part = slices_round(hole | (spill > 0), CONTEXT)
    redrawn = _hand_over_plate(*(one[part] for one in (clean, plate.colour, hole, hand, regions.hidden, skin)))
    feathered = ramp(blur(hole[part], FEATHER_SIGMA), *FEATHER)
    either = np.maximum(feathered, spill[part])
    weight = np.where(spill[part] > 0, feathered / np.maximum(either, 1e-3), np.float32(1))
    alpha[part] = cv2.convertScaleAbs(either, alpha=255)
    fill[part] = cv2.copyTo(
        cv2.blendLinear(redrawn, clean[part], weight, 1 - weight), grow(either > 0, FILL_MARGIN).view(np.uint8)
    )
    return fill, alpha


def _hand_over_plate(picture: Array, plate: Array, hole: Array, hand: Array, hidden: Array, drawn: Array) -> Array:
    """The hand's edge pixels are mixed with the old object's colour, so theirs is interpolated from further in."""
    skin = drawn + coarse_push_pull(picture - drawn, hand & ~hole)
    # Video smears chroma further than luminance, so the rim keeps nearly all of its own shading.
    inner = grow(hand, -1)
    shading = masked_blur(cv2.transform(picture - skin, LUMA[None]), inner, SHADING_SIGMA) * grow(inner, SHADING_REACH)
    alpha, around = soft_edged(hand | hidden), ~grow(hole, 1) & ~grow(hand, SEAM_HAND_MARGIN)
    # As in Poisson blending, the plate's error round the hole is interpolated across it, so that no seam shows.
    plate = cv2.add(plate, coarse_push_pull(_lighting_part(picture - plate), around), dtype=cv2.CV_8U)
    return cv2.blendLinear(to_bytes((skin + cv2.merge([shading] * 3)) / 255), plate, alpha, 1 - alpha)
