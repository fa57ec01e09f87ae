"""The light that a photo has baked into a round product."""

import numpy as np

from mvhoi.core.types import Array
from mvhoi.product.silhouettes import row_ends
from mvhoi.vision.image import blur, sample, times, to_bytes, to_float

ACROSS = np.linspace(-0.9, 0.9, 19)
STRONGEST = np.array([[-0.3, 0], [0.3, 0.6]])


def _normals(across: Array) -> Array:
    """How a cylinder's normal differs from that of its middle, to the right and towards the viewer."""
    return np.stack([across, np.sqrt(1 - across**2) - 1], -1)


def baked_light(photo: Array, body: Array) -> Array:
    """(2,) the gain in log brightness along those. Print changes a few rows at any place, and light changes all."""
    rows, left, right = row_ends(body)
    x = (left + right)[:, None] / 2 + np.outer(right - left, ACROSS) / 2
    brightness = blur(to_float(photo[..., :3]).mean(-1), 1.5)
    steps = np.median(np.diff(np.log(sample(brightness, np.dstack([x, rows[:, None] + 0 * x])) + 0.02)), 0)
    # A highlight, or the edge of a box, is one large step.
    slopes, light = np.diff(_normals(ACROSS), axis=0), np.zeros(2)
    for _ in range(8):
        trust = 1 / np.sqrt(np.abs(steps - slopes @ light) + 0.003)
        light = np.linalg.lstsq(slopes * trust[:, None], steps * trust)[0]
    return light


def delit(photo: Array, body: Array, light: Array) -> Array:
    """Otherwise dark bands would turn with the product, where its photos meet. `body` may be smaller than `photo`."""
    rows, left, right = (values * len(photo) / len(body) for values in row_ends(body))
    every = np.arange(len(photo))
    middle, half = (np.interp(every, rows, values)[:, None] / 2 for values in (left + right, right - left))
    gain = np.exp(-_normals(((every - middle) / half).clip(-0.93, 0.93)) @ light.clip(*STRONGEST))
    return np.dstack([to_bytes(times(to_float(photo[..., :3]), blur(gain, len(photo) / 100))), photo[..., 3]])
