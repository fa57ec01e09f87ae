"""Refining a mask's boundary by local colour sampling, as in sampling-based matting."""

import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array
from mvhoi.vision.image import blur

BAND = 2  # Half width of the band that is refined, in multiples of the boundary's uncertainty.
REACH_MARGIN = 3  # Pixels by which the search for samples exceeds that half width.
SAMPLES_PER_REACH, MIN_STRIDE = 5, 2  # The search reads a sparse grid, with at least this many pixels between samples.
COLOUR_NOISE = 12  # RGB distance in 8-bit levels. Colours that differ by less give little evidence.
COLOUR_WEIGHT = 2.5  # The furthest that colour moves the boundary, in multiples of its uncertainty.
SMOOTHING = 0.8  # Gaussian sigma of the result, in pixels.
_NO_SAMPLE = 10**6  # Above any squared RGB distance.


@kernel(fastmath=True)
def _colour_evidence(picture: Array, distance: Array, doubt: float) -> Array:
    """For pixels near the boundary: -1 if the closest colour nearby is the background's, 1 if the foreground's."""
    height, width = distance.shape
    evidence, reach = np.zeros((height, width), np.float32), int(BAND * doubt + REACH_MARGIN)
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
    return evidence


def snap(picture: Array, distance: Array, doubt: float) -> Array:
    """A mask from a signed distance that may be off by about `doubt` pixels. Where colours agree, it stays put."""
    evidence = _colour_evidence(picture, np.asarray(distance, np.float32), float(doubt))
    return blur(distance / doubt + COLOUR_WEIGHT * evidence, SMOOTHING) > 0
