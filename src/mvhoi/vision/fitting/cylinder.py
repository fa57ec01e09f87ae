"""A generalised cylinder with superelliptic cross-sections: a box, a can, a bottle or anything between.

Lengths are in the object's units, in which its longest side is about 2.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from mvhoi.core.types import Array

LEVELS = np.array([-1, -0.88, -0.55, -0.2, 0.15, 0.45, 0.7, 0.88, 1])  # Closer at the ends, where rims and necks are.
BOX_DEPTH = 0.4  # The usual depth of a box, over its width.
RINGS, AROUND = len(LEVELS), 48

# The layout of `GeneralisedCylinder.parameters`.
WIDTHS, DEPTHS = slice(0, RINGS), slice(RINGS, 2 * RINGS)
HEIGHT, ROUNDNESS = 2 * RINGS, 2 * RINGS + 1
ORIGIN, ROTVEC = slice(2 * RINGS + 2, 2 * RINGS + 5), slice(2 * RINGS + 5, 2 * RINGS + 8)
COUNT = 2 * RINGS + 8
# The gauge: size, origin and axes trade off against the poses, so a first fit holds them fixed.
DEFINED = np.r_[HEIGHT, np.arange(ORIGIN.start, COUNT)]

MIN_ROUNDNESS = 0.05  # The superellipse's exponent is 2 / roundness, so 0 is singular.
MIN_HALF_SIZE = 0.01  # Object units, of any ring and of the height.
MIN_THICKNESS = 0.06  # Of an initial cross-section, over the widest silhouette's width.
BODY_RINGS = 3  # The body's width is the one that this many rings reach.
MAX_BULGE = 1.2  # A ring over the body's width. Silhouettes cannot tell one wide ring from a wide body.
MIN_WAIST = 0.8  # A ring over the profile's convex hull. Convex silhouettes miss a waist, which outliers could shut.

JACOBIAN_STEP, NORMAL_STEP = 1e-5, 1e-4  # Of finite differences.
_STEP_DIRECTIONS = np.add.reduceat(np.eye(COUNT), [WIDTHS.start, DEPTHS.start, *range(HEIGHT, COUNT)])
_CIRCLE = np.stack([f(np.arange(AROUND) * 2 * np.pi / AROUND) for f in (np.sin, np.cos)], 1).round(12)


def stack_faces(rings: int, around: int) -> Array:
    """The triangles of a closed stack of rings of vertices."""
    ring, step = np.meshgrid(np.arange(rings - 1), np.arange(around), indexing="ij")
    here, beside = ring * around + step, ring * around + (step + 1) % around
    fan, top = np.arange(1, around - 1), (rings - 1) * around
    walls = [(here, beside, beside + around), (here, beside + around, here + around)]
    caps = [(0 * fan, fan + 1, fan), (0 * fan + top, top + fan, top + fan + 1)]
    return np.concatenate([np.stack(corners, -1).reshape(-1, 3) for corners in walls + caps]).astype(np.int32)


FACES = stack_faces(RINGS, AROUND)


def _convex_profile(rings: Array) -> Array:
    """The convex hull of a profile, at each ring."""
    first, last = np.triu_indices(RINGS, 1)
    share = (LEVELS[:, None] - LEVELS[first]) / (LEVELS[last] - LEVELS[first])
    return ((rings[first] + share * (rings[last] - rings[first])) * ((share >= 0) & (share <= 1))).max(1)


def section_norm(x: Array, z: Array, roundness: float) -> Array:
    """The p-norm that is 1 on the unit superellipse: a circle at roundness 1, a square as it nears 0."""
    larger, smaller = np.maximum(np.abs(x), np.abs(z)) + 1e-9, np.minimum(np.abs(x), np.abs(z))
    return larger * (1 + (smaller / larger) ** (2 / roundness)) ** (roundness / 2)


def usual_depth(roundness: float) -> float:
    """A product's depth over its width, from that of a box to 1 for a round section."""
    return BOX_DEPTH + (1 - BOX_DEPTH) * roundness


def cross_section(widths: Array, yaws: Array, roundness: float, usual: float, weight: float) -> tuple[Array, float]:
    """A superellipse's half width and half depth, by least squares on silhouettes' half widths, and the mean error.

    A prior of this `weight`, that the depth is `usual` times the width, decides where the yaws hardly differ.
    """
    power = 2 / (2 - roundness)
    design = np.abs(np.c_[np.cos(yaws), np.sin(yaws)]) ** power
    sides = np.linalg.lstsq(np.vstack([design, (-weight * usual**power, weight)]), np.r_[widths**power, 0])[0]
    sides = np.maximum(sides, (MIN_THICKNESS * widths.max()) ** power)
    return sides ** (1 / power), float(np.abs((design @ sides) ** (1 / power) - widths).mean())


