"""Measures of successive pictures, from optical flow alone."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.flow import optical_flow
from mvhoi.vision.image import blur, pixel_grid, sample, sample_points
from mvhoi.vision.masks import bounds, distance_transform

STILL = 0.02  # A step, in the object's half sizes, that is lost in the noise of masks and flow.
INTERIOR = 0.4  # Of the mask's greatest distance from its edge; flow nearer the edge mixes in the background's.


def flicker(before: Array, now: Array, after: Array, region: Array) -> float:
    """In levels of 255: how far a uint8 picture is from the mean of its neighbours, once motion is undone."""
    grid = pixel_grid(len(now))
    expected = sum(sample(blur(other, 1), grid + optical_flow(now, other)) for other in (before, after)) / 2
    return float(np.abs(blur(now, 1) - expected)[region].mean())


def object_step(pictures: Sequence[Array], first: Array, last: Array) -> Array:
    """How an object moves through uint8 pictures, given its masks in the first and the last.

    Gives its shift (2,) in pixels and its rotation (3,) in roughly radians. Yaw and pitch are how far its texture
    moves relative to its silhouette, and roll is that of a 2D similarity fit.
    """
    distance = distance_transform(first)
    points = start = np.argwhere(distance > INTERIOR * distance.max())[:, ::-1].astype(np.float32)
    for one, other in pairwise(pictures):
        points = points + sample_points(optical_flow(one, other), points)
    (centre, size), later = bounds(first), bounds(last)[0]
    was, now = ((each - each.mean(0)) @ (1, 1j) for each in (start, points))
    slip = np.median(points - start, 0) - (later - centre)
    return np.r_[later - centre, slip / (size / 2), np.angle(np.vdot(was, now))]


def agreement(first: Array, second: Array) -> float:
    """Of two series of steps (T, D): 1 if they are the same, 0 if one is still or unrelated, and -1 if opposite."""
    floor = len(first) * STILL**2
    return float((2 * (first * second).sum() + floor) / (np.square(first).sum() + np.square(second).sum() + floor))
