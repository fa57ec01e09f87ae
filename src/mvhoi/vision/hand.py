"""The hand's kinematics, and the spheres that stand for it in collisions.

A hand's own frame has its origin at the wrist, x towards the thumb, y along the fingers and z out of the palm. A left
hand's frame is therefore a reflection, and one model serves both. Each digit has four angles, in radians from a
relaxed pose: spread and flexion at its base (for the thumb, opposition), then flexion at its next two joints.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mvhoi.core.kernels import kernel, subroutine
from mvhoi.core.types import SPHERES, Array
from mvhoi.vision.rotations import unit

LEFT, RIGHT = 0, 1
LOWER = np.array([(-0.6, -0.75, -0.3, -0.5), *[(-0.3, -0.55, -0.2, -0.3)] * 4])
UPPER = np.array([(0.45, 0.85, 0.8, 1.0), *[(0.35, 1.25, 1.55, 1.1)] * 4])
SPLAY = np.array([0, 1, 0.1, -0.7, -1.6])  # how each digit shares in spreading the hand
# Two spheres on each of the 15 phalanges, then two on each finger's metacarpal.
PHALANX_SPHERES = 30
TIPS = np.arange(5, PHALANX_SPHERES, 6)
ALONG_BONE, OFF_BONE = np.array([(0.45, 0.95), (0.45, 0.95), (0.35, 0.82)]), 0.48  # in radii, towards the pad
# Metres in a hand of scale 1, measured on the mesh.
PALM_LENGTH, _FINGER = 0.1, np.array([10.3, 9.4, 8.8, 7.9, 7.5, 6.3])
RADII = np.r_[16, 13.5, 10.5, 9.5, 8.8, 7.2, np.outer((1, 1.01, 0.95, 0.83), _FINGER).ravel(), [14, 13] * 4] / 1000


@dataclass(frozen=True, eq=False)
class HandPose:
    frame: Array  # (4, 4), from the hand's frame to the world's or an object's
    angles: Array  # (5, 4), from the thumb to the little finger

    def moved(self, pose: Array) -> "HandPose":
        return HandPose(pose @ self.frame, self.angles)


@dataclass(frozen=True, eq=False)
class HandRig:
    """One person's hand at rest, in its own frame."""

    joints: Array  # (21, 3) in MediaPipe's order
    axes: Array  # (5, 4, 3) of the angles
    splay: Array  # (5,) added to each spread, so that zero has the fingers side by side
    spheres: Array  # (SPHERES, 7): centre, the direction of the pad, radius
    scale: float

    @classmethod
    def of(cls, joints: Array, pads: Array) -> Self:
        digits, scale = joints[1:].reshape(5, 4, 3), float(np.linalg.norm(joints[9]) / PALM_LENGTH)
        bones = unit(np.diff(digits, axis=1))
        hinges = unit(np.cross(bones[:, 1], pads))
        axes = np.stack(
            [np.tile((0, 0, -1.0), (5, 1)), unit(np.c_[np.ones(5), np.zeros(5), 0.06 * SPLAY]), hinges, hinges], 1
        )
        axes[0, :2] = unit(np.cross((0, 1, 0), bones[0, 0])), (0, -1, 0)
        splay = np.r_[0, 0.03 * SPLAY[1:] - np.arcsin(bones[1:, 0, 0])]
        centres = (digits[:, :3, None] + ALONG_BONE[..., None] * np.diff(digits, axis=1)[:, :, None]).reshape(-1, 3)
        palm = (digits[1:, :1] * np.array([0.45, 0.92])[:, None]).reshape(-1, 3) * (1.1, 1, 1)
        facing = np.r_[unit(np.cross(hinges[:, None], bones)).reshape(-1, 3).repeat(2, 0), np.tile((0, 0, 1), (8, 1))]
        spheres = np.c_[np.r_[centres, palm] + facing * OFF_BONE * RADII[:, None] * scale, facing, RADII * scale]
        return cls(joints, axes, splay, spheres, scale)

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.joints, self.axes, self.splay, self.spheres

    def spheres_at(self, pose: HandPose) -> Array:
        return posed_spheres(self.arrays, pose.frame, pose.angles)


@subroutine(fastmath=True)
def turn_about(matrix: Array, axis: Array, angle: float, pivot: Array) -> None:
    """Multiply an affine matrix, in place and on the right, by a rotation about a line (Rodrigues' formula)."""
    sine, cosine = np.sin(angle), np.cos(angle)
    for row in range(3):
        x, y, z = matrix[row, 0], matrix[row, 1], matrix[row, 2]
        along = (x * axis[0] + y * axis[1] + z * axis[2]) * (1 - cosine)
        u = x * cosine + (y * axis[2] - z * axis[1]) * sine + axis[0] * along
        v = y * cosine + (z * axis[0] - x * axis[2]) * sine + axis[1] * along
        w = z * cosine + (x * axis[1] - y * axis[0]) * sine + axis[2] * along
        matrix[row, 0], matrix[row, 1], matrix[row, 2] = u, v, w
        matrix[row, 3] += (x - u) * pivot[0] + (y - v) * pivot[1] + (z - w) * pivot[2]


@kernel(fastmath=True)
def phalanx_transforms(rig: tuple, frame: Array, angles: Array) -> Array:
    """Forward kinematics: (15, 4, 4), from the hand at rest to each posed phalanx."""
    joints, axes, splay, _ = rig
    out = np.empty((15, 4, 4))
    for digit in range(5):
        for k in range(3):
            bone, source = 3 * digit + k, out[3 * digit + k - 1] if k else frame
            for i in range(16):
                out[bone, i // 4, i % 4] = source[i // 4, i % 4]
            turn_about(out[bone], axes[digit, k + 1], angles[digit, k + 1], joints[1 + 4 * digit + k])
            if k == 0:
                turn_about(out[bone], axes[digit, 0], angles[digit, 0] + splay[digit], joints[1 + 4 * digit])
    return out


@kernel(fastmath=True)
def posed_spheres(rig: tuple, frame: Array, angles: Array) -> Array:
    rest, bones = rig[3], phalanx_transforms(rig, frame, angles)
    out = rest.copy()
    for s in range(SPHERES):
        matrix = bones[s // 2] if s < PHALANX_SPHERES else frame
        for i in range(3):
            out[s, i] = matrix[i, 0] * rest[s, 0] + matrix[i, 1] * rest[s, 1] + matrix[i, 2] * rest[s, 2] + matrix[i, 3]
            out[s, 3 + i] = matrix[i, 0] * rest[s, 3] + matrix[i, 1] * rest[s, 4] + matrix[i, 2] * rest[s, 5]
    return out


def curled(curls: Array, spread: float, thumb: Array, knuckles: float = 0.8) -> Array:
    """Angles from the four fingers' curls (0 relaxed, 1 a fist); `knuckles` is the flexion of a fist's base joints."""
    fingers = np.c_[spread * SPLAY[1:], np.outer(curls, (knuckles, 1.5, 0.95))]
    return np.r_[np.reshape(thumb, (1, 4)), fingers].clip(LOWER, UPPER)
