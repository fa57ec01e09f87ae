"""Bundle adjustment's terms for video: a constant-velocity prior, and the motion encoder's relative rotations."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Y_UP, Array
from mvhoi.vision.fitting.solver import SHIFT, TURN, ZOOM, Fit, Jacobians, Residuals, Term, pose_columns
from mvhoi.vision.rotations import rotvec_between

SECOND_DIFFERENCE = (1, -2, 1)

# Standard deviations of accelerations, per frame squared, each with its Cauchy scale in standard deviations.
ANGULAR_SIGMA, ANGULAR_SCALE = np.radians(0.5), 3
ANGULAR_SIGMA_PER_SPEED = 0.08  # Added for each unit of angular speed.
SHIFT_SIGMA, SHIFT_SCALE = 0.015, 2  # Object units.
ZOOM_SIGMA, ZOOM_SCALE = 0.002, 3  # Log scale.
ZOOM_SPEED_SIGMA = 0.02  # Of the log scale's velocity, per frame.

# The encoder's error
ENCODER_SIGMA, ENCODER_SIGMA_PER_ANGLE = np.radians(1.5), 0.15  # A constant, plus a share of the angle measured.
ENCODER_SCALE = 2  # The Cauchy scale, in standard deviations.
TIGHT_FACTOR, TIGHT_SCALE = 4, 6  # The factor on its confidence, and the scale, where it must outweigh other terms.


def smooth_motion(rough: Array) -> list[Term]:
    """Penalise acceleration over the first `len(rough)` pictures, which are frames with roughly these rotations."""
    frames, middle = len(rough), np.arange(1, len(rough) - 1)
    angular_speed = np.linalg.norm(rotvec_between(rough[:-2], rough[2:]), axis=1) / 2

    def accelerations(velocities: Array, part: slice, sigma: Array | float, scale: float) -> Residuals:
        block = np.eye(velocities.shape[1]) / np.reshape(sigma, (-1, 1, 1))
        jacobians = [(pose_columns(middle + i - 1)[:, part], block * k) for i, k in enumerate(SECOND_DIFFERENCE)]
        return Residuals(np.diff(velocities, axis=0) / np.reshape(sigma, (-1, 1)), lambda: jacobians, scale)

    def angular(fit: Fit) -> Residuals:
        rotation, sigma = fit.poses.rotation[:frames], ANGULAR_SIGMA + ANGULAR_SIGMA_PER_SPEED * angular_speed
        return accelerations(rotvec_between(rotation[:-1], rotation[1:]), TURN, sigma, ANGULAR_SCALE)

    def shift(fit: Fit) -> Residuals:
        poses = fit.poses[:frames]
        velocities = np.diff(poses.centre, axis=0) * Y_UP / poses.scale[1:, None]
        return accelerations(velocities, SHIFT, SHIFT_SIGMA, SHIFT_SCALE)

    def zoom_speeds(fit: Fit) -> Array:
        return np.diff(np.log(fit.poses.scale[:frames]))[:, None]

    def zoom(fit: Fit) -> Residuals:
        return accelerations(zoom_speeds(fit), slice(ZOOM, ZOOM + 1), ZOOM_SIGMA, ZOOM_SCALE)

    def constant_scale(fit: Fit) -> Residuals:
        before, block = np.arange(frames - 1), np.full((1, 1, 1), 1 / ZOOM_SPEED_SIGMA)
        jacobians = [(pose_columns(before + i)[:, ZOOM:], block * sign) for i, sign in enumerate((-1, 1))]
        return Residuals(zoom_speeds(fit) * block[0], lambda: jacobians)

    return [angular, shift, zoom, constant_scale]


@dataclass(frozen=True, eq=False)
class RelativeRotations:
    """The motion encoder's rotations between pairs of frames: the odometry edges of a pose graph."""

    pairs: Array  # (M, 2)
    rotvecs: Array  # (M, 3) in the viewer's axes
    confidence: Array  # (M,) divides the standard deviation; lower where the object is partly occluded
    cauchy_scale: float = ENCODER_SCALE

    def tightened(self) -> "RelativeRotations":
        return replace(self, confidence=TIGHT_FACTOR * self.confidence, cauchy_scale=TIGHT_SCALE)

    def __call__(self, fit: Fit) -> Residuals:
        first, second = (fit.poses.rotation[pictures] for pictures in self.pairs.T)
        sigma = (ENCODER_SIGMA + ENCODER_SIGMA_PER_ANGLE * np.linalg.norm(self.rotvecs, axis=1)) / self.confidence

        def jacobians() -> Jacobians:
            by_second = np.eye(3) / sigma[:, None, None]
            columns = [pose_columns(pictures)[:, TURN] for pictures in self.pairs.T]
            return [(columns[0], -by_second @ second @ first.mT), (columns[1], by_second)]

        expected = Rotation.from_rotvec(self.rotvecs).as_matrix() @ first if len(first) else first
        return Residuals(rotvec_between(expected, second) / sigma[:, None], jacobians, self.cauchy_scale)
