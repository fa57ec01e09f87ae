"""Optical flow."""

import cv2
import numpy as np

from mvhoi.core.types import Array


def best_shift(first: Array, second: Array, reach: int) -> tuple[Array, float]:
    """The step that best lays one picture's middle on another, and the share of their difference that it leaves."""
    errors = cv2.matchTemplate(second, first[reach:-reach, reach:-reach], cv2.TM_SQDIFF)
    least, _, place, _ = cv2.minMaxLoc(errors)
    return np.array(place) - reach, float(np.sqrt(max(least, 0) / max(errors[reach, reach], 1)))


def optical_flow(first: Array, second: Array, finest: int = 0, quick: bool = False) -> Array:
    """For each pixel of the first uint8 picture, its step to the second."""
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(finest)
    flow.setVariationalRefinementIterations(1 if quick else 2)
    flow.setGradientDescentIterations(8 if quick else 16)
    flow.setPatchStride(5 if quick and not finest else 4)
    return flow.calc(*(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (first, second)), None)
