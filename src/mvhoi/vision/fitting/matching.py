"""Matching spots of print between pictures of an object whose poses are roughly known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from mvhoi.core.parallel import mapped, threads
from mvhoi.core.types import Array, Box
from mvhoi.vision.fitting import patches
from mvhoi.vision.fitting.cylinder import FACES
from mvhoi.vision.fitting.solver import Fit
from mvhoi.vision.fitting.terms import DIRECTIONS, Matches, Points
from mvhoi.vision.histogram import skin_likeness
from mvhoi.vision.image import masked_blur, push_pull, resize, sample_points
from mvhoi.vision.masks import grow, outline
from mvhoi.vision.raster import rasterise

SIZE = 256  # Side of the pictures that are matched.
LEVELS = 3
SPOTS = 70
LEAST_CORRELATION = 0.75
LEAST_FACING = 0.25  # Cosine of the steepest view at which print can still be matched.
ERROR = 0.6  # Of a good match, in pixels at SIZE.


def _streak(up: Array) -> Array:
    """A blur, at half SIZE, that is long in one direction."""
    x, y = np.meshgrid(*[np.arange(-24, 25)] * 2)
    along, across = x * up[0] + y * up[1], y * up[0] - x * up[1]
    return np.exp(-((along / 10) ** 2 + (across / 1.2) ** 2) / 2).astype(np.float32)


def _shading(grey: Array, visible: Array, up: Array | None) -> Array:
    """A highlight on a bottle runs along it and stays put while the print turns, so it must not be matched."""
    size = SIZE // (4 if up is None else 2)
    grey, visible = resize(grey, size).astype(np.float32), resize(visible, size)
    if up is None:
        return resize(masked_blur(grey, visible, 2.5), SIZE)
    total, weight = (cv2.filter2D(values, -1, _streak(up)) for values in (grey * visible, visible))
    return resize(total / np.maximum(weight, 1e-2), SIZE)


@dataclass(frozen=True, eq=False)
class MatchView:
    """What fitting needs of one picture."""

    box: Box
    levels: list[Array]  # (S, S, 2) uint8 from SIZE down: the print without its shading, and where it is visible
    outline: Array  # (K, 2) the corners of the mask's convex hull, in the picture's pixels
    fingered: Array  # (K,) 0 to 1, how much skin is beside each corner

    @classmethod
    def of(cls, window: Array, mask: Array, box: Box, up: Array | None = None) -> Self:
        """From the square crop of a box, the object's mask in it, and a unit step in pixels along the object."""
        grey = resize(cv2.cvtColor(window, cv2.COLOR_RGB2GRAY), SIZE)
        visible = grow(resize(mask.astype(np.float32), SIZE) > 0.5, -2).astype(np.float32)
        shading = _shading(grey, visible, up)
        levels = [
            cv2.merge([np.clip(128 + (grey - shading) * visible, 0, 255).astype(np.uint8), np.uint8(255 * visible)])
        ]
        for _ in range(LEVELS - 1):
            levels.append(resize(levels[-1], len(levels[-1]) // 2))
        corners = cv2.convexHull(outline(mask))[:, 0]
        outside = resize((~mask).astype(np.float32), SIZE // 4) > 0.99
        skin = masked_blur(skin_likeness(resize(window, SIZE // 4)), outside, 1.2)
        return cls(
            box, levels, box.from_crop(corners, len(mask)), sample_points(skin, corners * (SIZE / 4 / len(mask)))
        )

    @property
    def pixel(self) -> float:
        """The size of one of its pixels in the picture's."""
        return self.box.width / SIZE

    @property
    def reach(self) -> Array:
        return (self.outline @ DIRECTIONS.T).max(0) + 0.3 * self.pixel  # The outline runs through its pixels' centres.

    @cached_property
    def spots(self) -> Array:
        """(P, 2) pixels of the picture, spread over the print: corners first, then edges."""
        grey, visible = cv2.split(self.levels[0])
        inner = grow(visible > 0, -2)
        small, large = np.sort(cv2.cornerEigenValsAndVecs(grey, 5, 3)[..., :2][inner], 1).T
        strength = np.zeros(grey.shape, np.float32)
        strength[inner] = small + 0.08 * large
        gap = int(np.clip(np.sqrt(inner.sum() / SPOTS) / 2, 3, 8))
        peaks = (strength == cv2.dilate(strength, np.ones((2 * gap - 1,) * 2))) & (strength > 4e-5)
        y, x = np.nonzero(peaks)
        return self.box.from_crop(np.c_[x, y][np.argsort(-strength[peaks])[:SPOTS]], SIZE)


def pick_points(match_views: Sequence[MatchView], hosts: Sequence[int]) -> Points:
    spots = [match_views[host].spots for host in hosts]
    return Points(np.repeat(hosts, list(map(len, spots))), np.concatenate(spots))


def on_cylinder(fit: Fit, points: Points, match_views: Sequence[MatchView]) -> Fit:
    """Put each point at the depth of the loft's surface, or of its nearest part."""
    depths, size = np.zeros(len(points.picture)), SIZE // 4
    for host in np.unique(points.picture):
        box, its = match_views[host].box, points.picture == host
        pose = fit.poses[host].in_crop(box, size)
        raster = rasterise(fit.cylinder.vertices, FACES, pose, (size, size))
        z = push_pull(raster.interpolate(pose.project(fit.cylinder.vertices)[0, :, 2:])[..., 0], raster.covered)
        depths[its] = sample_points(z, box.to_crop(points.pixel[its], size))
    return replace(fit, depths=depths)


def match(fit: Fit, points: Points, match_views: Sequence[MatchView], wanted: Array, far: bool) -> Matches:
    """Seek the points of picture i in picture j wherever `wanted[i, j]`; `far` if the fit may be well off."""
    point, picture = np.nonzero(wanted[points.picture])
    where = points.in_object(fit)
    normal = fit.cylinder.normal(where)
    normal /= np.linalg.norm(normal, axis=1, keepdims=True) + 1e-9
    facings = [
        np.einsum("mi,mi->m", fit.poses.rotation[seen_in, 2], normal[point])
        for seen_in in (points.picture[point], picture)
    ]
    point, picture = (index[np.minimum(*facings) > LEAST_FACING] for index in (point, picture))
    pairs = np.c_[points.picture[point], picture]

    corner, pixel = (
        np.array([(one.box.x, one.box.y) for one in match_views]),
        np.array([one.pixel for one in match_views]),
    )
    tangents = np.linalg.svd(normal[:, None])[2][:, 1:]
    tripod = (where[:, None] + 0.01 * np.pad(tangents, ((0, 0), (1, 0), (0, 0))))[point]
    # Coordinates run from the crop's edge here, so that halving them moves down a level.
    here, there = (
        (fit.poses[seen_in].project(tripod)[..., :2] + 0.5 - corner[seen_in, None]) / pixel[seen_in, None, None]
        for seen_in in pairs.T
    )
    warps = np.ascontiguousarray((here[:, 1:] - here[:, :1]).mT @ np.linalg.pinv((there[:, 1:] - there[:, :1]).mT))
    levels = [np.stack(pictures) for pictures in zip(*(one.levels for one in match_views), strict=True)]

    def sought(pairs: Array, origins: Array, warps: Array, found: Array) -> tuple[Array, Array, Array]:
        for level, reach in ((2, 3), (1, 2)) if far else ((1, 2),):
            step = 2**level
            found = (
                patches.search(levels[level], pairs, origins / step - 0.5, warps, found / step - 0.5, reach) + 0.5
            ) * step
        return patches.refine(levels[0], pairs, origins - 0.5, warps, found - 0.5)

    shares = (np.array_split(each, threads()) for each in (pairs, here[:, 0], warps, there[:, 0]))
    found, scores, moments = map(np.concatenate, zip(*mapped(sought, *shares), strict=True))

    good = scores > LEAST_CORRELATION
    strength, axes = np.linalg.eigh(moments[good])
    sharpness = np.maximum(strength - 0.03 * strength[:, 1:], 0)
    sqrt_information = np.sqrt(sharpness / (sharpness + 0.1 * strength[:, 1:] + 300)) / (
        ERROR + 3 * (1 - scores[good, None])
    )
    picture = picture[good]
    pixels = (found[good] + 0.5) * pixel[picture, None] + corner[picture] - 0.5
    return Matches(
        points, point[good], picture, pixels, sqrt_information[..., None] * axes.mT / pixel[picture, None, None]
    )
