"""Guided matching of keypoints between pictures of an object whose poses are roughly known.

The fitted shape predicts each keypoint's position and affine warp, and `patches` finds it from there, coarse to fine.
"""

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
from mvhoi.vision.image import masked_blur, push_pull, resize, sample_points
from mvhoi.vision.masks import grow, outline
from mvhoi.vision.raster import rasterise

SIZE = 256  # Side of the pictures that are matched. Pixels below are at this size, unless they say otherwise.
LEVELS = 3  # Of the pyramid.

# Preparing a view
BORDER = 2  # Pixels eroded from the mask, and again for keypoints, to keep the background out of patches.
SHADING_SIGMA = 2.5  # Of the blur that estimates shading, in pixels at a quarter of SIZE.
STREAK_SIGMAS, STREAK_RADIUS = (10, 1.2), 24  # The same along and across a known axis, in pixels at half SIZE.
MIN_STREAK_WEIGHT = 1e-2  # Keeps that blur finite far from the mask.
CONTOUR_OFFSET = 0.3  # Pixels. A contour runs through its pixels' centres, inside the true silhouette.

# Keypoints
MAX_KEYPOINTS = 70  # In a view.
TENSOR_WINDOW, SOBEL_SIDE = 5, 3  # Pixels, for the structure tensor.
EDGE_WEIGHT = 0.08  # The share of the larger eigenvalue added to the Shi-Tomasi score, so that edges follow corners.
MIN_SCORE = 4e-5  # In the units of OpenCV's eigenvalues.
SPACING = 3, 8  # Bounds on the radius of non-maximum suppression, in pixels.

# Matching
MIN_FACING = 0.25  # Cosine of the most oblique view at which texture is still matched.
TANGENT_STEP = 0.01  # Object units, of the finite differences that give a patch's affine warp.
WIDE_SEARCH, NARROW_SEARCH = ((2, 3), (1, 2)), ((1, 2),)  # Pyramid levels, each with a radius in its own pixels.
MIN_NCC = 0.75

# A match's uncertainty
SIGMA, SIGMA_PER_MISMATCH = 0.6, 3  # Pixels: of a perfect match, and added for each unit that its NCC is below 1.
EDGE_LEAK = 0.03  # The share of the structure tensor's larger eigenvalue that is discounted from both.
# A direction has half its information where its eigenvalue is this share of the larger, plus this floor.
HALF_INFORMATION_SHARE, HALF_INFORMATION_FLOOR = 0.1, 300


def _streak(up: Array) -> Array:
    """An anisotropic Gaussian kernel that is long in this direction."""
    x, y = np.meshgrid(*[np.arange(-STREAK_RADIUS, STREAK_RADIUS + 1)] * 2)
    along, across = x * up[0] + y * up[1], y * up[0] - x * up[1]
    return np.exp(-((along / STREAK_SIGMAS[0]) ** 2 + (across / STREAK_SIGMAS[1]) ** 2) / 2).astype(np.float32)


def _shading(grey: Array, visible: Array, up: Array | None) -> Array:
    """The low-pass part of a picture, which is subtracted before matching.

    A cylinder's specular highlights run along its axis and do not rotate with it. Given that axis, they are included.
    """
    size = SIZE // (4 if up is None else 2)
    grey, visible = resize(grey, size).astype(np.float32), resize(visible, size)
    if up is None:
        return resize(masked_blur(grey, visible, SHADING_SIGMA), SIZE)
    total, weight = (cv2.filter2D(values, -1, _streak(up)) for values in (grey * visible, visible))
    return resize(total / np.maximum(weight, MIN_STREAK_WEIGHT), SIZE)


