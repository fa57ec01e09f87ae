"""What is known of motion: it is smooth, and the motion encoder has read it roughly."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Y_UP, Array
from mvhoi.vision.fitting.solver import SHIFT, TURN, ZOOM, Fit, Jacobians, Residuals, Term, pose_columns
from mvhoi.vision.rotations import rotvec_between

SECOND_DIFFERENCE = (1, -2, 1)


def smooth_motion(rough: Array) -> list[Term]:
    """The first pictures, whose rotations are roughly these, follow each other, and nothing speeds up suddenly."""
    frames, middle = len(rough), np.arange(1, len(rough) - 1)
    briskness = np.linalg.norm(rotvec_between(rough[:-2], rough[2:]), axis=1) / 2

    def errors(speeds: Array, part: slice, sigma: Array | float, tolerance: float) -> Residuals:
        slope = np.eye(speeds.shape[1]) / np.reshape(sigma, (-1, 1, 1))
        jacobians = [(pose_columns(middle + i - 1)[:, part], slope * k) for i, k in enumerate(SECOND_DIFFERENCE)]
        return Residuals(np.diff(speeds, axis=0) / np.reshape(sigma, (-1, 1)), lambda: jacobians, tolerance)

    def turning(fit: Fit) -> Residuals:
        rotation = fit.poses.rotation[:frames]
        return errors(rotvec_between(rotation[:-1], rotation[1:]), TURN, np.radians(0.5) + 0.08 * briskness, 3)

    def moving(fit: Fit) -> Residuals:
        poses = fit.poses[:frames]
        return errors(np.diff(poses.centre, axis=0) * Y_UP / poses.scale[1:, None], SHIFT, 0.015, 2)

    def nearing(fit: Fit) -> Residuals:
        return errors(np.diff(np.log(fit.poses.scale[:frames]))[:, None], slice(ZOOM, ZOOM + 1), 0.002, 3)

    def keeping_size(fit: Fit) -> Residuals:
        before, slope = np.arange(frames - 1), np.full((1, 1, 1), 1 / 0.02)
        jacobians = [(pose_columns(before + i)[:, ZOOM:], slope * sign) for i, sign in enumerate((-1, 1))]
        return Residuals(np.diff(np.log(fit.poses.scale[:frames]))[:, None] * slope[0], lambda: jacobians)

    return [turning, moving, nearing, keeping_size]


@dataclass(frozen=True, eq=False)
class RelativeRotations:
    """The motion encoder's turns between pairs of pictures."""

    pairs: Array  # (M, 2)
    turns: Array  # (M, 3) rotation vectors
    trust: Array  # (M,) 0 to 1, lower where the object is partly hidden
    tolerance: float = 2  # in standard errors

    def firm(self) -> "RelativeRotations":
        return replace(self, trust=4 * self.trust, tolerance=6)

    def __call__(self, fit: Fit) -> Residuals:
        first, second = (fit.poses.rotation[pictures] for pictures in self.pairs.T)
        sigma = (np.radians(1.5) + 0.15 * np.linalg.norm(self.turns, axis=1)) / self.trust

        def jacobians() -> Jacobians:
            by_second = np.eye(3) / sigma[:, None, None]
            columns = [pose_columns(pictures)[:, TURN] for pictures in self.pairs.T]
            return [(columns[0], -by_second @ second @ first.mT), (columns[1], by_second)]

        expected = Rotation.from_rotvec(self.turns).as_matrix() @ first if len(first) else first
        return Residuals(rotvec_between(expected, second) / sigma[:, None], jacobians, self.tolerance)
