"""The old object's pose in every frame, by model-based bundle adjustment over one run of frames at a time.

A run is solved as a whole, against silhouettes, keypoint matches, the motion encoder's odometry and a smoothness prior.
Keyframes from earlier runs are kept in a map and matched again, which bounds drift however long the clip.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import Array, Poses, upright_axes
from mvhoi.models.motion.reader import MotionReader
from mvhoi.models.perception.percept import BoundingBox
from mvhoi.scene.pose.adjustment import MIN_ROUND, RunProblem
from mvhoi.scene.pose.gravity import Gravity
from mvhoi.scene.pose.initialisation import shape_hypotheses
from mvhoi.scene.pose.loop_closure import close_by_keypoints, close_by_wall, is_false_closure
from mvhoi.scene.pose.motion import MotionEstimate
from mvhoi.scene.pose.object_map import ObjectMap
from mvhoi.scene.pose.spin import with_measured_spin
from mvhoi.scene.tracking.frames import TrackedFrame, without_handles
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder
from mvhoi.vision.fitting.matching import MatchView
from mvhoi.vision.fitting.solver import LENS, Fit, pose_columns
from mvhoi.vision.rotations import about_up, yaw

MIN_FRAMES_TO_RESHAPE = 8  # In full view, for a later run to change the shape.
MIN_FRAMES_FOR_SPIN = 3  # Walls are compared two frames apart.
MAX_AXIS_COSINE = 0.8  # Between the up axis and the line of sight. Nearer to end on, spin cannot be told from roll.


@dataclass(frozen=True, eq=False)
class RunFit:
    """The object through one run of frames."""

    poses: Poses
    cylinder: GeneralisedCylinder
    bodies: list[Array]  # (WINDOW, WINDOW) bool, the masks that were fitted: without handles or straws

    @cached_property
    def ups(self) -> Array:
        """(N, 2) unit vectors in the picture, along the object's up axis."""
        return upright_axes(self.poses.rotation @ self.cylinder.rotation)[:, 1]


def _seen_from_the_side(fit: Fit) -> bool:
    return bool(np.abs((fit.poses.rotation @ fit.cylinder.rotation)[:, 2, 1]).max() < MAX_AXIS_COSINE)


class PoseEstimator:
    """Fits a clip's runs in order, and carries the map from each to the next."""

    def __init__(self, encoder: MotionReader, device: str, size: tuple[int, int]) -> None:
        self._encoder, self._device, self._size = encoder, device, size
        self._map: ObjectMap | None = None
        self._has_faces = self._upside_down = False  # As the first run found, so that no later one turns an earlier.

    def solve(
        self,
        run: Sequence[TrackedFrame],
        hands: Sequence[Array],
        boxes: dict[int, BoundingBox],
        resting: Array,
        first: Poses | None,
    ) -> RunFit:
        """Fit a run, given its hands' signed distances. `first` is the first pose, if an earlier run has settled it."""
        odometry = MotionEstimate.of(self._encoder, self._device, run)
        gravity = Gravity.of(odometry.keyframes, list(boxes.values()), resting)
        ups = upright_axes(odometry.rotations)[:, 1]
        bodies = list(mapped(without_handles, run, ups))
        views = list(
            mapped(
                lambda one, body, up, hand: MatchView.of(one.picture, body, one.box, up, hand > 0),
                run,
                bodies,
                ups,
                hands,
            )
        )
        map_views = self._map.views if self._map else []
        problem = RunProblem.of(views + map_views, odometry, gravity, self._held(odometry, first), self._size)
        fit = self._fit(problem, views, first)
        misfit = self._map.misfit if self._map else problem.misfit(fit)
        is_first, self._map = self._map is None, ObjectMap.of(fit, problem.views, odometry, misfit)
        if is_first:
            axes, keys = fit.poses.rotation @ fit.cylinder.rotation[:, 1], odometry.keyframes
            self._upside_down = gravity.is_upside_down(
                axes[keys], odometry.orientations.up * (odometry.spreads.min() / odometry.spreads[:, None]) ** 2
            )
            self._has_faces = self._map.has_faces
        return RunFit(fit.poses[: len(run)], fit.cylinder, bodies)

    def _held(self, odometry: MotionEstimate, first: Poses | None) -> Array:
        """The unknowns that stay fixed: the gauge in the first run, and afterwards what earlier runs have settled."""
        if self._map is None:
            return cylinders.DEFINED
        settled = np.r_[np.arange(int(first is not None)), len(odometry.path) + np.arange(len(self._map.views))]
        held = np.r_[LENS, cylinders.ROTVEC, pose_columns(settled).ravel()]
        return held if len(odometry.in_view) >= MIN_FRAMES_TO_RESHAPE else np.r_[held, np.arange(cylinders.COUNT)]

    def _hypotheses(
        self, problem: RunProblem, estimate: MotionEstimate, views: list[MatchView], first: Poses | None
    ) -> list[Fit]:
        """Initial fits: several shapes for the first run, and the map's for a later one."""
        if self._map is None:
            return shape_hypotheses(estimate, views, problem.usual_focal)
        return [self._map.initial_fit(estimate, views, first)]

    def _fit(self, problem: RunProblem, views: list[MatchView], first: Poses | None) -> Fit:
        """Correct the odometry's spin and close its loop, where the texture allows, and adjust from there."""
        estimate = problem.odometry
        initial = self._hypotheses(problem, estimate, views, first)
        rough = problem.fit_silhouettes(estimate, initial)
        is_round = rough[0].cylinder.roundness > MIN_ROUND
        if is_round and len(views) >= MIN_FRAMES_FOR_SPIN and _seen_from_the_side(rough[0]):
            estimate = with_measured_spin(estimate, rough[0], views)
            initial, rough = self._hypotheses(problem, estimate, views, first), []  # Fitted below, if needed.

        def fit_closed(closed: MotionEstimate | None) -> Fit | None:
            if closed is None:
                return None
            hypotheses = problem.fit_silhouettes(closed, self._hypotheses(problem, closed, views, first))
            fit = problem.fit_matches(closed, hypotheses, closed=True)
            return None if is_false_closure(fit, estimate) else fit

        fit = fit_closed(close_by_keypoints(estimate, initial[0], views))
        if fit is None:
            fit = problem.fit_matches(estimate, rough or problem.fit_silhouettes(estimate, initial), closed=False)
        if _seen_from_the_side(fit):
            fit = fit_closed(close_by_wall(estimate, fit, views)) or fit
        return fit

    def facing_forwards(self, poses: Poses, at: int) -> tuple[Poses, Array]:
        """Centre poses on the object, whose front is the face nearest the camera at frame `at`. Also its extent."""
        assert self._map is not None
        cylinder, (width, height, depth) = self._map.cylinder, self._map.cylinder.extent
        upright = cylinder.rotation @ np.diag([-1.0, -1, 1] if self._upside_down else [1.0, 1, 1])
        start = float(yaw(poses.rotation[at] @ upright))
        quarters = round(start / (np.pi / 2))
        extent = np.array([depth, height, width] if quarters % 2 else [width, height, depth])
        front = quarters * np.pi / 2 if self._has_faces else start
        return poses.of_part(upright @ about_up(front), cylinder.origin), extent
