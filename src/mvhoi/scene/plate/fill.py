"""Laying the clean plate over the hole, with the hands' hidden parts over that."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import NO_SHADOW, SHADOW_STEP, WINDOW, Array, Label
from mvhoi.scene.hands.appearance import Skin
from mvhoi.scene.plate.flow import QUARTER
from mvhoi.scene.plate.propagation import LIGHT_CHANGE, Plate, Propagation
from mvhoi.scene.plate.shadow import old_shadow
from mvhoi.scene.pose.estimator import RunFit
from mvhoi.scene.regions import Regions
from mvhoi.scene.tracking.frames import HALF, TrackedFrame, between_keys, smoothed
from mvhoi.vision.image import LUMA, blur, coarse_push_pull, masked_blur, push_pull, ramp, resize, times, to_bytes
from mvhoi.vision.masks import grow, slices_round, soft_edged, without_specks

# Lengths are in pixels of the window, and colours are out of 255.
LID = 8  # Added above the object, and half of it below: SAM misses a lid or a rim that is seen nearly edge on.
LIDLESS = 0.05  # Of the largest piece. A smaller one is a scrap, which has no lid of its own.
SOFT_EDGE = 5  # Added all round, for the object's blurred edge.
MOTION_BLUR, MOST_MOTION_BLUR = 0.3, 6  # Added too: this share of the motion in one frame, up to this length.
HAND_RIM = 2  # How far the hole reaches into the hand.

SPILL = 3, 8  # The change that despilling made, summed over the channels, over which its result fades in.
CONTEXT = 20  # Round the hole, from which colours are interpolated.
FEATHER_SIGMA, FEATHER = 1.3, (0.15, 0.75)  # The hole's alpha is its blurred mask, stretched from this range to 0..1.
FILL_MARGIN, BACKDROP_MARGIN = 3, 8  # Colour is kept this far beyond where it is needed, for resampling to read.
SHADING_SIGMA, SHADING_REACH = 0.9, 3  # Of the blur that carries the hand's luminance to its rim, and how far it goes.
SEAM_MARGIN = 4  # From the foreground, within which the plate's error is not measured.
SHADOW_KEEPS = 0.4  # Of the frame before.


@dataclass(frozen=True, eq=False)
class Fill:
    """The scene without the object, in one window. The pictures are uint8, and are those of `Layers`."""

    colour: Array
    alpha: Array
    backdrop: Array
    shadow: Array
    invented: float  # the share of the hole that no frame shows


def _hole(regions: Regions, speed: float, up: Array) -> Array:
    """What to replace: the mask, dilated but not over the hand. `speed` is in pixels a frame, `up` a unit step."""
    step, mask = np.rint(LID * up).astype(int), regions.mask
    along_axis = cv2.line(np.zeros((2 * LID + 1,) * 2, np.uint8), LID - step, LID + step // 2, 1)
    margin = SOFT_EDGE + min(MOTION_BLUR * speed, MOST_MOTION_BLUR)
    with_lid = cv2.dilate(without_specks(mask, LIDLESS).view(np.uint8), along_axis).view(bool) | mask
    return grow(with_lid, margin) & ~grow(regions.foreground, -HAND_RIM) | mask


def _fitted(tracked: TrackedFrame, plate: Plate, shadow: Array, foreground: Array) -> Array:
    """As in Poisson blending, the plate's error round the hole is interpolated across it, so that no seam shows."""
    error = resize(tracked.small, QUARTER) * np.exp(-shadow) - resize(plate.colour, QUARTER)
    # A large one comes of a misaligned edge, and would spread as a glow.
    error = times(error, ramp(np.abs(error).mean(-1), 3 * LIGHT_CHANGE, 1.5 * LIGHT_CHANGE))
    around = resize(np.float32(1) * (tracked.inside & ~grow(foreground, SEAM_MARGIN)), QUARTER) > 0.99
    return cv2.add(plate.colour, resize(push_pull(error, around), len(plate.colour)), dtype=cv2.CV_8U)


def _hands(picture: Array, hole: Array, hand: Array, drawn: Array) -> Array:
    """Their edge pixels are mixed with the old object's colour, so theirs is interpolated from further in."""
    skin = drawn + coarse_push_pull(picture - drawn, hand & ~hole)
    # Video smears chroma further than luminance, so the rim keeps nearly all of its own shading.
    inner = grow(hand, -1)
    shading = masked_blur(cv2.transform(picture - skin, LUMA[None]), inner, SHADING_SIGMA) * grow(inner, SHADING_REACH)
    return to_bytes((skin + cv2.merge([shading] * 3)) / 255)


