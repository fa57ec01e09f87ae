"""The skinned body: its shapes, its posture, and arms that reach given hands by inverse kinematics."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.random import Generator

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array, Label
from mvhoi.data.studio.mesh import Item, Mesh, basis, cross, rigid, rotation, transform
from mvhoi.vision.hand import RIGHT, HandPose, HandRig, phalanx_transforms
from mvhoi.vision.rotations import unit

WRIST_AT_EASE, WRIST_RANGE = np.array([-0.25, 0.1]), np.array([0.8, 0.5])  # radians of flexion and ulnar deviation


@cache
def template() -> dict[str, Array]:
    """The arrays that `tools/bake_body.py` wrote, with the mean shape's `vertices` and `joints`."""
    with np.load(Path(__file__).with_name("body.npz")) as file:
        arrays = dict(file)
    for name, kind in (("directions", np.float32), ("palm", np.float32), ("faces", np.int32)):
        arrays[name] = arrays[name].astype(kind)
    arrays["vertices"], arrays["joints"] = np.split(arrays["mean"].reshape(-1, 3), [len(arrays["bones"])])
    return arrays


@cache
def bone(name: str, side: int | None = None) -> int:
    return template()["names"].tolist().index(name if side is None else f"{name}.{'LR'[side]}")


@cache
def below(ancestor: int) -> Array:
    """(bones,) bool: a bone and all that hang from it."""
    parents = template()["parents"]
    found = np.arange(len(parents)) == ancestor
    for child in range(ancestor + 1, len(parents)):
        found[child] = found[parents[child]]
    return found


@cache
def _smile() -> Array:
    """(V, 3) metres: the corners of the mouth drawn up and out."""
    base = template()
    x, y, z = (base["vertices"] - base["joints"][bone("eye", 0)] * (0, 1, 1)).T
    pull = np.exp(-np.square((np.abs(x) - 0.028) / 0.015) - np.square((y + 0.066) / 0.02)) * (z > -0.03)
    return (pull[:, None] * np.c_[0.003 * np.sign(x), np.tile((0.0055, -0.002), (len(x), 1))]).astype(np.float32)


def outwards(side: int) -> int:
    """The sign of x on that side of the body."""
    return -1 if side == RIGHT else 1


def pivoted(turn: Array, before: Array, after: Array) -> Array:
    """The rigid motion with this rotation that takes the point `before` to `after`."""
    return rigid(turn, after - turn @ before)


