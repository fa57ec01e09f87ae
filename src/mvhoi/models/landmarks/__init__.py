"""A hand's joints from a close crop, by a network that has learnt from real hands."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from mvhoi.core.parallel import loaded_once
from mvhoi.core.types import Array
from mvhoi.models.graphs import Network
from mvhoi.models.weights import LANDMARKS_FILE, SHIPPED

if TYPE_CHECKING:
    from mvhoi.models.graphs.part import Part

SIDE = 224
PALM = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]  # The joints that frame a crop.
MARGIN, RAISED = 2, 0.1  # A crop's side over theirs, and how far its middle is moved towards the fingertips.


@dataclass(frozen=True, eq=False)
class Landmarks:
    joints: Array  # (21, 3): pixels of the picture, and depth behind their mean in the same unit
    presence: float  # probabilities
    right: float


def crop_round(joints: Array) -> Array:
    """(2, 3): from the network's crop to the picture, with the fingers pointing up."""
    down = joints[0, :2] - joints[[5, 9, 9, 13], :2].mean(0) + 1e-6
    axes = np.array([(down[1], -down[0]), down]) / np.linalg.norm(down)
    low, high = (end(joints[PALM, :2] @ axes.T, axis=0) for end in (np.min, np.max))
    middle, side = (low + high) / 2 - (0, RAISED * (high - low)[1]), MARGIN * (high - low).max()
    return np.c_[axes.T * side / SIDE, (middle - side / 2) @ axes]


def _parts(weights: Path) -> dict[str, "Part"]:
    from mvhoi.models.landmarks.network import landmark_parts

    return landmark_parts(weights)


LANDMARKS = Network(["landmarks"], lambda: [SHIPPED / LANDMARKS_FILE], _parts, small=["landmarks"])


class LandmarkReader:
    def __init__(self, device: str) -> None:
        (self._graph,) = LANDMARKS.load(device)

    def read(self, picture: Array, crop: Array) -> Landmarks:
        patch = cv2.warpAffine(picture, crop, (SIDE, SIDE), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        joints, shape, presence, right = self._graph(patch)
        # The shape in metres has the truer depths, and is scaled to the joints in the picture.
        flat, shape = joints[:, :2] - joints[:, :2].mean(0), shape - shape.mean(0)
        pixels = np.linalg.norm(flat) / np.linalg.norm(shape[:, :2]) * np.linalg.norm(crop[:, 0])
        found = np.c_[joints[:, :2] @ crop[:, :2].T + crop[:, 2], shape[:, 2] * pixels]
        return Landmarks(found, presence.item(), right.item())


load_landmarks = loaded_once(LandmarkReader)