@dataclass(frozen=True, eq=False)
class GeneralisedCylinder:
    """Each ring's half width and half depth, the half height, the roundness, and the solid's place in the object."""

    parameters: Array  # (COUNT,)

    @classmethod
    def plain(cls, width: float, height: float, depth: float, roundness: float) -> Self:
        return cls(np.r_[np.full(RINGS, width), np.full(RINGS, depth), height, roundness, np.zeros(6)])

    def changed(self, step: Array) -> "GeneralisedCylinder":
        """After a step of the solver, projected back onto the shapes that are allowed."""
        parameters = self.parameters + step
        parameters[:ROUNDNESS] = np.maximum(parameters[:ROUNDNESS], MIN_HALF_SIZE)
        for rings in (parameters[WIDTHS], parameters[DEPTHS]):
            np.minimum(rings, MAX_BULGE * np.sort(rings)[-BODY_RINGS], out=rings)
            np.maximum(rings, MIN_WAIST * _convex_profile(rings), out=rings)
        parameters[ROUNDNESS] = np.clip(parameters[ROUNDNESS], MIN_ROUNDNESS, 1)
        return GeneralisedCylinder(parameters)

    def jacobians(self, measure: Callable[["GeneralisedCylinder"], Array], points: Array) -> Array:
        """(M, D, COUNT): the Jacobian of a measure (M, D) taken at points (M, 3), by forward differences."""
        now = measure(self)
        stepped = (GeneralisedCylinder(self.parameters + JACOBIAN_STEP * direction) for direction in _STEP_DIRECTIONS)
        partials = [(measure(cylinder) - now) / JACOBIAN_STEP for cylinder in stepped]
        # A point depends only on the rings beside it, so one difference serves all widths, and one all depths.
        levels = (points - self.origin) @ self.rotation[:, 1] / self.parameters[HEIGHT]
        shares = np.stack([np.interp(levels, LEVELS, ring) for ring in np.eye(RINGS)], -1)[:, None]
        return np.concatenate([*(each[..., None] * shares for each in partials[:2]), np.stack(partials[2:], -1)], -1)

    def centred(self) -> "GeneralisedCylinder":
        """The same solid, upright at the origin."""
        return GeneralisedCylinder(np.r_[self.parameters[: ORIGIN.start], np.zeros(6)])

    def inscribed(self) -> "GeneralisedCylinder":
        """The solid whose every ring is as wide and as deep as the lesser of the two is here."""
        radii = np.minimum(self.parameters[WIDTHS], self.parameters[DEPTHS])
        return GeneralisedCylinder(np.r_[radii, radii, self.parameters[HEIGHT:]])

    def profile(self, levels: Array) -> tuple[Array, Array]:
        """The half widths and half depths at heights from -1 (the base) to 1 (the top)."""
        return np.interp(levels, LEVELS, self.parameters[WIDTHS]), np.interp(levels, LEVELS, self.parameters[DEPTHS])

    @property
    def roundness(self) -> float:
        return float(self.parameters[ROUNDNESS])

    @property
    def extent(self) -> Array:
        """Half the width, height and depth of its body."""
        width, depth = (np.sort(self.parameters[which])[-BODY_RINGS] for which in (WIDTHS, DEPTHS))
        return np.array([width, self.parameters[HEIGHT], depth])

    @property
    def origin(self) -> Array:
        return self.parameters[ORIGIN]

    @cached_property
    def rotation(self) -> Array:
        return cv2.Rodrigues(self.parameters[ROTVEC])[0]

    @cached_property
    def vertices(self) -> Array:
        """(RINGS * AROUND, 3), to go with FACES."""
        x, z = (np.sign(_CIRCLE) * np.abs(_CIRCLE) ** self.roundness).T
        y = np.outer(LEVELS * self.parameters[HEIGHT], np.ones(AROUND))
        upright = np.stack([np.outer(self.parameters[WIDTHS], x), y, np.outer(self.parameters[DEPTHS], z)], -1)
        return upright.reshape(-1, 3) @ self.rotation.T + self.origin

    def distance(self, points: Array) -> Array:
        """The signed distance of points (M, 3) from the surface, to first order; negative inside."""
        x, y, z = ((points - self.origin) @ self.rotation).T
        height, power = self.parameters[HEIGHT], 2 / self.roundness - 1
        width, depth = self.profile(y / height)
        norm = section_norm(x / width, z / depth, self.roundness)
        gradient = np.hypot((np.abs(x) / width / norm) ** power / width, (np.abs(z) / depth / norm) ** power / depth)
        return np.maximum((norm - 1) / np.maximum(gradient, 1e-6), np.abs(y) - height)

    def normal(self, points: Array) -> Array:
        """The gradient of `distance`."""
        differences = [self.distance(points + step) - self.distance(points - step) for step in NORMAL_STEP * np.eye(3)]
        return np.stack(differences, 1) / (2 * NORMAL_STEP)
