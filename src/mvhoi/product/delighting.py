"""Delighting: estimating the shading in a photo of a cylindrical product, and dividing it out to leave the albedo.

Log shading is modelled as linear in the surface normal, which varies only across the cylinder.
"""

import numpy as np

from mvhoi.core.types import Array
from mvhoi.product.silhouettes import row_ends
from mvhoi.vision.image import blur, sample, times, to_bytes, to_float

# Estimating
ACROSS = np.linspace(-0.9, 0.9, 19)  # Where each row is sampled, in half widths from its middle.
SMOOTHING = 1.5  # Gaussian sigma of the brightness, in pixels.
BLACK_FLOOR = 0.02  # Added to brightness in 0..1, so that its log is finite.
ITERATIONS, RESIDUAL_FLOOR = 8, 0.003  # Of the L1 fit; the floor, in log brightness, bounds its weights.

# Dividing out
LIGHT_BOUNDS = np.array([[-0.3, 0], [0.3, 0.6]])  # The lowest and the highest coefficients that are applied.
MAX_ACROSS = 0.93  # Half widths. The gain is constant beyond this, where the normal changes ever faster.
GAIN_CELLS = 100  # The photo's side over the sigma with which the gain is smoothed.


def _normals(across: Array) -> Array:
    """A cylinder's normal minus the one at its middle: the components to the right and towards the viewer."""
    return np.stack([across, np.sqrt(1 - across**2) - 1], -1)


def baked_light(photo: Array, body: Array) -> Array:
    """(2,) the coefficients of log brightness on the normal's components to the right and towards the viewer.

    Albedo changes a few rows at any column and shading changes all, so the median gradient over rows is fitted.
    """
    rows, left, right = row_ends(body)
    x = (left + right)[:, None] / 2 + np.outer(right - left, ACROSS) / 2
    brightness = blur(to_float(photo[..., :3]).mean(-1), SMOOTHING)
    samples = sample(brightness, np.dstack([x, rows[:, None] + 0 * x]))
    gradients = np.median(np.diff(np.log(samples + BLACK_FLOOR)), 0)
    # L1 by iteratively reweighted least squares, since a highlight or a box's edge is an outlier.
    design, light = np.diff(_normals(ACROSS), axis=0), np.zeros(2)
    for _ in range(ITERATIONS):
        weights = 1 / np.sqrt(np.abs(gradients - design @ light) + RESIDUAL_FLOOR)
        light = np.linalg.lstsq(design * weights[:, None], gradients * weights)[0]
    return light


def delit(photo: Array, body: Array, light: Array) -> Array:
    """The photo without its shading, which would show as dark bands at seams. `body` may be at a lower resolution."""
    rows, left, right = (values * len(photo) / len(body) for values in row_ends(body))
    every = np.arange(len(photo))
    middle, half = (np.interp(every, rows, values)[:, None] / 2 for values in (left + right, right - left))
    gain = np.exp(-_normals(((every - middle) / half).clip(-MAX_ACROSS, MAX_ACROSS)) @ light.clip(*LIGHT_BOUNDS))
    return np.dstack([to_bytes(times(to_float(photo[..., :3]), blur(gain, len(photo) / GAIN_CELLS))), photo[..., 3]])
