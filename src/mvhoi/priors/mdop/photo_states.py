"""States made from a picture of the product, for a rollout that has no mesh to draw."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Anchor, Array, Box, Cutout
from mvhoi.models.mdop.framing import STATE_MARGIN, whole_box
from mvhoi.priors.mdop.rollout import Rollout
from mvhoi.vision.crops import on_white
from mvhoi.vision.masks import bounds


def as_state(rollout: Rollout, cutout: Cutout, aim: Array) -> tuple[Anchor, Box]:
    """A picture as a state, and that state's box in it. One step of no rotation gives its pose and size."""
    side, (centre, size) = rollout.config.side, bounds(cutout.mask)
    span = STATE_MARGIN * np.hypot(*size)
    box = Box.square(centre, span) if rollout.config.coordinates else whole_box(cutout)
    if not rollout.steerable:
        return Anchor(on_white(cutout, box, side), aim), box
    still = rollout.towards(Anchor(on_white(cutout, box, side), aim), aim)
    drawn_at, drawn_size = bounds(still.picture[..., 3] > 127)
    if drawn_size.min() > 0:
        pixel = np.hypot(*size) / np.hypot(*drawn_size)
        box = Box.square(centre - (drawn_at - (side - 1) / 2) * pixel, side * pixel)
    return Anchor(on_white(cutout, box, side), still.rotation, still.weights), box


def rolled(known: Anchor, goal: Array) -> Anchor:
    """A state rotated in the image plane, as near to a rotation as that can bring it."""
    assert known.rotation is not None
    rest, side = goal @ known.rotation.T, len(known.picture)
    roll = np.arctan2(rest[1, 0] - rest[0, 1], rest[0, 0] + rest[1, 1])
    matrix = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, np.degrees(roll), 1)
    picture = cv2.warpAffine(known.picture, matrix, (side, side), borderValue=(255, 255, 255, 0))
    return Anchor(picture, Rotation.from_rotvec((0, 0, roll)).as_matrix() @ known.rotation)
