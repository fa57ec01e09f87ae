"""Refining a mask's boundary by local colour sampling, as in sampling-based matting."""

import cv2
import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array
from mvhoi.vision.image import blur, masked_blur, ramp
from mvhoi.vision.masks import grow

BAND = 2  # Half width of the band that is refined, in multiples of the boundary's uncertainty.
REACH_MARGIN = 3  # Pixels by which the search for samples exceeds that half width.
SAMPLES_PER_REACH, MIN_STRIDE = 5, 2  # The search reads a sparse grid, with at least this many pixels between samples.
COLOUR_NOISE = 12  # RGB distance in 8-bit levels. Colours that differ by less give little evidence.
COLOUR_WEIGHT = 2.5  # The furthest that colour moves the boundary, in multiples of its uncertainty.
SMOOTHING = 0.8  # Gaussian sigma of the result, in pixels.
PLAIN_CONTRAST = 0.01, 0.05  # Squared RGB distances in 0..1, over which two colours come to tell a matte.
_NO_SAMPLE = 10**6  # Above any squared RGB distance.


@kernel("u1[:,:,::1], f4[:,::1], f8, f4[:,::1]", fastmath=True)
def _colour_evidence(picture: Array, distance: Array, doubt: float, evidence: Array) -> None:
    """For pixels near the boundary: -1 if the closest colour nearby is the background's, 1 if the foreground's."""
    height, width = distance.shape
    reach = int(BAND * doubt + REACH_MARGIN)
    stride = max(MIN_STRIDE, reach // SAMPLES_PER_REACH)
    for y in range(height):
        for x in range(width):
            if abs(distance[y, x]) > BAND * doubt:
                continue
            inner = outer = _NO_SAMPLE
            red, green, blue = np.int32(picture[y, x, 0]), np.int32(picture[y, x, 1]), np.int32(picture[y, x, 2])
            for v in range(max(y - reach, 0), min(y + reach + 1, height), stride):
                for u in range(max(x - reach, 0), min(x + reach + 1, width), stride):
                    r, g, b = red - picture[v, u, 0], green - picture[v, u, 1], blue - picture[v, u, 2]
                    squared = r * r + g * g + b * b
                    inner = min(inner, squared if distance[v, u] >= doubt else _NO_SAMPLE)
                    outer = min(outer, squared if distance[v, u] <= -doubt else _NO_SAMPLE)
            if max(inner, outer) < _NO_SAMPLE:
                evidence[y, x] = (np.sqrt(outer) - np.sqrt(inner)) / (np.sqrt(outer) + np.sqrt(inner) + COLOUR_NOISE)


def snap(picture: Array, distance: Array, doubt: float) -> Array:
    """A mask from a signed distance that may be off by about `doubt` pixels. Where colours agree, it stays put."""
    evidence = np.zeros(distance.shape, np.float32)
    _colour_evidence(picture, np.asarray(distance, np.float32), float(doubt), evidence)
    return blur(distance / doubt + COLOUR_WEIGHT * evidence, SMOOTHING) > 0


def matted(alpha: Array, picture: Array, radius: int) -> Array:
    """A coarse alpha, redrawn along the edges of a finer picture in 0..1 by the colour-line model of matting.

    Within `radius` of the outline, a pixel's alpha is its place between the colours nearby that are surely in and out.
    """
    inner, outer = (grow(sure, -radius) for sure in (alpha > 0.5, alpha <= 0.5))
    near, far = (masked_blur(picture, sure.astype(np.float32), radius) for sure in (inner, outer))
    ones = np.ones((1, 3))
    contrast = cv2.transform(np.square(near - far), ones)
    by_colour = ramp(cv2.transform((picture - far) * (near - far), ones) / (contrast + 1e-6), 0.15, 0.7)
    trust = ramp(contrast, *PLAIN_CONTRAST) * (grow(inner, 2 * radius) & grow(outer, 2 * radius) & ~inner & ~outer)
    # The further a pixel is from the coarse outline, the less its colour may change.
    return alpha + blur(trust, 0.7) * ramp(np.abs(blur(alpha, radius) - 0.5), 0.35, 0.2) * (by_colour - alpha)
