"""Flow completion: how the scenery and the presenter's body move, carried on behind the hands and the object."""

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
MARGIN = 4  # From the foreground, within which flow is not used.
ERROR_SIGMA = 3  # Of the window over which the photometric error is averaged.
ERROR_DROP = 0.05, 0.3  # The drop in that error over which flow fades in. Flow that explains nothing is noise.
GRADIENT_SIGMA = 2
TEXTURED = 0.7, 3  # The gradient, per pixel, over which the confidence in flow rises to 1.
UNTEXTURED_CONFIDENCE = 0.002  # A plain region shows no motion, so it must not outvote a moving edge beside it.
FLOW_SIGMA = 2  # Of the completed flow's smoothing, in pixels at QUARTER size.
OUTLIER, ROUNDS = 0.15, 6  # Of the robust fit of the camera's motion.
CAMERA_MOVES = 0.1, 0.8  # Its mean step, over which parallax comes to be possible.


@dataclass(frozen=True, eq=False)
class Background:
    """One window at HALF size, without its foreground."""

    box: Box
    picture: Array  # uint8 RGB, interpolated over the foreground so that its motion cannot lead the flow
    mask: Array  # bool: what shows of the background
    body: Array  # float32, the chance that it is the presenter's; interpolated too


def _affine(flow: Array, confidence: Array) -> Array:
    """The affine flow that most of the pixels follow. With little to go by, it is none."""
    places = np.dstack([pixel_grid(QUARTER) / QUARTER - 0.5, np.ones((QUARTER, QUARTER), np.float32)])
    design, steps, known = (each[::2, ::2].reshape(QUARTER**2 // 4, -1) for each in (places, flow, confidence))
    motion, weights = np.zeros((3, 2)), known
    for left in range(ROUNDS, 0, -1):
        motion = np.linalg.solve(
            (design * weights).T @ design + np.diag([0.3, 0.3, 0.05]), (design * weights).T @ steps
        )
        weights = known / (1 + np.square(steps - design @ motion).sum(1, keepdims=True) / (OUTLIER * left) ** 2) ** 2
    return places @ motion.astype(np.float32)


def background_flow(now: Background, before: Background) -> Array:
    """(HALF, HALF, 4): the scenery's displacement back to the frame before, and the body's, in pixels of the frame."""
    earlier = recrop(before.picture, before.box, now.box, HALF)
    flow = optical_flow(now.picture, earlier, finest=1, quick=True)
    known = grow(now.mask & (recrop(before.mask.view(np.uint8), before.box, now.box, HALF, outside=0) > 0), -MARGIN)
    grey, earlier_grey = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (now.picture, earlier))
    warped = sample(earlier_grey, pixel_grid(HALF) + flow)
    unwarped_error, warped_error = (blur(cv2.absdiff(grey, other), ERROR_SIGMA) for other in (earlier_grey, warped))
    flow = resize(times(flow, ramp(unwarped_error - warped_error, *ERROR_DROP)), QUARTER)
    gradient = np.hypot(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)) / 8  # Sobel's gain
    confidence = resize(known * (ramp(blur(gradient, GRADIENT_SIGMA), *TEXTURED) + UNTEXTURED_CONFIDENCE), QUARTER)
    body = resize(now.body, QUARTER)
    # Flow is blurred across the body's outline.
    of_scenery, of_body = confidence * ~grow(body > 0.3, MARGIN / 2), confidence * (body > 0.5)
    camera = _affine(flow, of_scenery)
    parallax, gestures = (blur(push_pull(flow - camera, its), FLOW_SIGMA) for its in (of_scenery, of_body))
    # Before a fixed camera, what moves on the scenery is a shadow or a reflection.
    parallax *= np.float32(ramp(np.linalg.norm(camera, axis=2).mean(), *CAMERA_MOVES))
    return resize(np.dstack([camera + parallax, camera + gestures]), HALF) * np.float32(now.box.width / HALF)
