"""Colour histograms."""

import cv2
import numpy as np

from mvhoi.core.types import Array

CHROMA_SIGMA, LUMA_SIGMA = 0.8, 0.7  # Of the Gaussian that smooths a histogram, in bins.
DENSITY_FLOOR = 2e-5  # Added to each bin's probability, so that a colour seen in neither histogram has even odds.


def colour_bins(picture: Array) -> Array:
    """Each uint8 pixel's bin in a YCrCb `ColourHistogram`, which is finer in chroma than in luma."""
    luma, red, blue = cv2.split(cv2.cvtColor(picture, cv2.COLOR_RGB2YCrCb))
    return (luma >> 4).astype(np.uint16) << 12 | (red >> 2).astype(np.uint16) << 6 | blue >> 2


class ColourHistogram:
    """A colour model of a region, accumulated over any number of pictures."""

    SHAPE = (16, 64, 64)

    def __init__(self) -> None:
        self.counts = np.zeros(np.prod(self.SHAPE), np.float32)

    def add(self, bins: Array, weights: Array | None = None) -> "ColourHistogram":
        self.counts += np.bincount(bins.ravel(), weights, len(self.counts))
        return self

    def density(self) -> Array:
        """The smoothed probability of each bin."""
        cube = cv2.GaussianBlur(self.counts.reshape(self.SHAPE).transpose(1, 2, 0).copy(), (5, 5), CHROMA_SIGMA)
        cube = cv2.GaussianBlur(cube.reshape(-1, self.SHAPE[0]), (3, 1), LUMA_SIGMA)
        return cube.T.ravel() / max(cube.sum(), 1e-6)

    def odds(self, other: "ColourHistogram") -> Array:
        """For each bin, the log-likelihood ratio of this histogram to the other."""
        return np.log((self.density() + DENSITY_FLOOR) / (other.density() + DENSITY_FLOOR))

    def likeness(self, other: "ColourHistogram") -> float:
        """The Bhattacharyya coefficient: 1 for equal distributions, 0 for no colour in common."""
        return float(np.sqrt(self.density() * other.density()).sum())
