"""Flow completion: the background's optical flow, continued behind the foreground by push-pull interpolation."""

from dataclasses import dataclass

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.scene.tracking.frames import HALF
from mvhoi.vision.crops import recrop
from mvhoi.vision.flow import optical_flow
from mvhoi.vision.image import blur, pixel_grid, push_pull, ramp, resize, sample, times
from mvhoi.vision.masks import grow

QUARTER = WINDOW // 4  # Smooth fields are interpolated at this size.

# Lengths are in pixels at HALF size, and brightness is out of 255.
IN_BOTH = 0.99  # The product of two frames' masks, above which a pixel is background in both.
MARGIN = 4  # From the foreground, within which flow is not used.
ERROR_SIGMA = 3  # Of the window over which the photometric error is averaged.
ERROR_DROP = 0.05, 0.3  # The drop in that error over which flow fades in. Flow that explains nothing is noise.
GRADIENT_SIGMA = 2
TEXTURED = 0.7, 3  # The gradient, per pixel, over which the confidence in flow rises to 1.
UNTEXTURED_CONFIDENCE = 0.002  # A plain region shows no motion, so it must not outvote a moving edge beside it.
FLOW_SIGMA = 1.5  # Of the completed flow's smoothing, in pixels at QUARTER size.


@dataclass(frozen=True, eq=False)
class Background:
    """One window at HALF size, without its foreground."""

    box: Box
    picture: Array  # uint8 RGB, interpolated over the foreground so that its motion cannot lead the flow
    mask: Array  # float32: 1 on the background, and 0 elsewhere


def background_flow(now: Background, before: Background) -> Array:
    """(HALF, HALF, 2): each pixel's displacement back to the frame before."""
    earlier = recrop(before.picture, before.box, now.box, HALF)
    flow = optical_flow(now.picture, earlier, finest=1, quick=True)
    known = grow(now.mask * recrop(before.mask, before.box, now.box, HALF, outside=0) > IN_BOTH, -MARGIN)
    grey, earlier_grey = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (now.picture, earlier))
    warped = sample(earlier_grey, pixel_grid(HALF) + flow)
    unwarped_error, warped_error = (blur(cv2.absdiff(grey, other), ERROR_SIGMA) for other in (earlier_grey, warped))
    flow = times(flow, ramp(unwarped_error - warped_error, *ERROR_DROP))
    gradient = np.hypot(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)) / 8  # Sobel's gain
    confidence = known * (ramp(blur(gradient, GRADIENT_SIGMA), *TEXTURED) + UNTEXTURED_CONFIDENCE)
    return resize(blur(push_pull(resize(flow, QUARTER), resize(confidence, QUARTER)), FLOW_SIGMA), HALF)
