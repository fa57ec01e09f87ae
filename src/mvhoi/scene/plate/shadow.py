"""The old object's shadow and colour cast: how the background differs from what it is when the object is far off."""

import cv2
import numpy as np

from mvhoi.core.types import Array
from mvhoi.scene.plate.flow import QUARTER
from mvhoi.scene.plate.propagation import Plate
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.image import blur, masked_blur, ramp, resize, times
from mvhoi.vision.masks import distance_transform

# Lengths are in pixels at QUARTER size, and gains are logs.
DARKEST = 12  # Out of 255: added before logs are taken.
FAINTEST = 0.025, 0.06  # Over these, a shadow comes to be seen.
DEEPEST = 0.85, 0.6  # What is darker is another thing.
GRAINY = 0.25, 0.12  # Another thing, or a slip of the flow, changes the fine detail by this share of the gain and more.
TINTED = 0.6, 0.35  # Likewise the hue.
REACH = 26, 18  # From the object, over which it comes to be the cause.


def old_shadow(tracked: TrackedFrame, plate: Plate, foreground: Array, hole: Array) -> Array:
    """(QUARTER, QUARTER, 3) float32: the gain on each channel. It is 0 wherever the plate is this frame's own."""
    now, lit = (np.log(resize(one, QUARTER) + np.float32(DARKEST)) for one in (tracked.small, plate.colour))
    covered, unseen, within = (resize(np.float32(1) * one, QUARTER) > 0 for one in (foreground, ~plate.is_real, hole))
    shown, distance, gain = ~covered & ~unseen & ~within, distance_transform(~within), now - lit
    smooth = masked_blur(gain, shown, 1.2)
    depth = -smooth.mean(-1)
    detail = np.sqrt(masked_blur(np.square(gain - smooth).mean(-1), shown, 1.5)) / (np.abs(depth) + 0.1)
    tint = np.ptp(smooth, axis=-1) / (np.abs(depth) + 0.15)
    sure = ramp(depth, *FAINTEST) * ramp(depth, *DEEPEST) * ramp(detail, *GRAINY) * ramp(tint, *TINTED)
    for step in cv2.MORPH_OPEN, cv2.MORPH_CLOSE:  # A line is an edge that has slipped.
        sure = cv2.morphologyEx(sure, step, np.ones((5, 5)))
    # It goes on under the hole's rim, and leaves the hands alone.
    shadow = masked_blur(times(smooth, sure * ramp(distance, *REACH)), shown, 1)
    return times(shadow, blur(~covered | within, 0.5) * ramp(blur(shown, 1.5), 0, 0.02))
