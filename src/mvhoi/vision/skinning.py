"""The average adult's hand: its skeleton, and its mesh under linear blend skinning. `tools/bake_hand.py` made it.

A frame here may also scale, which takes the hand from metres to an object's units.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import SPHERES, Array
from mvhoi.vision.hand import PHALANX_SPHERES, HandRig, phalanx_transforms

PALM, KNUCKLE = 15, 9  # The bone after the phalanges, and the joint that a hand turns about.
JOINT_BONES = np.r_[PALM, (3 * np.arange(5)[:, None] + np.array([0, 1, 2, 2])).ravel()]
SPHERE_BONES = np.r_[np.arange(PHALANX_SPHERES) // 2, np.full(SPHERES - PHALANX_SPHERES, PALM)]
PARENTS = np.where(np.arange(21) % 4 == 1, 0, np.arange(21) - 1).clip(0)  # Of each joint.


@kernel(
    "Tuple((f8[:,::1], f8[:,:,::1], f8[::1], f8[:,::1])), f8[:,:,::1], f8[:,:,::1], f8[:,::1], i8[::1]", fastmath=True
)
def _carried(rig: tuple, frames: Array, angles: Array, points: Array, owners: Array) -> Array:
    out = np.empty((len(frames), len(points), 3))
    for n in range(len(frames)):
        bones = phalanx_transforms(rig, frames[n], angles[n])
        for p in range(len(points)):
            matrix, (x, y, z) = frames[n] if owners[p] == PALM else bones[owners[p]], points[p]
            for i in range(3):
                out[n, p, i] = matrix[i, 0] * x + matrix[i, 1] * y + matrix[i, 2] * z + matrix[i, 3]
    return out


@dataclass(frozen=True, eq=False)
class HandModel:
    rig: HandRig
    vertices: Array  # (V, 3) metres, with some of the forearm
    faces: Array  # of a right hand
    weights: Array  # (V, 16), of the phalanges and the palm

    @property
    def radii(self) -> Array:
        """(SPHERES,) metres."""
        return self.rig.spheres[:, 6]

    def skeleton(self, frames: Array, angles: Array) -> tuple[Array, Array]:
        """The joints (..., 21, 3) and the spheres' centres (..., SPHERES, 3), for frames (..., 4, 4)."""
        flat = (np.ascontiguousarray(one, float).reshape(-1, *one.shape[-2:]) for one in (frames, angles))
        rest, owners = np.vstack([self.rig.joints, self.rig.spheres[:, :3]]), np.r_[JOINT_BONES, SPHERE_BONES]
        points = _carried(self.rig.arrays, *flat, rest, owners).reshape(*frames.shape[:-2], -1, 3)
        return points[..., :21, :], points[..., 21:, :]

    def mesh(self, frame: Array, angles: Array) -> tuple[Array, Array]:
        """The vertices and the faces of one hand."""
        frame, angles = (np.ascontiguousarray(one, float) for one in (frame, angles))
        bones = np.concatenate([phalanx_transforms(self.rig.arrays, frame, angles), frame[None]])[:, :3]
        blended = (self.weights @ bones.reshape(-1, 12)).reshape(-1, 3, 4)
        vertices = np.einsum("vij,vj->vi", blended[..., :3], self.vertices) + blended[..., 3]
        return vertices, self.faces if np.linalg.det(frame) > 0 else np.ascontiguousarray(self.faces[:, ::-1])


@cache
def hand_model() -> HandModel:
    with np.load(Path(__file__).with_name("hand.npz")) as file:
        weights, rig = file["weights"].astype(float), HandRig.of(file["joints"], file["pads"])
        weights = np.c_[weights, 1 - weights.sum(1)]
        return HandModel(rig, file["vertices"].astype(float), file["faces"].astype(np.int32), weights)


def size_of(frames: Array) -> Array:
    """The units to a metre, of frames (..., 4, 4)."""
    return np.linalg.norm(frames[..., :3, 0], axis=-1)


def nudged(frames: Array, rotvecs: Array, shifts: Array, growth: Array | float = 0.0) -> Array:
    """Frames turned and grown (in log) about the middle knuckle, and shifted by some of the hand's own metres."""
    # Cayley's rotation is far cheaper than the exact one, and as good for fitting.
    x, y, z = np.moveaxis(rotvecs / 2, -1, 0)
    cross = np.stack([0 * x, -z, y, z, 0 * x, -x, -y, x, 0 * x], -1).reshape(*x.shape, 3, 3)
    turn = np.eye(3) + 2 * (cross + cross @ cross) / (1 + x * x + y * y + z * z)[..., None, None]
    pivot, axes = hand_model().rig.joints[KNUCKLE], turn @ frames[..., :3, :3] * np.exp(growth)[..., None, None]
    out = np.zeros((*axes.shape[:-2], 4, 4))
    out[..., :3, :3], out[..., 3, 3] = axes, 1
    out[..., :3, 3] = frames[..., :3, 3] + (frames[..., :3, :3] - axes) @ pivot + shifts * size_of(frames)[..., None]
    return out
