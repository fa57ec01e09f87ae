"""The scene without the old object.

What the object hides in one frame usually shows in another. That is carried along the background's own motion, from
the past and from the future. What never shows is made up once and then carried too, so that it holds still.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.scene.occlusion import Regions
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.crops import recrop
from mvhoi.vision.flow import optical_flow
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

QUARTER = WINDOW // 4
MADE_UP = 0.2  # The trust in a pixel that no frame shows; one that is in view has 1.
FORGOTTEN = 0.04
LID = 8  # Pixels of the window
SHADE = 14  # The largest error, out of 255, that is taken for a change of light and not for something that moved.
CATCH_UP = 0.3  # The share of a better source that is taken up in one frame.


@dataclass(frozen=True, eq=False)
class Plate:
    """A guess at the background in one window."""

    box: Box
    colour: Array  # (WINDOW, WINDOW, 3) float32 in 0..255; rounding at every frame would add up to blotches
    trust: Array  # (HALF, HALF) float32

    def moved(self, box: Box, flow: Array) -> "Plate":
        """As seen in another frame's window, whose pixels (HALF, HALF) lie `flow` away in this one's frame."""

        def source(size: int) -> Array:
            zoom, shift = (
                box.width / self.box.width,
                np.array([box.x - self.box.x, box.y - self.box.y]) / self.box.width,
            )
            there = cv2.scaleAdd(resize(flow, size), size / HALF, pixel_grid(size))
            return cv2.transform(there, np.c_[zoom * np.eye(2), shift * size + (zoom - 1) / 2])

        # Repeated over many frames, linear sampling blurs and OpenCV's cubic rings; this mix does neither.
        at = source(WINDOW)
        colour = cv2.addWeighted(sample(self.colour, at, cubic=True), 0.64, sample(self.colour, at), 0.36, 0)
        return Plate(box, colour, sample(self.trust, source(HALF), outside=0))

    def rounded(self) -> "Plate":
        """In a quarter of the memory."""
        return Plate(self.box, cv2.add(self.colour, 0, dtype=cv2.CV_8U), self.trust)

    def padded(self) -> "Plate":
        """With known colours carried over the unknown part, so that resampling cannot drag stray ones in."""
        known = ramp(self.trust, 0.5 * MADE_UP, MADE_UP)
        smooth = push_pull(resize(self.colour, QUARTER), resize(known, QUARTER) ** 4)
        return _blended(Plate(self.box, resize(smooth, WINDOW), self.trust), self, known)


def _size_of(error: Array) -> Array:
    return cv2.transform(np.abs(error), np.full((1, 3), 1 / 3))


def _of_light(error: Array) -> Array:
    """Without the errors that come of an edge out of place, which would spread into the fill as a glow."""
    return times(error, ramp(_size_of(error), 2 * SHADE, SHADE))


def _blended(under: Plate, over: Plate, share: Array, where: Array | bool = True) -> Plate:
    weight = resize(share.astype(np.float32), WINDOW) * where
    return Plate(
        under.box, cv2.blendLinear(over.colour, under.colour, weight, 1 - weight), mix(under.trust, over.trust, share)
    )


@dataclass(frozen=True, eq=False)
class _Scene:
    """One window, and which of its pixels are background."""

    tracked: TrackedFrame
    clear: Array  # (WINDOW, WINDOW) bool
    share: Array  # (HALF, HALF) float32, the same
    trust: Array  # (HALF, HALF) float32
    smoothed: Array  # uint8 at HALF size, with the foreground smeared away so that it cannot lead the flow

    @classmethod
    def of(cls, tracked: TrackedFrame, hole: Array, regions: Regions, overlay: Array) -> "_Scene":
        clear = ~(grow(hole, 2) | grow(regions.foreground | overlay, 5)) & tracked.inside
        share = (resize(clear.astype(np.float32), HALF) > 0.9).astype(np.float32)
        # Close to the foreground it is tinted and shaded, and skin may be a free hand that is passing by.
        sure = ramp(distance_transform(share > 0), 1, 7) * (
            1 - 0.9 * resize(grow(regions.handlike, 4).astype(np.float32), HALF)
        )
        trust = share * (2 * MADE_UP + (1 - 2 * MADE_UP) * sure)
        return cls(
            tracked, clear, share, trust, cv2.convertScaleAbs(push_pull(tracked.small.astype(np.float32), share))
        )

    def corrected(self, plate: Plate) -> Plate:
        """Bring a plate to this frame's light, and trust it less near where it is seen to be wrong."""
        known = self.share * (plate.trust > FORGOTTEN)
        error = cv2.subtract(self.tracked.small, resize(plate.colour, HALF), dtype=cv2.CV_32F)
        both = cv2.merge([*cv2.split(_of_light(error)), _size_of(error)])
        weight = resize(known, QUARTER)
        *shift, wrong = cv2.split(
            blur(push_pull(times(resize(times(both, known), QUARTER), 1 / (weight + 1e-6)), weight), 1.5)
        )
        colour = plate.colour + resize(0.5 * cv2.merge(shift), WINDOW)
        kept = 0.997 - 0.15 * ramp(resize(wrong, HALF), 4, 30)
        # Made-up pixels are no worse for being old.
        return Plate(plate.box, colour, np.maximum(plate.trust * kept, np.minimum(plate.trust, 0.9 * MADE_UP)))

    def laid_over(self, plate: Plate) -> Plate:
        """Take in what is in view, unless a better memory of it is kept."""
        share = self.share * ramp(self.trust / (plate.trust + 1e-3), 0.7, 1)
        return _blended(plate, Plate(plate.box, self.tracked.picture.astype(np.float32), self.trust), share, self.clear)

    def blank(self) -> Plate:
        return Plate(
            self.tracked.box, resize(self.smoothed.astype(np.float32), WINDOW), np.zeros((HALF, HALF), np.float32)
        )


