"""Where the hands touched the old object, which is where they should touch the new one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mvhoi.core.types import GRIP_BANDS, SPHERES, Array, Track
from mvhoi.priors.level import main_grip
from mvhoi.vision.fitting.trajectory import softened
from mvhoi.vision.image import ramp
from mvhoi.vision.skinning import hand_model, size_of

# Metres
TOUCHING = 0.014, 0.006  # The gaps over which a sphere comes to count as in contact.
KEPT_GAP = -0.007, 0.007  # So much of a gap is put down to the fit, and kept: what looked right stays right.
FULL_GRIP = 6  # Contacts. More hold a product no more firmly.


@dataclass(frozen=True, eq=False)
class Contacts:
    """C spheres at each of K moments, in metres and the old object's axes. The middle axis is for trial states."""

    centres: Array  # (K, 1, C, 3)
    reach: Array  # (K, 1, C) how far from a surface each should be, if it touches
    weights: Array  # (K, 1, C) how surely it does
    solid: Array  # (K, 1, C) bool, whether there is a hand there at all

    @classmethod
    def of(cls, track: Track, moments: Array) -> Self:
        if not track.hands.present.any():
            return cls._of_bands(track, moments)
        hands, model = track.hands, hand_model()
        frames, gaps, present = hands.frames[moments], hands.gaps[moments], hands.present[moments, :, None]
        centres = model.skeleton(frames, hands.angles[moments])[1] @ track.poses.rotation[moments, None] * track.metres
        reach = model.radii * size_of(frames)[..., None] * track.metres + gaps.clip(*KEPT_GAP)
        parts = centres, reach, ramp(gaps, *TOUCHING) * present, np.broadcast_to(present, gaps.shape)
        return cls(*(part.reshape(len(moments), 1, 2 * SPHERES, *part.shape[3:]) for part in parts))

    @classmethod
    def _of_bands(cls, track: Track, moments: Array) -> Self:
        """With no fitted hand: points at both edges of the object, as the camera sees it, where its outline met one."""
        sides, levels = np.repeat([-1, 1], GRIP_BANDS), np.tile((np.arange(GRIP_BANDS) + 0.5) * 2 / GRIP_BANDS - 1, 2)
        across = track.poses.rotation[moments, 0] * (1, 0, 1) * track.extent + 1e-9
        across = across / np.linalg.norm(across, axis=1, keepdims=True)
        centres = (sides[:, None] * across[:, None] + np.outer(levels, (0, 1, 0))) * track.extent * track.metres
        weights = FULL_GRIP * np.tile(main_grip(track.grip), 2) * (1 + sides * track.grip_side[moments, None]) / 2
        return cls(centres[:, None], np.zeros_like(weights[:, None]), weights[:, None], weights[:, None] > 0.1)

    def residuals(self, distances: Array, sigma: float) -> list[Array]:
        """Given each sphere's distance (K, B, C) from a product: how far it is from touching, and how far inside."""
        gaps, total = (distances - self.reach) / sigma, self.weights.sum(-1, keepdims=True)
        weights = self.weights * FULL_GRIP / np.maximum(total, FULL_GRIP)
        inside = np.minimum(gaps + KEPT_GAP[1] * (1 - self.weights) / sigma, 0) * self.solid
        return [softened(gaps) * np.sqrt(weights), softened(inside) * 0.4]

    def misses(self, distances: Array) -> Array:
        """(K,) the mean metres by which the touching spheres are off a product's surface."""
        return ((np.abs(distances - self.reach) * self.weights).sum(-1) / np.maximum(self.weights.sum(-1), 1))[:, 0]
