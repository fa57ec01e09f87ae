"""The map that one run leaves to the next, as in keyframe SLAM, and relocalisation in it after the object was lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mvhoi.core.types import Array, Poses
from mvhoi.scene.pose.adjustment import MIN_ROUND
from mvhoi.scene.pose.initialisation import place
from mvhoi.scene.pose.loop_closure import MIN_INLIERS, count_inliers, view_angles
from mvhoi.scene.pose.motion import MotionEstimate
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder
from mvhoi.vision.fitting.matching import MatchView
from mvhoi.vision.fitting.solver import Fit
from mvhoi.vision.fitting.terms import DIRECTIONS
from mvhoi.vision.rotations import about_up, yaw

# Keeping keyframes
MAX_KEYFRAMES = 40
KEYFRAME_SPACING = np.radians(12)  # Between their viewing directions.
MIN_CONFIDENCE = 0.7  # As a share of the best in their run.

# Whether the shape has a front
MAX_MISFIT = 3.5  # Standard deviations. Silhouettes that fit worse belong to an irregular object.
FLAT_ASPECT = 0.8  # The section's shorter side over its longer, below which a round shape has faces too.

# Relocalisation
QUERIES = 4  # Keyframes of the new run that are compared with the map.
YAWS_PER_FACE = 4  # Hypotheses in each quarter of a revolution.
CONTINUITY = 0.01  # Object units of mean silhouette error, times the cosine of the yaw from the one last seen.


@dataclass(frozen=True, eq=False)
class ObjectMap:
    cylinder: GeneralisedCylinder
    views: list[MatchView]  # of the keyframes kept
    poses: Poses  # of the same
    focal: float  # pixels
    last_rotation: Array  # (3, 3) of the cylinder, in the last frame fitted
    misfit: float  # of the first run's silhouettes, in standard deviations

    @classmethod
    def of(cls, fit: Fit, views: Sequence[MatchView], estimate: MotionEstimate, misfit: float) -> Self:
        """After a run. `fit` and `views` hold its frames, and then the previous map's keyframes, which all stay."""
        frames = len(estimate.path)
        angles, kept = view_angles(fit.poses.rotation), list(range(frames, len(views)))
        for keyframe in estimate.keyframes[estimate.confident(MIN_CONFIDENCE)]:
            if len(kept) < MAX_KEYFRAMES and (angles[keyframe, kept] > KEYFRAME_SPACING).all():
                kept.append(keyframe)
        focal = float(np.median(fit.poses.scale / fit.poses.perspective))
        last_rotation = fit.poses.rotation[frames - 1] @ fit.cylinder.rotation
        return cls(fit.cylinder, [views[i] for i in kept], fit.poses[kept], focal, last_rotation, misfit)

    @property
    def has_faces(self) -> bool:
        """Whether the shape alone shows its yaw, as a box or a flat bottle does and a can or a toy does not."""
        section = self.cylinder.extent[::2]
        flat = section.min() < FLAT_ASPECT * section.max()
        return bool(self.misfit < MAX_MISFIT and (self.cylinder.roundness < MIN_ROUND or flat))

    def initial_fit(self, estimate: MotionEstimate, views: Sequence[MatchView], first: Poses | None) -> Fit:
        """A new run's initial poses, followed by the keyframes'. Without its first pose, it is relocalised."""
        if first is None:
            rotations = estimate.rotations @ about_up(self._relocalise(estimate, views))
            return self._with_keyframes(self._placed(estimate, views, rotations))
        poses = self._placed(estimate, views, estimate.rotations_from(first.rotation[0] @ self.cylinder.rotation))
        return self._with_keyframes(Poses.join([first, poses[1:]]))

    def _placed(self, estimate: MotionEstimate, views: Sequence[MatchView], upright: Array) -> Poses:
        return place(self.cylinder, estimate, views, upright @ self.cylinder.rotation.T, self.focal).poses

    def _with_keyframes(self, poses: Poses) -> Fit:
        return Fit(Poses.join([poses, self.poses]), self.cylinder, np.empty(0))

    def _relocalise(self, estimate: MotionEstimate, views: Sequence[MatchView]) -> float:
        """The yaw of the map's front in the odometry's axes: by keypoints, else by silhouettes, else as last seen."""
        offsets = np.radians(np.arange(0, 360, 90 / YAWS_PER_FACE))
        hypotheses = estimate.face_yaw(estimate.rotations) + offsets
        reliable = estimate.keyframes[estimate.confident()]
        queries = np.unique(reliable[np.linspace(0, len(reliable) - 1, QUERIES).astype(int)])
        query_views = [views[query] for query in queries]

        def query_poses(angle: float) -> Poses:
            return self._placed(estimate, views, estimate.rotations @ about_up(angle))[queries]

        inliers = [
            count_inliers(self._with_keyframes(query_poses(angle)), query_views + self.views, len(queries))[0].sum()
            for angle in hypotheses
        ]
        if max(inliers) >= MIN_INLIERS:
            return float(hypotheses[np.argmax(inliers)])
        last_seen = float(yaw(estimate.rotations[0]) - yaw(self.last_rotation))
        if not self.has_faces:
            return last_seen

        def silhouette_cost(angle: float) -> float:
            poses = query_poses(angle)
            support = (poses.project(self.cylinder.vertices)[..., :2] @ DIRECTIONS.T).max(1)
            errors = np.abs(support - [view.reach for view in query_views]) / poses.scale[:, None]
            return float(errors.mean() - CONTINUITY * np.cos(angle - last_seen))

        return min(hypotheses[::YAWS_PER_FACE], key=silhouette_cost)
