"""Shadows both ways, in the picture's own space: fingers on the product, and the product on the hands and the table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from mvhoi.core.types import Y_UP, Array, Poses, Track
from mvhoi.vision.image import blur, ramp
from mvhoi.vision.masks import convex_mask, faded_square
from mvhoi.vision.rotations import unit

SIDE = 128  # Of the maps.
# Lengths are in metres.
FINGER, PALM = 0.007, 0.02  # How far a finger stands off the product, and the product off the hand behind it.
SOFTNESS = 0.45  # The key light's size: a penumbra's sigma for each unit of distance from what casts it.
CREVICE, OCCLUSION = 0.004, (0.5, 0.45)  # Ambient occlusion's least sigma; and its depth there and at thrice that.
HEIGHTS = 0.003, 0.012, 0.04, np.inf  # The slices of a product, whose shadows on the table are ever softer.
LOWEST_LIGHT = 0.6  # The sine of its elevation. A long shadow would leave the maps.
LIFTED, LIFTED_FOR = (1.2, 0.2), (40, 15)  # Product units, and frames, from its rest, within which the table is known.
BORDER = 14  # Pixels of their rim, over which a shadow fades.


def rim() -> Array:
    return faded_square(SIDE, BORDER)


@dataclass(frozen=True, eq=False)
class Table:
    """What the product rests on, or has just left."""

    normal: Array  # (3,) in the viewer's axes
    gap: float  # in the product's units
    sure: float  # in 0..1

    @classmethod
    def under(cls, track: Track, poses: Poses, index: int) -> Self | None:
        """Once the product is lifted, the table is taken to stay where the picture last had it."""
        resting = np.flatnonzero(track.seen & track.support.any(1))
        if not len(resting):
            return None
        rest = resting[np.abs(resting - index).argmin()]
        normal = track.poses.rotation[rest] @ track.support[rest]
        step = (poses.centre[index] - poses.centre[rest]) * Y_UP / poses.scale[rest]
        sure = float(ramp(float(np.linalg.norm(step)), *LIFTED) * ramp(abs(index - rest), *LIFTED_FOR))
        return cls(normal, max(step @ normal[:2], 0) / max(normal[:2] @ normal[:2], 0.3), sure) if sure else None


@dataclass(frozen=True, eq=False)
class Shadows:
    """In a square round the product. Each map gives the shares of the key light and of the ambient that arrive."""

    vertices: Array  # enough of the product's to outline it
    pose: Poses  # of the product, in the maps' pixels
    metres: float  # in one of its units
    key: Array  # towards the light
    shades_hands: bool = True

    @cached_property
    def _pixels(self) -> float:
        """In a metre."""
        return float(self.pose.scale[0] / self.metres)

    def _blurred(self, mask: Array, metres: float) -> Array:
        return blur(mask, float(np.clip(metres * self._pixels, 0.5, SIDE / 8)))

    def _behind(self, occluder: Array, distance: float) -> Array:
        """(SIDE, SIDE, 2) on a surface that faces the camera from this far behind a mask."""
        away = -self.key[:2] * Y_UP / max(self.key[2], 0.6 * np.linalg.norm(self.key), 1e-6) * distance * self._pixels
        cast = self._blurred(cv2.warpAffine(occluder, np.c_[np.eye(2), away], (SIDE, SIDE)), SOFTNESS * distance)
        near, wide = (self._blurred(occluder, reach * max(CREVICE, distance / 3)) for reach in (1, 3))
        return cv2.merge([1 - cast, (1 - OCCLUSION[0] * near) * (1 - OCCLUSION[1] * wide)])

    def on_product(self, front: Array) -> Array:
        """Given the share of each pixel that is before it."""
        return self._behind(front, FINGER)

    def on_hands(self, silhouette: Array) -> Array:
        """On those that are behind it."""
        return self._behind(silhouette * self.shades_hands, PALM)

    def on_table(self, table: Table) -> Array:
        turned, view, up = self.vertices @ self.pose.rotation[0].T, self.pose.unturned(), table.normal
        heights = turned @ up - (turned @ up).min() + table.gap
        light = unit(self.key)
        light = unit(light + up * max(LOWEST_LIGHT - light @ up, 0) * 1.5)
        direct, ambient, bottom = np.ones((SIDE, SIDE), np.float32), np.ones((SIDE, SIDE), np.float32), -np.inf

        def footprint(points: Array, along: Array) -> Array:
            fallen = turned[points] - np.outer(heights[points] / (along @ up), along)
            return convex_mask(view.project(fallen)[0, :, :2].clip(-SIDE, 2 * SIDE), (SIDE, SIDE))

        for top in HEIGHTS:
            points = (heights * self.metres <= top) & (heights * self.metres >= bottom / 2)
            if points.any():
                height = max(float(heights[points].mean()) * self.metres, HEIGHTS[0])
                direct = np.minimum(direct, 1 - self._blurred(footprint(points, light), SOFTNESS * height / 2))
                ambient *= 1 - 0.8 / (1 + height / HEIGHTS[2]) ** 2 * self._blurred(footprint(points, up), height)
            bottom = top
        return 1 - np.float32(table.sure) * (1 - cv2.merge([direct, ambient]))

    def gain(self, open_to: Array) -> Array:
        """What a map does to a picture's values."""
        share = np.linalg.norm(self.key)
        return 1 - rim() * (1 - np.sqrt(open_to @ np.array([share, 1 - share], np.float32)))
