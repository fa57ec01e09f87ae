"""Integrating the motion encoder's relative rotations, and correcting the drift of their sum.

A filter corrects tilt by the up axis that is seen in each crop. Yaw is corrected by a box's
faces, and by loop closure against keyframes.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import UP, Array
from mvhoi.models.motion.reader import MotionReader, Orientations
from mvhoi.vision.image import ramp
from mvhoi.vision.rotations import about_up, rotation_from_up, yaw

FIRST_SIGMA, DRIFT = 0.08, (0.02, 0.3)  # Radians: of the first tilt; and added by a step, and by each radian of it.

# RotationOdometer
UP_GAIN = 0.3  # The share of the tilt error that a step removes.
SAME_UP = 0.85  # Cosine. Further off than this, the encoder may have taken another of a box's axes for up.
FACE_GAIN, LOOP_GAIN = 0.5, 0.5  # The shares of the error against a box's faces, and a keyframe, that a step removes.
BOXLIKE = 0.5, 0.85  # The magnitudes of `Orientations.facing` over which its weight rises from 0 to 1.
FACE_EVIDENCE = 2  # The summed magnitude at which the faces' yaw is frozen, so that it does not follow the drift.
MAX_KEYFRAMES = 200
LOOP_RANGE = np.radians(35)  # The furthest keyframe that is compared, and the largest correction that is believed.
KEYFRAME_SPACING = LOOP_RANGE / 2
RECENT_KEYFRAMES = 3  # The latest are not compared, as they have drifted as far as the estimate has.


def _same_up(first: Array, second: Array) -> bool:
    return bool(first @ second > SAME_UP)


def _advance(rotation: Rotation, rotvec: Array, up: Array) -> Rotation:
    """One step of the complementary filter: apply a relative rotation, then tilt towards the observed up axis."""
    predicted = Rotation.from_rotvec(rotvec) * rotation
    predicted_up = predicted.apply(UP)
    return Rotation.from_rotvec(np.cross(predicted_up, up) * UP_GAIN * _same_up(predicted_up, up)) * predicted


def integrate(first: Rotation, rotvecs: Array, ups: Array, spreads: Array) -> list[Rotation]:
    """The rotation after each of the `rotvecs` (M, 3), by a Kalman filter on the up axes (M, 3) then observed.

    Either end of an axis may have been taken for up. `spreads` (M,) are the radians by which they may be off.
    """
    rotations, variance = [first], FIRST_SIGMA**2
    for rotvec, up, spread in zip(rotvecs, ups, spreads, strict=True):
        predicted = Rotation.from_rotvec(rotvec) * rotations[-1]
        variance += (DRIFT[0] + DRIFT[1] * np.linalg.norm(rotvec)) ** 2
        error = np.cross(axis := predicted.apply(UP), up) * np.sign(axis @ up)
        # The more surprising an observation, the less it is believed.
        gain = variance / (variance + spread**2 * (1 + error @ error / (variance + spread**2)))
        rotations.append(Rotation.from_rotvec(gain * error) * predicted)
        variance *= 1 - gain
    return rotations[1:]


def face_phasors(facing: Array, rotations: Array) -> Array:
    """`Orientations.facing` in the object's own axes. Its angle is constant while the rotations do not drift."""
    return facing * np.exp(-4j * yaw(rotations))


def phasor_yaw(phasor: Array | complex) -> Array:
    """The yaw, within 45 degrees of zero, that a phasor with a box's fourfold symmetry stands for."""
    return np.angle(phasor) / 4


class RotationOdometer:
    """Integrates a stream online, with all three corrections, where no bundle adjustment follows."""

    def __init__(self, reader: MotionReader) -> None:
        self._reader = reader
        self.rotations: list[Rotation] = []
        self._keyframes: list[tuple[Rotation, Array]] = []  # each with the encoder's features
        self._faces: Array | complex = 0j  # the sum of the first face phasors

    def add(self, rotvecs: Array, orientations: Orientations, features: Array) -> None:
        """The rotation vectors (M, 3) between M + 1 crops, the first of which ended the previous call."""
        self.rotations = self.rotations or [rotation_from_up(orientations.up[0])]
        self._keyframes = self._keyframes or [(self.rotations[0], features[0])]
        steps = zip(rotvecs, orientations.up[1:], orientations.facing[1:], features[1:], strict=True)
        for rotvec, up, facing, seen in steps:
            rotation = _advance(self.rotations[-1], rotvec, up)
            self.rotations.append(self._close_loop(self._align_faces(rotation.as_matrix(), up, facing), seen))

    def _align_faces(self, rotation: Array, up: Array, facing: Array) -> Rotation:
        """Pull the yaw towards the one at which a box's faces lie where they first did."""
        boxlike = ramp(abs(facing), *BOXLIKE) * _same_up(rotation[:, 1], up)
        phasor = face_phasors(facing, rotation)
        if np.abs(self._faces) < FACE_EVIDENCE:
            self._faces += complex(phasor * boxlike)
        error = phasor_yaw(phasor * self._faces.conjugate()) * np.minimum(np.abs(self._faces), 1)
        return Rotation.from_matrix(rotation @ about_up(-FACE_GAIN * boxlike * error))

    def _close_loop(self, now: Rotation, features: Array) -> Rotation:
        """Pull a rotation towards the one that the encoder measures from the oldest keyframe near it."""
        angles = (now * Rotation.concatenate([rotation for rotation, _ in self._keyframes]).inv()).magnitude()
        if angles.min() > KEYFRAME_SPACING and len(angles) < MAX_KEYFRAMES:
            self._keyframes.append((now, features.copy()))
        near = np.flatnonzero(angles[:-RECENT_KEYFRAMES] < LOOP_RANGE)
        if not len(near):
            return now
        rotation, its_features = self._keyframes[near[0]]
        error = Rotation.from_rotvec(self._reader.rotvec(its_features, features)) * rotation * now.inv()
        return error ** (LOOP_GAIN * (error.magnitude() < LOOP_RANGE)) * now
