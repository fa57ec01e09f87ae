"""A made-up hand that keeps its fingers on a product while the product turns in them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array
from mvhoi.data.labels import ink
from mvhoi.data.products import Model
from mvhoi.data.raycast import ARM, BALL, FINGER, limb, part, reach

LIGHT_SKIN, DARK_SKIN = np.array([0.95, 0.76, 0.66]), np.array([0.42, 0.27, 0.2])
FAR = 5.0


@dataclass(frozen=True, eq=False)
class Hand:
    side: int  # -1 if the arm comes from the viewer's left, else 1
    wraps: bool  # fingers curl round from the side; otherwise they rise from below
    cover: float  # 0 to 1, how far the fingers reach over the front
    thickness: float  # a finger's radius
    skin: Array
    sleeve: Array
    quirks: Array  # (5,) each finger's own offset

    @classmethod
    def random(cls, rng: Generator) -> Self:
        skin = LIGHT_SKIN + (DARK_SKIN - LIGHT_SKIN) * rng.random() + rng.normal(0, 0.012, 3)
        side, wraps = int(rng.choice([-1, 1])), bool(rng.random() < 0.6)
        return cls(side, wraps, rng.uniform(0.2, 1), rng.uniform(0.1, 0.14), skin, ink(rng), rng.normal(0, 1, 5))

    @property
    def held_at(self) -> float:
        """The level of its grip, from -1 at a product's base to 1 at its top."""
        return -3.15 * self.thickness if self.wraps else -1

    def _on_surface(self, model: Model, spin: float, angles: Array, heights: Array) -> Array:
        """Joints that rest on the product, at angles round it from the viewer towards the arm's side."""
        angles = self.side * angles + 0.2 * np.sin(spin)  # The fingers give a little as it turns.
        radii = []
        for angle, height in zip(angles - spin, heights, strict=True):
            way = np.array([np.sin(angle), 0, np.cos(angle)])
            radii.append(max(FAR - reach(model.parts, FAR * way + (0, height, 0), -way), 0.8 * model.extent[::2].min()))
        out = np.array(radii) + 1.1 * self.thickness
        return np.c_[out * np.sin(angles), heights, out * np.cos(angles)]

    def holding(self, model: Model, spin: float) -> Array:
        """The hand's parts round an upright product that has turned `spin` radians about its own axis."""
        t, along, width = self.thickness, np.linspace(0, 1, 6), model.extent[0]
        if self.wraps:
            palm, half = np.array([self.side * (model.extent[::2].max() + 0.3), -0.5, -0.35]), (0.24, 0.52, 0.42)
            tips = 1.15 - 1.35 * self.cover + 0.1 * self.quirks[:4] + (0.15, 0, 0.05, 0.3)
            paths = [(1.65 + (tip - 1.65) * along, -0.1 - 2.1 * t * i + 0.12 * along) for i, tip in enumerate(tips)]
            paths.append((2.4 + 2.2 * along, -0.45 + 0.5 * along))
        else:
            palm, half = np.array([self.side * 0.25, -1.33, -0.05]), (max(0.5, 0.8 * width), 0.3, 0.45)
            tips = -0.7 + 0.8 * self.cover + 0.08 * self.quirks
            angles = (0.35, 1.1, 1.9, 2.9, -1.45) + 0.1 * self.quirks
            paths = [
                (angle - 0.25 * along, -1.05 + (tip + 1.05) * along) for angle, tip in zip(angles, tips, strict=True)
            ]
        parts = [part(BALL, palm, half, self.skin, role=ARM)]
        for (angles, heights), quirk in zip(paths, self.quirks, strict=True):
            joints = self._on_surface(model, spin, angles, heights)
            knuckle = palm + (joints[0] - palm) * 0.35
            radii = t * np.linspace(1.2, 0.85, len(joints) + 1)
            parts.append(limb(np.vstack([knuckle, joints]), radii, self.skin * (1 + 0.02 * quirk), FINGER, 0.04))
        arm = palm + np.outer([0.1, 1.1, 1.3, 6], (self.side * 0.4, -0.9, -0.25))
        parts.append(limb(arm[:3], np.array([0.3, 0.29, 0.32]), self.skin, ARM))
        parts.append(limb(arm[2:], np.array([0.38, 0.55]), self.sleeve, ARM))
        return np.concatenate(parts)
