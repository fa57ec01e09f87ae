"""A camera's rotation as azimuth, elevation and roll."""

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Array
from mvhoi.vision.rotations import yaw


def camera_rotations(angles: Array) -> Array:
    """(N, 3, 3) from azimuth, elevation and roll (N, 3), in radians."""
    return Rotation.from_euler("yxz", angles * (-1, 1, 1)).as_matrix()


def tilt_of(ups: Array) -> Array:
    """(N, 2) the elevation and the roll of cameras that see a product's up axis along these directions."""
    return np.c_[np.arcsin(ups[:, 2].clip(-1, 1)), np.arctan2(-ups[:, 0], ups[:, 1])]


def camera_angles(rotations: Array) -> Array:
    """The inverse of `camera_rotations`."""
    return np.c_[yaw(rotations), tilt_of(rotations[..., 1])]
