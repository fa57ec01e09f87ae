"""Rotations, as matrices from an object's axes to the viewer's."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from mvhoi.core.types import UP, Array


def about_up(angle: Array | float) -> Array:
    """Rotation matrices about the up axis, by angles in radians."""
    return Rotation.from_rotvec(np.multiply.outer(angle, UP)).as_matrix()


def yaw(rotation: Array) -> Array:
    """The camera's azimuth from the object's front, in radians; positive is to the viewer's right."""
    return np.arctan2(rotation[..., 2, 0], rotation[..., 2, 2])


def rotvec_between(first: Array, second: Array) -> Array:
    """The relative rotations from `first` to `second`, as rotation vectors (M, 3) in the viewer's axes."""
    return Rotation.from_matrix(second @ first.mT, assume_valid=True).as_rotvec() if len(first) else np.empty((0, 3))


def rotation_from_up(up: Array) -> Rotation:
    """The smallest rotation that takes an object's up axis to this direction."""
    return Rotation.align_vectors([up], [UP])[0]


def slerp(frames: Array, rotations: Sequence[Rotation]) -> Array:
    """Spherical linear interpolation: (T, 3, 3) for every frame from the first of these to the last."""
    if len(frames) == 1:
        return rotations[0].as_matrix()[None]
    return Slerp(frames, Rotation.concatenate(rotations))(np.arange(frames[0], frames[-1] + 1)).as_matrix()