@dataclass(frozen=True, eq=False)
class Body:
    """One person at rest: facing +z, with the origin between the shoulders."""

    vertices: Array
    joints: Array  # the head of each bone, then the fingertips
    female: bool

    @classmethod
    def random(cls, rng: Generator) -> Self:
        base = template()
        person = rng.integers(len(base["people"]))
        points = (base["mean"] + base["people"][person] @ base["directions"]).reshape(-1, 3)
        count = len(base["vertices"])
        points[:count] += _smile() * np.float32(rng.uniform(0.2, 1.3))
        return cls(points[:count], points[count:].astype(float), bool(base["sex"][person] > 0.5))

    @cached_property
    def hand_frames(self) -> Array:
        frames = []
        for side, joints in enumerate(self.joints[template()["hands"]]):
            y = unit(joints[9] - joints[0])
            x = unit(cross(cross(y, joints[5] - joints[17]), y))
            frames.append(rigid(np.array([x, y, -outwards(side) * cross(x, y)]).T, joints[0]))
        return np.array(frames)

    @cached_property
    def rig(self) -> HandRig:
        base, local = template(), np.linalg.inv(self.hand_frames[RIGHT])
        return HandRig.of(transform(local, self.joints[base["hands"][RIGHT]]), base["pads"][RIGHT] @ local[:3, :3].T)

    def arm(self, side: int) -> Array:
        """The shoulder, elbow and wrist at rest."""
        return self.joints[[bone(name, side) for name in ("upperarm01", "lowerarm01", "wrist")]]

    def torso(self, lean: Array, nod: Array) -> Array:
        """(bones, 4, 4), from rest to a posture given by rotation vectors for the back and the head."""
        bones = np.tile(np.eye(4), (len(template()["parents"]), 1, 1))
        turns = [
            (bone("spine04"), lean / 2),
            (bone("spine02"), lean / 2),
            (bone("neck01"), nod / 2),
            (bone("head"), nod / 2),
        ]
        for side in range(2):
            turns.append((bone("upperleg01", side), np.array([0, 0, -0.07 * outwards(side)])))
        for index, rotvec in turns:
            bones[below(index)] = bones[index] @ pivoted(rotation(rotvec), self.joints[index], self.joints[index])
        return bones

    def shoulder(self, torso: Array, side: int) -> Array:
        return transform(torso[bone("upperarm01", side)], self.arm(side)[0])

    def elbow(self, shoulder: Array, end: Array, side: int, flare: float, extra: float = 0.0) -> Array:
        """Two-link inverse kinematics. `flare` swings the elbow out; `extra` lengthens the forearm, in metres."""
        upper, lower = np.linalg.norm(np.diff(self.arm(side), axis=0), axis=1) + np.array([0, extra])
        distance, axis = np.linalg.norm(end - shoulder), unit(end - shoulder)
        along = min(
            (upper**2 - lower**2 + distance**2) / (2 * distance),
            distance * upper / (upper + lower) if distance > upper + lower else upper,
        )
        pole = np.array([outwards(side) * np.sin(flare), -np.cos(flare), -0.25])
        return shoulder + along * axis + np.sqrt(max(upper**2 - along**2, 1e-4)) * unit(pole - (pole @ axis) * axis)

    def natural_hand(
        self, shoulder: Array, grip: Array, side: int, flare: float, pronation: float, bend: Array
    ) -> Array:
        """(3, 3): the axes of a hand at `grip` with the forearm turned by `pronation` and the wrist bent by `bend`."""
        elbow = self.elbow(shoulder, grip, side, flare, 0.1)
        axes = basis(grip - elbow, outwards(side) * cross(elbow - shoulder, grip - elbow)) * (-outwards(side), 1, 1)
        return axes @ rotation((0, -pronation, 0)) @ rotation((bend[0], 0, bend[1]))

    def wrist_strain(self, shoulder: Array, frame: Array, side: int, flare: float) -> float:
        """The squared bend of the wrist of a hand at `frame`: 1 at the limit of comfort."""
        x, y, z = (frame[:3, 3] - self.elbow(shoulder, frame[:3, 3], side, flare)) @ frame[:3, :3]
        return float(np.square((np.arctan2((-z, x), y) - WRIST_AT_EASE) / WRIST_RANGE).sum())

    def posed(self, torso: Array, hands: list[HandPose], flares: Array) -> Array:
        """The torso's bones, with arms that reach the left and the right hand."""
        bones = torso.copy()
        for side, hand in enumerate(hands):
            rest, shoulder, wrist = self.arm(side), self.shoulder(torso, side), hand.frame[:3, 3]
            elbow = self.elbow(shoulder, wrist, side, flares[side])
            limbs, rest_limbs = (elbow - shoulder, wrist - elbow), np.diff(rest, axis=0)
            hinge, rest_hinge = cross(*limbs), cross(*rest_limbs)
            upper, lower = (
                basis(now, hinge) @ basis(then, rest_hinge).T for now, then in zip(limbs, rest_limbs, strict=True)
            )
            local = np.linalg.inv(self.hand_frames[side])
            palm, axis = hand.frame @ local, unit(limbs[1])
            # The swing-twist decomposition: the forearm takes up the twist along its length.
            relative = palm[:3, :3] @ lower.T
            twist = 2 * np.arctan2(axis @ (relative - relative.T)[[2, 0, 1], [1, 2, 0]], 1 + np.trace(relative))
            bones[below(bone("upperarm01", side))] = pivoted(upper, rest[0], shoulder)
            bones[bone("lowerarm01", side)] = pivoted(rotation(0.25 * twist * axis) @ lower, rest[1], elbow)
            bones[bone("lowerarm02", side)] = pivoted(rotation(0.75 * twist * axis) @ lower, rest[2], wrist)
            bones[below(bone("wrist", side))] = palm
            phalanges = template()["hands"][side, 1:].reshape(5, 4)[:, :3].ravel()
            bones[phalanges] = phalanx_transforms(self.rig.arrays, hand.frame, hand.angles) @ local
        return bones

    def hand_joints(self, bones: Array) -> Array:
        """(2, 21, 3): the left and the right hand's joints in the world."""
        joints = template()["hands"]
        owners = np.where(joints < len(bones), joints, np.roll(joints, 1, 1))
        return (bones[owners][..., :3, :3] @ self.joints[joints][..., None])[..., 0] + bones[owners][..., :3, 3]


@kernel(fastmath=True)
def _blend(vertices: Array, normals: Array, indices: Array, weights: Array, bones: Array) -> tuple[Array, Array]:
    points, directions = np.zeros_like(vertices), np.zeros_like(normals)
    for v in range(len(vertices)):
        for k in range(indices.shape[1]):
            b, weight = indices[v, k], weights[v, k]
            for i in range(3 if weight > 0 else 0):
                x, y, z = bones[b, i, 0], bones[b, i, 1], bones[b, i, 2]
                points[v, i] += weight * (x * vertices[v, 0] + y * vertices[v, 1] + z * vertices[v, 2] + bones[b, i, 3])
                directions[v, i] += weight * (x * normals[v, 0] + y * normals[v, 1] + z * normals[v, 2])
    return points, directions


@dataclass(frozen=True, eq=False)
class Skinned:
    """Skin, a garment or an accessory, moved by linear blend skinning."""

    mesh: Mesh  # at rest
    bones: Array  # (V, influences) uint8
    weights: Array  # (V, influences) float32
    label: Label
    instance: int

    @classmethod
    def fixed(cls, mesh: Mesh, to: int, label: Label, instance: int) -> Self:
        shape = len(mesh.vertices), 1
        return cls(mesh, np.full(shape, to, np.uint8), np.ones(shape, np.float32), label, instance)

    def posed(self, bones: Array) -> Item:
        rest = self.mesh
        vertices, normals = _blend(rest.vertices, rest.normals, self.bones, self.weights, bones)
        return Item(Mesh(vertices, normals, rest.faces, rest.uv, rest.material), np.eye(4), self.label, self.instance)
