"""Taking the photos' light out of them, which leaves the albedo. Both shading and highlights go by the normal."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from mvhoi.core.types import Array, Box, Mesh, Poses
from mvhoi.vision.image import blur, push_pull, ramp, resize, times, to_bytes, to_float
from mvhoi.vision.masks import distance_transform, grow
from mvhoi.vision.raster import rasterise

SIDE = 192  # Of the maps.
# Shading, whose log is linear in the normal, from pairs of pixels that are probably of one ink
GAP, STRIDE = 8, 3  # Pixels within a pair, and between pairs.
SAME_INK, DARK = 0.03, (0.1, 0.3)  # A sigma of chromaticity; and the brightnesses over which a pixel comes to count.
ITERATIONS, RESIDUAL_FLOOR, PRIOR = 8, 0.01, 0.05  # Of the L1 fit.
LIGHT_BOUNDS = np.array([[-0.4, -0.1, 0], [0.4, 0.3, 0.6]])
WELL_LIT, GAINS = 70, (0.9, 1.6)  # The percentile of shading at which colours are taken as true; the gain's bounds.
# Highlights, which are a veil of white
STREAK_BINS, STREAK_PERCENTILE = 28, 30  # A streak runs along nearly all that faces one way, and print does not.
SOFT = 0.3, 0.18  # A spot's steepest slope in a pixel over its peak, as it comes to be taken for a highlight.
PLAIN = 0.06, 0.03  # Likewise the spread of hue round it, which a picture on a label has more of.
THICKEST = 0.8  # Of the veil.


@dataclass(frozen=True, eq=False)
class Surface:
    """One photo and the mesh's normals in it, at SIDE."""

    colour: Array
    normals: Array  # in the viewer's axes, and carried on beyond the outline
    inside: Array

    @classmethod
    def of(cls, photo: Array, mesh: Mesh, pose: Poses) -> Self:
        raster = rasterise(mesh.vertices, mesh.faces, pose.in_crop(Box(0, 0, *photo.shape[:2]), SIDE), (SIDE, SIDE))
        small = to_float(resize(photo, SIDE))
        inside = grow(raster.covered & (small[..., 3] > 0.5), -2)
        normals = blur(push_pull(raster.interpolate(mesh.normals @ pose.rotation[0].T), inside), 1.2)
        return cls(np.ascontiguousarray(small[..., :3]), normals, inside)

    def light(self) -> Array:
        """(3,) the gain in log brightness for each unit of the normal."""
        level = self.colour.mean(-1, keepdims=True) + 0.02
        maps = np.dstack([self.normals, np.log(level), self.colour / level / 3])
        weights = self.inside * ramp(level[..., 0], *DARK)
        pairs = (
            (np.s_[GAP::STRIDE, ::STRIDE], np.s_[:-GAP:STRIDE, ::STRIDE]),
            (np.s_[::STRIDE, GAP::STRIDE], np.s_[::STRIDE, :-GAP:STRIDE]),
        )
        steps = np.concatenate([(maps[a] - maps[b]).reshape(-1, 7) for a, b in pairs])
        trust = np.concatenate([(weights[a] * weights[b]).ravel() for a, b in pairs])
        trust *= np.exp(-np.square(steps[:, 4:] / SAME_INK).sum(1))
        design, rises, light = steps[:, :3], steps[:, 3], np.zeros(3)
        for _ in range(ITERATIONS):
            weighted = design.T * (trust / (np.abs(rises - design @ light) + RESIDUAL_FLOOR))
            light = np.linalg.solve(
                weighted @ design + (PRIOR * weights.sum() / STRIDE**2 + 1) * np.eye(3) / 10, weighted @ rises
            )
        return light

    def veil(self) -> Array:
        """The share of white that highlights lay over each pixel."""
        whiteness, reach = self.colour.min(-1), 2 * int(0.3 * distance_transform(self.inside).max()) + 3

        def above(height: int) -> Array:
            ground = cv2.morphologyEx(whiteness, cv2.MORPH_OPEN, np.ones((height, reach)))
            return (whiteness - ground) / (1.15 - ground)

        ridges, spots, window = above(1), above(reach), np.ones((reach, reach))
        bins = ((self.normals[..., 0] + 1) / 2 * STREAK_BINS).astype(int).clip(0, STREAK_BINS - 1)
        along = (ridges[self.inside & (bins == number)] for number in range(STREAK_BINS))
        streaks = np.array([np.percentile(its, STREAK_PERCENTILE) if len(its) > SIDE / 2 else 0 for its in along])
        streaks = 1.5 * np.interp(self.normals[..., 0], (np.arange(STREAK_BINS) + 0.5) * 2 / STREAK_BINS - 1, streaks)
        slope = cv2.dilate(np.hypot(*np.gradient(spots)), window) / (cv2.dilate(spots, window) + 0.02)
        tint = self.colour - whiteness[..., None]
        hue = tint / (tint.sum(-1, keepdims=True) + 0.15)
        spread = np.sqrt(np.abs(blur(hue**2, reach / 3) - blur(hue, reach / 3) ** 2).sum(-1))
        soft = blur(ramp(slope, *SOFT) * ramp(spread, *PLAIN), 2)
        return blur(np.maximum(np.minimum(streaks, ridges), spots * soft), 0.7).clip(0, THICKEST)


def delit(photo: Array, surface: Surface, light: Array, veil: Array) -> Array:
    shading = surface.normals @ light.clip(*LIGHT_BOUNDS).astype(np.float32)
    gain = np.exp(np.percentile(shading[surface.inside] if surface.inside.any() else 0, WELL_LIT) - shading).clip(
        *GAINS
    )
    gain, veil = (resize(each.astype(np.float32), len(photo)) for each in (gain, veil))
    colour = to_float(photo[..., :3])
    veil = np.minimum(veil, np.minimum.reduce(cv2.split(colour)))
    colour = times(colour - cv2.merge([veil] * 3), 1 / (1 - veil))
    # A channel that clipped would change the hue.
    return np.dstack(
        [to_bytes(times(colour, np.minimum(gain, 1 / (np.maximum.reduce(cv2.split(colour)) + 1e-3)))), photo[..., 3]]
    )
