"""Motion between two pictures: one translation, or dense optical flow."""

import cv2
import numpy as np

from mvhoi.core.types import Array

# Iterations of DIS's variational refinement and of its gradient descent.
ITERATIONS, QUICK_ITERATIONS = (2, 16), (1, 8)
PATCH_STRIDE, SPARSE_PATCH_STRIDE = 4, 5  # Pixels between its patches.


def best_shift(first: Array, second: Array, reach: int) -> tuple[Array, float]:
    """Block matching: the best translation within `reach` pixels, and its RMS error over that of no translation."""
    errors = cv2.matchTemplate(second, first[reach:-reach, reach:-reach], cv2.TM_SQDIFF)
    least, _, place, _ = cv2.minMaxLoc(errors)
    return np.array(place) - reach, float(np.sqrt(max(least, 0) / max(errors[reach, reach], 1)))


def optical_flow(
    first: Array, second: Array, finest: int = 0, quick: bool = False, stride: int = PATCH_STRIDE
) -> Array:
    """Dense inverse search (DIS): each pixel's displacement from the first uint8 picture to the second.

    `finest` is the last pyramid level solved, where 0 is full size. `quick` halves the iterations. `stride` is the
    distance between patches.
    """
    refinements, descents = QUICK_ITERATIONS if quick else ITERATIONS
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(finest)
    flow.setVariationalRefinementIterations(refinements)
    flow.setGradientDescentIterations(descents)
    flow.setPatchStride(stride)
    return flow.calc(*(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (first, second)), None)
