"""How pictures are framed for MDOP, the same in training and in use.

With product coordinates, the product's bounding ball always has one place in the picture, so that its pose follows
from them. Without, as in the authors' release, pictures are taken whole.
"""

import numpy as np
import torch
from torch import Tensor

from mvhoi.core.types import Array, Box, Cutout
from mvhoi.models.mdop.config import MAX_REFERENCES, MdopConfig
from mvhoi.vision.crops import on_white, tight_box
from mvhoi.vision.image import to_float

STEEP = 1.0  # A photo from further above or below than this, in radians, shows no side.
STATE_MARGIN = 1.08  # A state's side over the diagonal of its object's box, where the bounding ball is not known.


def channels_first(pictures: Array) -> Tensor:
    """uint8 (..., H, W, C) to float32 (..., C, H, W) in 0..1."""
    return torch.from_numpy(to_float(pictures)).movedim(-1, -3)


def whole_box(cutout: Cutout) -> Box:
    return Box.square((np.array(cutout.mask.shape[::-1]) - 1) / 2, max(cutout.mask.shape))


def reference_picture(photo: Cutout, config: MdopConfig) -> Array:
    """uint8 (side, side, 3)."""
    return on_white(photo, tight_box(photo.mask) if config.coordinates else whole_box(photo), config.side)[..., :3]


def chosen_photos(angles: Array, most: int = MAX_REFERENCES) -> Array:
    """The photos that MDOP gets, given azimuths and elevations (N, 2): farthest-point sampling of the side views."""
    level = np.flatnonzero(np.abs(angles[:, 1]) <= max(STEEP, np.abs(angles[:, 1]).min()))
    closeness = np.cos(angles[level, :1] - angles[level, 0])
    chosen = [int(np.cos(angles[level, 0]).argmax())]
    while len(chosen) < min(len(level), most):
        nearest = closeness[:, chosen].max(1)
        nearest[chosen] = np.inf
        chosen.append(int(nearest.argmin()))
    return np.sort(level[chosen])
