"""Rotations, as matrices from an object's axes to the viewer's."""

from collections.abc import Sequence
from typing import Any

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


def along_rays(vectors: Array, points: Array) -> Array:
    """Vectors (..., 3) of camera space as a camera sees them that has turned to face the points."""
    towards = unit(-points)
    # The shortest turn from the ray to z, as two reflections.
    halfway = towards + np.array([0, 0, 1])
    mirrored = vectors - halfway * (vectors * halfway).sum(-1, keepdims=True) / halfway[..., 2:]
    return mirrored * (1, 1, -1)


def yaw_about(up: Array, front: Array) -> Array:
    """Radians by which a direction (..., 3) has turned about `up` from facing the viewer; positive is to the right."""
    return np.arctan2(front[..., 0] * up[..., 1] - front[..., 1] * up[..., 0], front[..., 2])


def unit(vector: Any) -> Array:
    vector = np.asarray(vector)
    return vector / np.sqrt(
        vector @ vector + 1e-24 if vector.ndim == 1 else np.square(vector).sum(-1, keepdims=True) + 1e-24
    )
