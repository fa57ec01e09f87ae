"""Inference with the light motion encoder, on arrays: an object's orientations and relative rotations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from mvhoi.core.types import Array, Box, Cutout
from mvhoi.models.graphs import Graph
from mvhoi.vision.crops import on_white
from mvhoi.vision.image import to_float
from mvhoi.vision.masks import bounds

SIZE = 96  # A crop's side, in pixels.
BATCH = 8
MARGIN = 1.15  # A crop's side over its object's.
ZOOM_WINDOW, ZOOM_SIGMA = 3, 1  # Pictures, of the maximum filter and the Gaussian that smooth the object's size.


def crop_sides(sizes: Array) -> Array:
    """For an object's sizes (..., T) in successive pictures. The zoom is smoothed, to keep foreshortening visible."""
    return MARGIN * gaussian_filter1d(maximum_filter1d(sizes, ZOOM_WINDOW, mode="nearest"), ZOOM_SIGMA, mode="nearest")


def light_crops(cutouts: Sequence[Cutout]) -> Array:
    """(N, 4, 96, 96) of an object in successive pictures."""
    centres, sizes = zip(*(bounds(one.mask) for one in cutouts), strict=True)
    pixels = np.array([one.pixel for one in cutouts])
    boxes = map(Box.square, centres, crop_sides(np.max(sizes, 1) * pixels) / pixels)
    crops = [on_white(one, box, SIZE) for one, box in zip(cutouts, boxes, strict=True)]
    return to_float(np.stack(crops)).transpose(0, 3, 1, 2)


@dataclass(frozen=True, eq=False)
class Orientations:
    """An object's absolute orientation in each of N crops. Yaw is known only up to a box's fourfold symmetry."""

    up: Array  # (N, 3) unit vectors
    facing: Array  # (N,) complex: its angle is four times the yaw, and its magnitude how box-like the object looks


@dataclass(frozen=True, eq=False)
class MotionReader:
    _see: Graph
    _compare: Graph

    def read(self, crops: Array, pairs: Array) -> tuple[Orientations, Array, Array]:
        """Each crop's orientation, the rotation vector from the first to the second of each pair (M, 2), features."""
        seen = [self._see(crops[start : start + BATCH]) for start in range(0, len(crops), BATCH)]
        features, outputs = map(np.concatenate, zip(*seen, strict=True))
        rotvecs = [self._compare(*features[pairs[start : start + BATCH].T])[0] for start in range(0, len(pairs), BATCH)]
        outputs = outputs.astype(float)
        up = outputs[:, :3] / np.linalg.norm(outputs[:, :3], axis=1, keepdims=True)
        orientations = Orientations(up, outputs[:, 3] + 1j * outputs[:, 4])
        return orientations, np.concatenate([np.empty((0, 3)), *rotvecs]), features

    def rotvec(self, first: Array, second: Array) -> Array:
        """The rotation vector between two crops' features."""
        return self._compare(first[None], second[None])[0][0].astype(float)
