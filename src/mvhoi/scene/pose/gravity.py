"""What gravity says of a pose: things stand upright, are mostly shown so, and keep still while they rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mvhoi.core.types import Y_UP, Array
from mvhoi.models.perception.percept import BoundingBox
from mvhoi.scene.pose.loop_closure import view_angles
from mvhoi.vision.fitting.solver import Fit, Residuals, Term, pose_columns
from mvhoi.vision.fitting.terms import up_axes
from mvhoi.vision.image import ramp
from mvhoi.vision.rotations import rotvec_between, unit

# Standard deviations of the unit up axis from the vertical, along the viewer's x, y and z. A picture shows a lean
# to the side plainly, and one towards the camera hardly at all.
HELD, STANDING, SCALE = np.array([1, 1, 0.15]), np.array([0.3, 0.3, 0.06]), 2
LYING = np.array([3, 3, 0.6])  # Likewise from lying across the view. It counts only when the views are alike.
ONE_VIEW, FIRMER = np.radians((50, 20)), 6  # Over this range of views, those are divided by up to one more than that.
UPRIGHT = 0.6  # The cosine between the two, under which the object is taken to lie or to be tipped on purpose.
STANDING_VOTES = 15  # For the uppermost end being the top, when it rests. Held, it has one, as the end's looks do.
STILL_SPEED, STILL_SIGMA = 0.002, 0.0003  # Object units a frame: up to which it is still, and how still it then is.


@dataclass(frozen=True, eq=False)
class Gravity:
    """Through a run of N frames, of which K are keyframes."""

    keyframes: Array
    vertical: Array  # (K, 3)
    resting: Array  # (N,) bool

    @classmethod
    def of(cls, keyframes: Array, boxes: Sequence[BoundingBox], resting: Array) -> Self:
        return cls(keyframes, np.array([box.vertical for box in boxes]), resting)

    def upright(self, fit: Fit, rotations: Array) -> Term:
        """`rotations` are the odometry's. From one view, a wrong shape and a wrong tilt explain each other away."""
        alike = ramp(view_angles(rotations[self.keyframes]).max(), *ONE_VIEW)
        seen, fitted = rotations[self.keyframes, :, 1], fit.poses.rotation[self.keyframes] @ fit.cylinder.rotation[:, 1]
        upright = np.abs((seen * self.vertical).sum(1, keepdims=True)) > UPRIGHT
        wanted = np.where(upright, self.vertical, unit(seen * (1, 1, 0.5)))  # What lies is shown from its side.
        sigma = np.where(upright, np.where(self.resting[self.keyframes, None], STANDING, HELD), LYING / (alike + 1e-3))
        wanted *= np.sign((wanted * fitted).sum(1, keepdims=True))
        return up_axes(self.keyframes, wanted, sigma / (1 + FIRMER * alike), SCALE * (1 + FIRMER * alike))

    def still(self, fit: Fit, path: Array) -> Term:
        """What rests before a still camera keeps its pose. `path` (N, 2) is its summed flow."""
        steps = np.diff(gaussian_filter1d(path, 1.5, axis=0, mode="nearest"), axis=0)
        slow = np.linalg.norm(steps, axis=1) < STILL_SPEED * fit.poses.scale[1 : len(path)]
        before = np.flatnonzero(self.resting[1:] & self.resting[:-1] & slow)
        blocks = [(pose_columns(before + i), sign * np.eye(6)[None] / STILL_SIGMA) for i, sign in enumerate((-1, 1))]

        def term(fit: Fit) -> Residuals:
            first, second = fit.poses[before], fit.poses[before + 1]
            shift, turn = (second.centre - first.centre) * Y_UP, rotvec_between(first.rotation, second.rotation)
            change = np.c_[turn, shift / first.scale[:, None], np.log(second.scale / first.scale)]
            return Residuals(change / STILL_SIGMA, lambda: blocks)

        return term

    def is_upside_down(self, axes: Array, looks: Array) -> bool:
        """Whether fitted up axes (K, 3) point to the base, given those that the object `looks` to have."""
        votes = np.where(self.resting[self.keyframes, None], STANDING_VOTES, 1) * self.vertical
        return bool(((looks + votes) * axes).sum() < 0)
