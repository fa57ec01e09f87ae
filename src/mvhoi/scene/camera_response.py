"""What the camera does to a picture: lens blur and shutter time from edge spread functions, and sensor noise."""

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import LUMA, blur, sample_points, to_float
from mvhoi.vision.masks import outline

# Edge spread functions. Lengths are in pixels of the window.
EDGE_STRIDE = 4  # Between the points of the silhouette at which one is sampled.
NORMAL_SIGMA = 3  # Of the mask's blur, whose gradient gives the edge's normal.
PROFILE = np.arange(-8, 9)  # The samples along that normal.
LEAST_CONTRAST = 0.12  # Luminance in 0..1, between a profile's ends.
MONOTONIC = 0.75  # The least contrast over total variation: 1 for a clean step, and less where there is texture.
PIXEL_BLUR = 0.55  # The sigma, in pixels, that a sharp edge has merely for being sampled.

# Blur and shutter
LEAST_EDGES = 20  # With fewer, the usual value is taken.
USUAL_BLUR, USUAL_SHUTTER = 0.5, 0.4  # A sigma in pixels, and a share of the time between frames.
SLOW_PERCENTILE = 50  # Of speed. Edges up to it measure the lens.
FAST = 5  # Sigmas of a still edge per frame. Edges above it measure the shutter.
SHARP_PERCENTILE = 35  # Of the edges' widths. It is under the median, since an edge can be soft for other reasons.

# Noise
DETAIL_SIGMA = 1.5  # Of the high-pass filter, in the frame's or the window's pixels, whichever are coarser.
NOISE_PATCH = 9, 9  # Pixels of the window over which its energy is averaged.
FLAT_PERCENTILE = 25  # Of that energy, which stands for the regions without texture.
MOST_NOISE = 0.04  # Sigma, in 0..1.


def edge_spreads(tracked: TrackedFrame, velocity: Array) -> Array:
    """(M, 2) in the frame's pixels: the Gaussian sigma of the silhouette's step edges, and their normal speed."""
    mask = tracked.mask
    edge = outline(mask)[::EDGE_STRIDE]
    soft = blur(mask, NORMAL_SIGMA)
    gradient = np.dstack([cv2.Sobel(soft, -1, 1, 0), cv2.Sobel(soft, -1, 0, 1)])[edge[:, 1], edge[:, 0]]
    normals = gradient / (np.linalg.norm(gradient, axis=1, keepdims=True) + 1e-9)
    profiles = sample_points(to_float(tracked.picture) @ LUMA, edge[:, None] + normals[:, None] * PROFILE[:, None])
    line_spread = np.abs(np.diff(profiles, axis=1))
    contrast = np.abs(profiles[:, -1] - profiles[:, 0])
    steps = (contrast > LEAST_CONTRAST) & (contrast > MONOTONIC * line_spread.sum(1))
    pixel = tracked.box.width / WINDOW
    sigma = contrast[steps] / (np.sqrt(2 * np.pi) * line_spread[steps].max(1))  # From a Gaussian's area and peak.
    # Of the frame's pixels and the window's, the coarser set how sharp an edge can look.
    optical = np.sqrt(np.maximum((sigma * pixel) ** 2 - (PIXEL_BLUR * max(pixel, 1)) ** 2, 0))
    return np.c_[optical, np.abs(normals[steps] @ velocity)]


def blur_and_shutter(spreads: Array) -> tuple[float, float]:
    """From `edge_spreads`: the lens's sigma in pixels, and the share of a frame for which the shutter is open."""
    if len(spreads) < LEAST_EDGES:
        return USUAL_BLUR, USUAL_SHUTTER
    sigma, speed = spreads.T
    lens = np.percentile(sigma[speed <= np.percentile(speed, SLOW_PERCENTILE)], SHARP_PERCENTILE)
    fast = speed > FAST * np.hypot(lens, PIXEL_BLUR)
    # Even motion over d pixels adds d^2 / 12 to the variance.
    shutters = np.sqrt(12 * np.maximum(sigma[fast] ** 2 - lens**2, 0)) / speed[fast]
    shutter = min(np.percentile(shutters, SHARP_PERCENTILE), 1) if fast.sum() >= LEAST_EDGES else USUAL_SHUTTER
    return float(lens), float(shutter)


def _high_pass_sigma(grey: Array, tracked: TrackedFrame) -> float:
    pixel = tracked.box.width / WINDOW
    energy = cv2.blur(np.square(grey - blur(grey, DETAIL_SIGMA / min(pixel, 1))), NOISE_PATCH)[tracked.inside]
    return float(min(np.sqrt(max(np.percentile(energy, FLAT_PERCENTILE), 0)) * max(pixel, 1) ** 0.5, MOST_NOISE))


def noise_sigma(tracked: TrackedFrame, neighbour: TrackedFrame) -> float:
    """The lesser of a spatial and a temporal estimate, since texture inflates the one and motion the other."""
    other = recrop(neighbour.picture, neighbour.box, tracked.box, WINDOW)
    grey, before = (to_float(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)) for picture in (tracked.picture, other))
    return min(_high_pass_sigma(grey, tracked), _high_pass_sigma(grey - before, tracked) / 2**0.5)
