"""A product's body as a stack of superelliptic sections, each with its own size and centre.

Lengths are in the product's units, in which its longest side is about 2. Its broad side lies along x.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from mvhoi.core.types import Array, Poses
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder, section_norm, stack_faces
from mvhoi.vision.fitting.solver import moved
from mvhoi.vision.rotations import unit

RINGS, AROUND = 33, 32
LEVELS, FACES = np.linspace(-1, 1, RINGS), stack_faces(RINGS, AROUND)
WIDTH, DEPTH, ACROSS, FORWARD = range(4)  # Of a ring: the logs of its half sizes, and its centre's x and z.
# The unknowns, in order: the rings; the roundness; the log of the perspective; six for each photo, as in `moved`.
ROUNDNESS, LENS, FIRST_POSE = 4 * RINGS, 4 * RINGS + 1, 4 * RINGS + 2
LEAST_HALF, MOST_HALF = 0.025, 4
ROUNDNESS_RANGE = 0.05, 1.4  # Beyond 1 a section is pointed at its sides, as a pouch's is.
_DIRECTIONS = np.stack([wave(np.arange(AROUND) * 2 * np.pi / AROUND) for wave in (np.sin, np.cos)], 1)


@dataclass(frozen=True, eq=False)
class Solid:
    rings: Array  # (RINGS, 4)
    roundness: float
    height: float  # half of it

    @cached_property
    def halves(self) -> Array:
        """(RINGS, 2) each section's half width and half depth."""
        return np.exp(self.rings[:, :ACROSS])

    @property
    def extent(self) -> Array:
        """Half the width, height and depth, without a rim or a flange."""
        width, depth = np.percentile(self.halves, 85, axis=0)
        return np.array([width, self.height, depth])

    @cached_property
    def vertices(self) -> Array:
        """(RINGS * AROUND, 3), to go with FACES."""
        section = _DIRECTIONS / section_norm(_DIRECTIONS[:, 0], _DIRECTIONS[:, 1], self.roundness)[:, None]
        flat = self.rings[:, None, ACROSS:] + self.halves[:, None] * section
        return np.dstack([flat[..., 0], np.outer(LEVELS * self.height, np.ones(AROUND)), flat[..., 1]]).reshape(-1, 3)

    def normals(self, faces: Array) -> Array:
        first, second, third = np.moveaxis(self.vertices[FACES[faces]], 1, 0)
        return unit(np.cross(second - first, third - first))

    def variants(self, step: float) -> list["Solid"]:
        """With every ring wider, with every ring deeper, and rounder."""
        wider, deeper = (replace(self, rings=self.rings + step * np.eye(4)[which]) for which in (WIDTH, DEPTH))
        return [wider, deeper, replace(self, roundness=self.roundness + step)]

    def as_cylinder(self) -> GeneralisedCylinder:
        widths, depths = (np.interp(cylinders.LEVELS, LEVELS, each) for each in self.halves.T)
        return GeneralisedCylinder(np.r_[widths, depths, self.height, min(self.roundness, 1), np.zeros(6)])

    def wall_distance(self, x: Array, y: Array, z: Array) -> Array:
        """On the grid with these axes: about how far each point is inside the wall, at its own height."""
        columns = (*self.halves.T, *self.rings[:, ACROSS:].T)
        width, depth, across, forward = (
            np.interp(y / self.height, LEVELS, each).astype(np.float32)[:, None] for each in columns
        )
        u, v = (x[:, None, None].astype(np.float32) - across) / width, (z.astype(np.float32) - forward) / depth
        norm, power = section_norm(u, v, self.roundness), 2 / self.roundness - 1
        slope = np.hypot((np.abs(u) / norm) ** power / width, (np.abs(v) / norm) ** power / depth)
        return (1 - norm) / np.maximum(slope, 1 / np.maximum(width, depth))


@dataclass(frozen=True, eq=False)
class ShapeFit:
    """The solver's state."""

    solid: Solid
    poses: Poses
    depths: Array = field(default_factory=lambda: np.empty(0))

    @property
    def first_depth(self) -> int:
        return FIRST_POSE + 6 * len(self.poses)

    def changed(self, step: Array) -> Self:
        rings = self.solid.rings + step[:ROUNDNESS].reshape(RINGS, 4)
        rings[:, :ACROSS] = rings[:, :ACROSS].clip(np.log(LEAST_HALF), np.log(MOST_HALF))
        roundness = float(np.clip(self.solid.roundness + step[ROUNDNESS], *ROUNDNESS_RANGE))
        return replace(self, solid=Solid(rings, roundness, self.solid.height), poses=moved(self.poses, step[LENS:]))


def pose_columns(photos: Array) -> Array:
    return FIRST_POSE + 6 * photos[:, None] + np.arange(6)
