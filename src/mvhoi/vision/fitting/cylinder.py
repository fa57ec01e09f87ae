"""A simple solid that can be a box, a can, a bottle or anything between: a stack of rounded rectangles."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from mvhoi.core.types import Array

LEVELS = np.array([-1, -0.88, -0.55, -0.2, 0.15, 0.45, 0.7, 0.88, 1])  # Closer at the ends, where rims and necks are.
RINGS, AROUND = len(LEVELS), 48
SHARPEST = 0.05
# Where each number sits in `Loft.parameters`.
WIDTHS, DEPTHS = slice(0, RINGS), slice(RINGS, 2 * RINGS)
HEIGHT, ROUNDNESS = 2 * RINGS, 2 * RINGS + 1
ORIGIN, TURN = slice(2 * RINGS + 2, 2 * RINGS + 5), slice(2 * RINGS + 5, 2 * RINGS + 8)
COUNT = 2 * RINGS + 8
DEFINED = np.r_[HEIGHT, np.arange(ORIGIN.start, COUNT)]  # Size, origin and axes are a first loft's to define.
NUDGE = 1e-5
_NUDGES = np.add.reduceat(np.eye(COUNT), [WIDTHS.start, DEPTHS.start, *range(HEIGHT, COUNT)])
_CIRCLE = np.stack([f(np.arange(AROUND) * 2 * np.pi / AROUND) for f in (np.sin, np.cos)], 1).round(12)


def _faces() -> Array:
    ring, step = np.meshgrid(np.arange(RINGS - 1), np.arange(AROUND), indexing="ij")
    here, beside = ring * AROUND + step, ring * AROUND + (step + 1) % AROUND
    fan, top = np.arange(1, AROUND - 1), (RINGS - 1) * AROUND
    walls = [(here, beside, beside + AROUND), (here, beside + AROUND, here + AROUND)]
    caps = [(0 * fan, fan + 1, fan), (0 * fan + top, top + fan, top + fan + 1)]
    return np.concatenate([np.stack(corners, -1).reshape(-1, 3) for corners in walls + caps]).astype(np.int32)


FACES = _faces()


def _taut(rings: Array) -> Array:
    """The sizes that rings would have under a string pulled tight from the lowest to the highest."""
    first, last = np.triu_indices(RINGS, 1)
    share = (LEVELS[:, None] - LEVELS[first]) / (LEVELS[last] - LEVELS[first])
    return ((rings[first] + share * (rings[last] - rings[first])) * ((share >= 0) & (share <= 1))).max(1)


def section_norm(x: Array, z: Array, roundness: float) -> Array:
    """1 on the outline of the unit cross-section: a circle at roundness 1, a square as it nears 0."""
    larger, smaller = np.maximum(np.abs(x), np.abs(z)) + 1e-9, np.minimum(np.abs(x), np.abs(z))
    return larger * (1 + (smaller / larger) ** (2 / roundness)) ** (roundness / 2)


def cross_section(widths: Array, yaws: Array, roundness: float, usual: float, weight: float) -> tuple[Array, float]:
    """The half width and half depth that best explain the half widths of outlines seen from these yaws, and the misfit.

    Where the yaws hardly differ, the depth is held with some weight to be `usual` times the width.
    """
    power = 2 / (2 - roundness)
    shares = np.abs(np.c_[np.cos(yaws), np.sin(yaws)]) ** power
    sides = np.linalg.lstsq(np.vstack([shares, (-weight * usual**power, weight)]), np.r_[widths**power, 0])[0]
    sides = np.maximum(sides, (0.06 * widths.max()) ** power)
    return sides ** (1 / power), float(np.abs((shares @ sides) ** (1 / power) - widths).mean())


@dataclass(frozen=True, eq=False)
class GeneralisedCylinder:
    """Each ring's half width and half depth, the half height, the roundness, and the solid's place in the object."""

    parameters: Array  # (COUNT,)

    @classmethod
    def plain(cls, width: float, height: float, depth: float, roundness: float) -> Self:
        return cls(np.r_[np.full(RINGS, width), np.full(RINGS, depth), height, roundness, np.zeros(6)])

    def changed(self, step: Array) -> "GeneralisedCylinder":
        parameters = self.parameters + step
        parameters[:ROUNDNESS] = np.maximum(parameters[:ROUNDNESS], 0.01)
        for rings in (parameters[WIDTHS], parameters[DEPTHS]):  # Outlines cannot tell one wide ring from a wide body.
            np.minimum(rings, 1.2 * np.sort(rings)[-3], out=rings)
            # Nor do they see a waist, which stray matches could then pinch shut.
            np.maximum(rings, 0.8 * _taut(rings), out=rings)
        parameters[ROUNDNESS] = np.clip(parameters[ROUNDNESS], SHARPEST, 1)
        return GeneralisedCylinder(parameters)

    def jacobians(self, measure: Callable[["GeneralisedCylinder"], Array], points: Array) -> Array:
        """(M, D, COUNT): how a measure (M, D) taken at points (M, 3) changes with each number."""
        now = measure(self)
        nudges = [(measure(GeneralisedCylinder(self.parameters + NUDGE * way)) - now) / NUDGE for way in _NUDGES]
        # A point feels only the rings beside it, so all widths are nudged at once, and all depths.
        levels = (points - self.origin) @ self.rotation[:, 1] / self.parameters[HEIGHT]
        shares = np.stack([np.interp(levels, LEVELS, ring) for ring in np.eye(RINGS)], -1)[:, None]
        return np.concatenate([*(nudge[..., None] * shares for nudge in nudges[:2]), np.stack(nudges[2:], -1)], -1)

    def centred(self) -> "GeneralisedCylinder":
        """The same solid, upright at the origin."""
        return GeneralisedCylinder(np.r_[self.parameters[: ORIGIN.start], np.zeros(6)])

    @property
    def roundness(self) -> float:
        return float(self.parameters[ROUNDNESS])

    @property
    def extent(self) -> Array:
        """Half the width, height and depth of its broad part."""
        width, depth = (np.sort(self.parameters[which])[-3] for which in (WIDTHS, DEPTHS))
        return np.array([width, self.parameters[HEIGHT], depth])

    @property
    def origin(self) -> Array:
        return self.parameters[ORIGIN]

    @cached_property
    def rotation(self) -> Array:
        return cv2.Rodrigues(self.parameters[TURN])[0]

    @cached_property
    def vertices(self) -> Array:
        """(RINGS * AROUND, 3), to go with FACES."""
        x, z = (np.sign(_CIRCLE) * np.abs(_CIRCLE) ** self.roundness).T
        y = np.outer(LEVELS * self.parameters[HEIGHT], np.ones(AROUND))
        upright = np.stack([np.outer(self.parameters[WIDTHS], x), y, np.outer(self.parameters[DEPTHS], z)], -1)
        return upright.reshape(-1, 3) @ self.rotation.T + self.origin

    def distance(self, points: Array) -> Array:
        """About how far points (M, 3) lie outside the surface; negative inside."""
        x, y, z = ((points - self.origin) @ self.rotation).T
        height, power = self.parameters[HEIGHT], 2 / self.roundness - 1
        width, depth = (np.interp(y / height, LEVELS, self.parameters[which]) for which in (WIDTHS, DEPTHS))
        norm = section_norm(x / width, z / depth, self.roundness)
        steepness = np.hypot((np.abs(x) / width / norm) ** power / width, (np.abs(z) / depth / norm) ** power / depth)
        return np.maximum((norm - 1) / np.maximum(steepness, 1e-6), np.abs(y) - height)

    def normal(self, points: Array) -> Array:
        """The gradient of `distance`."""
        step = 1e-4
        return np.stack(
            [self.distance(points + step * axis) - self.distance(points - step * axis) for axis in np.eye(3)], 1
        ) / (2 * step)
