"""Visual odometry for one run of frames: rotation from the motion encoder, and translation from optical flow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Cutout
from mvhoi.models.motion.odometry import face_phasors, integrate, phasor_yaw
from mvhoi.models.motion.reader import MotionReader, Orientations, light_crops
from mvhoi.models.photos.reading import impression_of
from mvhoi.scene.pose.stance import stances
from mvhoi.scene.pose.terms import RelativeRotations
from mvhoi.scene.tracking.frames import TrackedFrame, step_of
from mvhoi.vision.masks import bounds
from mvhoi.vision.rotations import rotation_from_up, slerp

MAX_SKIP_ANGLE = np.radians(40)  # Of a pair that skips a keyframe. On narrow objects, the encoder reads more as near 0.

# A keyframe's confidence falls with its mask's size, which is taken as a sign of occlusion.
FULL_SIZE = 0.85  # The share of the run's median size at which confidence is 1.
MIN_SIZE, SIZE_POWER = 0.3, 3  # Below that it is the size ratio, no less than the first, to the power of the second.
PARTIAL_CONFIDENCE = 0.1  # The factor where the object is cut by the frame's edge, or entering or leaving view.
RELIABLE = 0.9  # The share of the run's best confidence that makes a keyframe fit to start from.
FULL_STEP = 0.5  # The confidence below which a relative rotation is shrunk in proportion before it is integrated.


@dataclass(frozen=True, eq=False)
class MotionEstimate:
    """The measurements for a run of N frames, of which K are keyframes."""

    keyframes: Array  # (K,) indices in the run
    orientations: Orientations  # at the keyframes
    relative: RelativeRotations  # the first K - 1 join neighbouring keyframes
    confidence: Array  # (K,) 0 to 1
    spreads: Array  # (K,) radians by which the up axes may be off
    in_view: Array  # the indices in the run where the object is in full view, or all if there is none
    path: Array  # (N, 2) pixels: the optical flow, summed

    @classmethod
    def of(cls, encoder: MotionReader, device: str, run: Sequence[TrackedFrame]) -> Self:
        keyframes = np.flatnonzero([tracked.is_key for tracked in run])
        segmented, count = [tracked for tracked in run if tracked.is_key], len(keyframes)
        cutouts = [Cutout(one.picture, one.mask, one.box.width / WINDOW) for one in segmented]
        pairs = np.array([(i, i + gap) for gap in (1, 2) for i in range(0, count - gap, gap)], int).reshape(-1, 2)
        orientations, rotvecs, _ = encoder.read(light_crops(cutouts), pairs)
        travelled = np.r_[0, np.linalg.norm(rotvecs[: count - 1], axis=1).cumsum()]
        usable = (np.diff(pairs)[:, 0] == 1) | (np.diff(travelled[pairs])[:, 0] < MAX_SKIP_ANGLE)
        pairs, rotvecs = pairs[usable], rotvecs[usable]

        sizes = np.array([bounds(one.mask)[1].max() * one.pixel for one in cutouts])
        confidence = np.clip(sizes / (FULL_SIZE * np.median(sizes)), MIN_SIZE, 1) ** SIZE_POWER
        confidence *= [1 if one.in_full_view else PARTIAL_CONFIDENCE for one in segmented]
        relative = RelativeRotations(keyframes[pairs], rotvecs, confidence[pairs].min(1))
        in_view = np.array([tracked.in_full_view for tracked in run])
        path = np.cumsum([np.zeros(2), *map(step_of, run, run[1:])], 0)
        impressions = list(mapped(lambda cutout: impression_of(cutout, device, held=True), cutouts))
        ups, spreads = stances(orientations.up, impressions, [one.mask for one in cutouts])
        orientations, in_view = replace(orientations, up=ups), np.flatnonzero(in_view | ~in_view.any())
        return cls(keyframes, orientations, relative, confidence, spreads / confidence**0.5, in_view, path)

    def confident(self, share: float = RELIABLE) -> Array:
        """(K,) bool: the keyframes with at least this share of the best confidence."""
        return self.confidence >= share * self.confidence.max()

    def interpolated(self, values: Array) -> Array:
        """Values (len(in_view), ...) at the frames in full view, interpolated to every frame."""
        return np.apply_along_axis(lambda column: np.interp(np.arange(len(self.path)), self.in_view, column), 0, values)

    @cached_property
    def rotations(self) -> Array:
        """(N, 3, 3), integrated both ways from the up axis of the first keyframe in which that is about surest."""
        start = int(np.argmax(RELIABLE * self.spreads <= self.spreads.min()))
        return self._integrated(start, rotation_from_up(self.orientations.up[start]))

    def rotations_from(self, first: Array) -> Array:
        """(N, 3, 3), integrated from the first frame's known rotation."""
        return self._integrated(0, Rotation.from_matrix(first))

    def _integrated(self, start: int, origin: Rotation) -> Array:
        steps, ups = len(self.keyframes) - 1, self.orientations.up
        rotvecs = self.relative.rotvecs[:steps] * np.minimum(1, self.relative.confidence[:steps, None] / FULL_STEP)
        later = integrate(origin, rotvecs[start:], ups[start + 1 :], self.spreads[start + 1 :])
        earlier = integrate(origin, -rotvecs[:start][::-1], ups[:start][::-1], self.spreads[:start][::-1])
        return slerp(self.keyframes, [*earlier[::-1], origin, *later])

    def with_added_spin(self, spin: Array, up: Array) -> "MotionEstimate":
        """With (K,) radians added to the object's rotation about its up axis (K, 3) at each keyframe."""
        start, end = np.searchsorted(self.keyframes, self.relative.pairs).T
        rotvecs = self.relative.rotvecs + up[start] * (spin[end] - spin[start])[:, None]
        return replace(self, relative=replace(self.relative, rotvecs=rotvecs))

    def tightened(self) -> "MotionEstimate":
        """With relative rotations that outweigh the matches."""
        return replace(self, relative=self.relative.tightened())

    def face_yaw(self, rotations: Array) -> float:
        """The yaw, in these rotations' axes, at which the encoder sees a box's face square on."""
        phasors = face_phasors(self.confidence * self.orientations.facing, rotations[self.keyframes])
        return float(-phasor_yaw(phasors.sum()))