@dataclass(frozen=True, eq=False)
class MatchView:
    """One picture, prepared for bundle adjustment: a high-pass pyramid and a convex silhouette."""

    box: Box
    levels: list[Array]  # (S, S, 2) uint8 from SIZE down: the texture without its shading, and where it is visible
    outline: Array  # (K, 2) the corners of the mask's convex hull, in the picture's pixels
    fingered: Array  # (K,) 0 to 1, how much hand is beside each corner

    @classmethod
    def of(cls, window: Array, mask: Array, box: Box, up: Array | None = None, hands: Array | None = None) -> Self:
        """From the square crop of a box, the object's mask in it, its up axis in the picture and the hands' mask."""
        grey = resize(cv2.cvtColor(window, cv2.COLOR_RGB2GRAY), SIZE)
        visible = grow(resize(mask.astype(np.float32), SIZE) > 0.5, -BORDER).astype(np.float32)
        shading = _shading(grey, visible, up)
        levels = [
            cv2.merge([np.clip(128 + (grey - shading) * visible, 0, 255).astype(np.uint8), np.uint8(255 * visible)])
        ]
        for _ in range(LEVELS - 1):
            levels.append(resize(levels[-1], len(levels[-1]) // 2))
        corners = cv2.convexHull(outline(mask))[:, 0]
        fingered = np.zeros(len(corners))
        if hands is not None:
            outside = resize((~mask).astype(np.float32), SIZE // 4) > 0.99
            beside = masked_blur(resize(hands.astype(np.float32), SIZE // 4), outside, 1.2)
            fingered = sample_points(beside, corners * (SIZE / 4 / len(mask)))
        return cls(box, levels, box.from_crop(corners, len(mask)), fingered)

    @property
    def pixel(self) -> float:
        """The size of one of its pixels in the picture's."""
        return self.box.width / SIZE

    @property
    def reach(self) -> Array:
        """The silhouette's support function: its extent along each of the DIRECTIONS, in the picture's pixels."""
        return (self.outline @ DIRECTIONS.T).max(0) + CONTOUR_OFFSET * self.pixel

    @cached_property
    def keypoints(self) -> Array:
        """(P, 2) pixels of the picture, strongest first: Shi-Tomasi corners, then points on edges."""
        grey, visible = cv2.split(self.levels[0])
        inner = grow(visible > 0, -BORDER)
        small, large = np.sort(cv2.cornerEigenValsAndVecs(grey, TENSOR_WINDOW, SOBEL_SIDE)[..., :2][inner], 1).T
        score = np.zeros(grey.shape, np.float32)
        score[inner] = small + EDGE_WEIGHT * large
        gap = int(np.clip(np.sqrt(inner.sum() / MAX_KEYPOINTS) / 2, *SPACING))
        peaks = (score == cv2.dilate(score, np.ones((2 * gap - 1,) * 2))) & (score > MIN_SCORE)
        y, x = np.nonzero(peaks)
        return self.box.from_crop(np.c_[x, y][np.argsort(-score[peaks])[:MAX_KEYPOINTS]], SIZE)


def pick_points(match_views: Sequence[MatchView], hosts: Sequence[int]) -> Points:
    """The keypoints of these host pictures."""
    keypoints = [match_views[host].keypoints for host in hosts]
    return Points(np.repeat(hosts, list(map(len, keypoints))), np.concatenate(keypoints))


def on_cylinder(fit: Fit, points: Points, match_views: Sequence[MatchView]) -> Fit:
    """Initialise each point's depth from the cylinder's depth map, which is extended beyond its silhouette."""
    depths, size = np.zeros(len(points.picture)), SIZE // 4
    for host in np.unique(points.picture):
        box, hosted = match_views[host].box, points.picture == host
        pose = fit.poses[host].in_crop(box, size)
        raster = rasterise(fit.cylinder.vertices, FACES, pose, (size, size))
        z = push_pull(raster.interpolate(pose.project(fit.cylinder.vertices)[0, :, 2:])[..., 0], raster.covered)
        depths[hosted] = sample_points(z, box.to_crop(points.pixel[hosted], size))
    return replace(fit, depths=depths)


def _sqrt_information(tensors: Array, scores: Array) -> Array:
    """(M, 2, 2) in 1 / pixels at SIZE, from structure tensors and NCCs. An edge constrains only its normal."""
    eigenvalues, axes = np.linalg.eigh(tensors)
    larger = eigenvalues[:, 1:]
    sharpness = np.maximum(eigenvalues - EDGE_LEAK * larger, 0)
    information = sharpness / (sharpness + HALF_INFORMATION_SHARE * larger + HALF_INFORMATION_FLOOR)
    return (np.sqrt(information) / (SIGMA + SIGMA_PER_MISMATCH * (1 - scores[:, None])))[..., None] * axes.mT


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
    point, picture = (index[np.minimum(*facings) > MIN_FACING] for index in (point, picture))
    pairs = np.c_[points.picture[point], picture]

    corner = np.array([(one.box.x, one.box.y) for one in match_views])
    pixel = np.array([one.pixel for one in match_views])
    # Each point and two neighbours in its tangent plane, projected into both pictures, give the affine warp.
    tangents = np.linalg.svd(normal[:, None])[2][:, 1:]
    triangles = (where[:, None] + TANGENT_STEP * np.pad(tangents, ((0, 0), (1, 0), (0, 0))))[point]
    # Coordinates run from the crop's edge here, so that halving them moves down a level.
    here, there = (
        (fit.poses[seen_in].project(triangles)[..., :2] + 0.5 - corner[seen_in, None]) / pixel[seen_in, None, None]
        for seen_in in pairs.T
    )
    warps = np.ascontiguousarray((here[:, 1:] - here[:, :1]).mT @ np.linalg.pinv((there[:, 1:] - there[:, :1]).mT))
    levels = [np.stack(pictures) for pictures in zip(*(one.levels for one in match_views), strict=True)]

    def coarse_to_fine(pairs: Array, origins: Array, warps: Array, found: Array) -> tuple[Array, Array, Array]:
        for level, reach in WIDE_SEARCH if far else NARROW_SEARCH:
            step = 2**level
            coarse = patches.search(levels[level], pairs, origins / step - 0.5, warps, found / step - 0.5, reach)
            found = (coarse + 0.5) * step
        return patches.refine(levels[0], pairs, origins - 0.5, warps, found - 0.5)

    batches = (np.array_split(each, threads()) for each in (pairs, here[:, 0], warps, there[:, 0]))
    found, scores, tensors = map(np.concatenate, zip(*mapped(coarse_to_fine, *batches), strict=True))

    good = scores > MIN_NCC
    picture = picture[good]
    pixels = (found[good] + 0.5) * pixel[picture, None] + corner[picture] - 0.5
    sqrt_information = _sqrt_information(tensors[good], scores[good]) / pixel[picture, None, None]
    return Matches(points, point[good], picture, pixels, sqrt_information)
