"""What the light motion encoder reads from crops of an object: how it stands, and how it turns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.spatial.transform import Rotation

from mvhoi.core.types import UP, Array, Box, Cutout
from mvhoi.models.graphs import Graph
from mvhoi.vision.crops import on_white
from mvhoi.vision.image import to_float
from mvhoi.vision.masks import bounds

SIZE = 96
BATCH = 8


def light_crops(cutouts: Sequence[Cutout]) -> Array:
    """(N, 4, 96, 96) of an object in successive pictures. The zoom is steady, so that its outline may change."""
    centres, sizes = zip(*(bounds(one.mask) for one in cutouts), strict=True)
    pixels = np.array([one.pixel for one in cutouts])
    largest = maximum_filter1d(np.max(sizes, 1) * pixels, 3, mode="nearest")
    boxes = map(Box.square, centres, 1.15 * gaussian_filter1d(largest, 1, mode="nearest") / pixels)
    crops = [on_white(one, box, SIZE) for one, box in zip(cutouts, boxes, strict=True)]
    return to_float(np.stack(crops)).transpose(0, 3, 1, 2)


@dataclass(frozen=True, eq=False)
class Orientations:
    """How an object stands in each of N crops."""

    up: Array  # (N, 3) unit vectors
    facing: Array  # (N,) complex: its angle is four times the yaw, and its size how box-like the object looks


@dataclass(frozen=True, eq=False)
class MotionReader:
    _see: Graph
    _compare: Graph

    def read(self, crops: Array, pairs: Array) -> tuple[Orientations, Array, Array]:
        """Each crop's stance, the rotation vector from the first to the second of each pair (M, 2), and features."""
        seen = [self._see(crops[start : start + BATCH]) for start in range(0, len(crops), BATCH)]
        features, stance = map(np.concatenate, zip(*seen, strict=True))
        turns = [self._compare(*features[pairs[start : start + BATCH].T])[0] for start in range(0, len(pairs), BATCH)]
        stance = stance.astype(float)
        up = stance[:, :3] / np.linalg.norm(stance[:, :3], axis=1, keepdims=True)
        return Orientations(up, stance[:, 3] + 1j * stance[:, 4]), np.concatenate([np.empty((0, 3)), *turns]), features

    def turn(self, first: Array, second: Array) -> Array:
        """The rotation vector between two crops' features."""
        return self._compare(first[None], second[None])[0][0].astype(float)


def chained(first: Rotation, turns: Array, ups: Array, trust: Array) -> list[Rotation]:
    """The rotation after each of the turns (M, 3), given the up axis (M, 3) that is then read, and the trust in it."""
    chain = [first]
    for turn, up, weight in zip(turns, ups, trust, strict=True):
        turned = Rotation.from_rotvec(turn) * chain[-1]
        now = turned.apply(UP)
        # The stances keep the chain from leaning over, but may take another of a box's axes for up.
        chain.append(Rotation.from_rotvec(np.cross(now, up) * 0.2 * weight * (now @ up > 0.85)) * turned)
    return chain[1:]