def _over_plate(picture: Array, regions: Regions, hole: Array, skin: Array) -> tuple[Array, Array, Array]:
    """What lies over the plate, as uint8 colour and its share; and the alpha with which both replace the picture.

    That is the hands, without the object's colour spill. `skin` is a drawing of them, for what the object hid.
    """
    clean, hand = regions.clean, regions.foreground
    colour, share, alpha = np.zeros_like(picture), *np.zeros((2, *hole.shape), np.float32)
    spill = ramp(cv2.transform(cv2.absdiff(picture, clean), np.ones((1, 3))).astype(np.float32), *SPILL)
    part = slices_round(hole | (spill > 0), CONTEXT)
    feathered = ramp(blur(hole[part], FEATHER_SIGMA), *FEATHER)
    alpha[part] = np.maximum(feathered, spill[part])
    redrawn = np.where(spill[part] > 0, feathered / np.maximum(alpha[part], 1e-3), np.float32(1))
    hands = _hands(clean[part], hole[part], hand[part], skin[part])
    colour[part] = cv2.blendLinear(hands, clean[part], redrawn, 1 - redrawn)
    share[part] = 1 - redrawn * (1 - soft_edged(hand[part] | regions.hidden[part]))
    return colour, share, alpha


def _only(picture: Array, where: Array) -> Array:
    return cv2.copyTo(picture, resize(where.view(np.uint8), len(picture)))


def _people(key: TrackedFrame) -> Array:
    """(HALF, HALF, 2): the chances of bare skin and of clothes."""
    assert key.percept
    return cv2.merge([key.percept.share(label, size=HALF) for label in (Label.SKIN, Label.CLOTHING)])


def fill_holes(
    run: Sequence[TrackedFrame],
    fit: RunFit,
    regions: Sequence[Regions],
    overlays: Sequence[Array],
    skin: Skin,
    carried: Plate | None,
) -> tuple[list[Fill], dict[int, Plate]]:
    """Also gives the plates of the run's ends, by frame. `carried` is the first's, if an earlier run has made it."""
    speeds = np.linalg.norm(np.diff(fit.poses.centre, axis=0, prepend=fit.poses.centre[:1]), axis=1)
    holes = list(mapped(_hole, regions, speeds * [WINDOW / tracked.box.width for tracked in run], fit.ups))
    others = [one.handlike | one.cover | overlay for one, overlay in zip(regions, overlays, strict=True)]
    people = between_keys(run, {place: _people(one) for place, one in enumerate(run) if one.is_key})
    propagation = Propagation(run, others, holes, people, carried)
    plates, flows = deque(propagation.plates()), propagation.flows(QUARTER)
    del propagation, people  # Memory peaks here, so each plate too is let go of once it is used.
    shadows = smoothed(list(mapped(old_shadow, run, plates, others, holes)), *flows, SHADOW_KEEPS)
    ends = {run[end].index: plates[end] for end in (0, -1)}

    def fill(place: int, tracked: TrackedFrame, own: Regions, plate: Plate, shadow: Array, hole: Array) -> Fill:
        backdrop, side = _fitted(tracked, plate, shadow, others[place] | hole), len(plate.colour)
        colour, share, alpha = _over_plate(tracked.picture, own, hole, skin.drawn(place))
        colour = cv2.blendLinear(resize(colour, side), backdrop, weight := resize(share, side), 1 - weight)
        needed = (hole & tracked.inside & ~own.hand)[::2, ::2]
        return Fill(
            _only(colour, grow(alpha > 0, FILL_MARGIN)),
            to_bytes(alpha),
            _only(resize(backdrop, WINDOW), grow(own.hand | own.hidden, BACKDROP_MARGIN)),
            np.clip(np.rint(NO_SHADOW + shadow / SHADOW_STEP), 0, 255).astype(np.uint8),
            float((needed & (~plate.is_real | own.hidden[::2, ::2])).sum() / max(needed.sum(), 1)),
        )

    return list(mapped(fill, range(len(run)), run, regions, (plates.popleft() for _ in run), shadows, holes)), ends
