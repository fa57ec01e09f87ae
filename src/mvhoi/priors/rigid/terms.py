"""What is known of motion: it is smooth, and the motion encoder has read it roughly."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.geometry.solver import SHIFT, TURN, ZOOM, Errors, Fit, Slopes, Term, pose_columns
from mvhoi.turns import turn_between
from mvhoi.types import Y_UP, Array

SECOND_DIFFERENCE = (1, -2, 1)


def smooth_motion(rough: Array) -> list[Term]:
    """The first pictures, whose rotations are roughly these, follow each other, and nothing speeds up suddenly."""
    frames, middle = len(rough), np.arange(1, len(rough) - 1)
    briskness = np.linalg.norm(turn_between(rough[:-2], rough[2:]), axis=1) / 2

    def errors(speeds: Array, part: slice, sigma: Array | float, tolerance: float) -> Errors:
        slope = np.eye(speeds.shape[1]) / np.reshape(sigma, (-1, 1, 1))
        slopes = [(pose_columns(middle + i - 1)[:, part], slope * k) for i, k in enumerate(SECOND_DIFFERENCE)]
        return Errors(np.diff(speeds, axis=0) / np.reshape(sigma, (-1, 1)), lambda: slopes, tolerance)

    def turning(fit: Fit) -> Errors:
        rotation = fit.poses.rotation[:frames]
        return errors(turn_between(rotation[:-1], rotation[1:]), TURN, np.radians(0.5) + 0.08 * briskness, 3)

    def moving(fit: Fit) -> Errors:
        poses = fit.poses[:frames]
        return errors(np.diff(poses.centre, axis=0) * Y_UP / poses.scale[1:, None], SHIFT, 0.015, 2)

    def nearing(fit: Fit) -> Errors:
        return errors(np.diff(np.log(fit.poses.scale[:frames]))[:, None], slice(ZOOM, ZOOM + 1), 0.002, 3)

    def keeping_size(fit: Fit) -> Errors:
        before, slope = np.arange(frames - 1), np.full((1, 1, 1), 1 / 0.02)
        slopes = [(pose_columns(before + i)[:, ZOOM:], slope * sign) for i, sign in enumerate((-1, 1))]
        return Errors(np.diff(np.log(fit.poses.scale[:frames]))[:, None] * slope[0], lambda: slopes)

    return [turning, moving, nearing, keeping_size]


@dataclass(frozen=True, eq=False)
class ReadTurns:
    """The motion encoder's turns between pairs of pictures."""

    pairs: Array  # (M, 2)
    turns: Array  # (M, 3) rotation vectors
    trust: Array  # (M,) 0 to 1, lower where the object is partly hidden
    tolerance: float = 2  # in standard errors

    def firm(self) -> "ReadTurns":
        return replace(self, trust=4 * self.trust, tolerance=6)

    def __call__(self, fit: Fit) -> Errors:
        first, second = (fit.poses.rotation[pictures] for pictures in self.pairs.T)
        sigma = (np.radians(1.5) + 0.15 * np.linalg.norm(self.turns, axis=1)) / self.trust

        def slopes() -> Slopes:
            by_second = np.eye(3) / sigma[:, None, None]
            columns = [pose_columns(pictures)[:, TURN] for pictures in self.pairs.T]
            return [(columns[0], -by_second @ second @ first.mT), (columns[1], by_second)]

        expected = Rotation.from_rotvec(self.turns).as_matrix() @ first if len(first) else first
        return Errors(turn_between(expected, second) / sigma[:, None], slopes, self.tolerance)