def _background_flow(scene: _Scene, before: _Scene) -> Array:
    """(HALF, HALF, 2): each background pixel's step back to the frame before, continued behind the foreground."""
    boxes = before.tracked.box, scene.tracked.box
    smoothed, earlier = scene.smoothed, recrop(before.smoothed, *boxes, HALF)
    flow = optical_flow(smoothed, earlier, finest=1, quick=True)
    known = grow(scene.share * recrop(before.share, *boxes, HALF, outside=0) > 0.99, -4)
    grey, earlier_grey = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (smoothed, earlier))
    still, moved = (
        blur(cv2.absdiff(grey, other), 3) for other in (earlier_grey, sample(earlier_grey, pixel_grid(HALF) + flow))
    )
    flow = times(flow, ramp(still - moved, 0.05, 0.3))  # Flow that explains nothing is noise.
    # A plain wall shows no motion either way, so it must not outvote the edge of a shoulder.
    texture = ramp(blur(np.hypot(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)) / 8, 2), 0.7, 3)
    return resize(blur(push_pull(resize(flow, QUARTER), resize(known * (texture + 0.002), QUARTER)), 1.5), HALF)


def _merged(past: Plate, future: Plate) -> Plate:
    better = ramp(future.trust / (past.trust + 1e-3), 0.9, 1.5)
    share = better * np.maximum(CATCH_UP, ramp(past.trust, 0.8 * MADE_UP, 0.5 * MADE_UP)) * (future.trust > FORGOTTEN)
    return _blended(past, Plate(future.box, future.colour.astype(np.float32), future.trust), share)


def _completed(plate: Plate, hole: Array) -> Plate:
    """Make up whatever of the hole no frame has shown."""
    missing = plate.trust < 0.6 * MADE_UP
    needed = missing & (resize(hole.astype(np.float32), HALF) > 0)
    if not needed.any():
        return plate
    made = missing & grow(needed, 10)
    unknown, wanted = (grow(resize(mask.astype(np.float32), WINDOW) > 0.5, 1) for mask in (missing, made))
    return Plate(
        plate.box,
        inpaint(plate.rounded().colour, ~unknown, wanted).astype(np.float32),
        np.where(made, np.float32(MADE_UP), plate.trust),
    )


def clean_plates(
    run: Sequence[TrackedFrame],
    holes: Sequence[Array],
    regions: Sequence[Regions],
    overlays: Sequence[Array],
    carried: Plate | None,
) -> Iterator[Plate]:
    """The background of each sighting. `carried` is that of the first, if an earlier run has made it."""
    scenes = list(mapped(_Scene.of, run, holes, regions, overlays))
    flows = list(mapped(_background_flow, scenes[1:], scenes[:-1]))
    plate = scenes[-1].laid_over(scenes[-1].blank())
    futures = [plate.rounded()]
    for scene, flow in zip(scenes[-2::-1], flows[::-1], strict=True):
        plate = scene.laid_over(scene.corrected(plate.moved(scene.tracked.box, -flow))).padded()
        futures.append(plate.rounded())
    plate = carried or _completed(plate, holes[0])
    yield plate
    for scene, flow, future, hole in zip(scenes[1:], flows, futures[-2::-1], holes[1:], strict=True):
        past = scene.corrected(plate.moved(scene.tracked.box, flow))
        plate = _completed(scene.laid_over(_merged(past, future)), hole)
        yield plate


def hole_for(mask: Array, hand: Array, speed: float, up: Array) -> Array:
    """What must be replaced: the mask and its soft edge, which is wider at `speed` pixels a frame, but not the hand."""
    # SAM misses a lid or a rim that is seen nearly edge on, so the ends get more room.
    step = np.rint(LID * up).astype(int)
    along = cv2.line(np.zeros((2 * LID + 1,) * 2, np.uint8), LID - step, LID + step // 2, 1)
    return grow(cv2.dilate(mask.view(np.uint8), along), 5 + min(0.3 * speed, 6)) & ~grow(hand, -2) | mask


def behind_object(picture: Array, regions: Regions, plate: Plate, hole: Array) -> tuple[Array, Array]:
    """The fill and its alpha, both uint8. It also takes the object's tint from the fingers."""
    clean, hand = regions.clean, regions.foreground
    fill, alpha = np.zeros_like(picture), np.zeros(hole.shape, np.uint8)
    tinted = ramp(cv2.transform(cv2.absdiff(picture, clean), np.ones((1, 3))).astype(np.float32), 3, 8)
    part = slices_round(hole | (tinted > 0), 20)
    redrawn = _redrawn(clean[part], plate.colour[part], hole[part], hand[part], regions.hidden[part])
    share = ramp(blur(hole[part], 1.3), 0.15, 0.75)
    either = np.maximum(share, tinted[part])
    weight = np.where(tinted[part] > 0, share / np.maximum(either, 1e-3), np.float32(1))
    alpha[part] = cv2.convertScaleAbs(either, alpha=255)
    fill[part] = cv2.copyTo(
        cv2.blendLinear(redrawn, clean[part], weight, 1 - weight), grow(either > 0, 3).view(np.uint8)
    )
    return fill, alpha


def _redrawn(picture: Array, background: Array, hole: Array, hand: Array, hidden: Array) -> Array:
    """The background, behind a hand whose rim, tinted by the old object, is redrawn from further in."""
    skin = coarse_push_pull(picture, hand & ~hole)
    # Video smears colour further than brightness, so the rim keeps nearly all of its own shading.
    inner = grow(hand, -1)
    shading = masked_blur(cv2.transform(picture - skin, LUMA[None]), inner, 0.9) * grow(inner, 3)
    share, around = soft_edged(hand | hidden), ~grow(hole, 1) & ~grow(hand, 4)
    # What the plate is off by round the hole is carried into it, so that no seam shows.
    background = cv2.add(background, coarse_push_pull(_of_light(picture - background), around), dtype=cv2.CV_8U)
    return cv2.blendLinear(to_bytes((skin + cv2.merge([shading] * 3)) / 255), background, share, 1 - share)
