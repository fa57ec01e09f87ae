"""Small picture operations that several stages share."""

from functools import cache

import cv2
import numpy as np

from mvhoi.core.types import Array

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # Rec. 601
MOSTLY_KNOWN = 0.9  # The share of a downsampled pixel that must be known for it to count as known.


def to_float(picture: Array) -> Array:
    return picture * np.float32(1 / 255)


def to_bytes(picture: Array) -> Array:
    return cv2.convertScaleAbs(np.maximum(picture, 0, dtype=np.float32), alpha=255)


def blur(picture: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(np.asarray(picture, np.float32), (0, 0), sigma)


def wide_blur(picture: Array, sigma: float) -> Array:
    """`blur` by a sigma of many pixels, worked out at a smaller size."""
    (height, width), step = picture.shape[:2], max(sigma / 2.5, 1)
    return resize(blur(resize(picture, (round(width / step), round(height / step))), sigma / step), (width, height))


def resize(picture: Array, size: int | tuple[int, int]) -> Array:
    """To a square, or to (width, height), without aliasing."""
    size = (size, size) if isinstance(size, int) else size
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if size[0] < picture.shape[1] else cv2.INTER_LINEAR)


def ramp(value: Array | float, low: float, high: float) -> Array:
    """0 at `low`, 1 at `high`, and level beyond both."""
    return np.clip((value - low) / (high - low), 0, 1)


def times(picture: Array, weight: Array) -> Array:
    """A float32 picture of any number of channels times a weight per pixel."""
    weight = np.asarray(weight, np.float32)
    # Broadcasting over a short last axis is several times slower than this.
    return picture * (weight if picture.ndim == 2 else cv2.merge([weight] * picture.shape[2]))


def mix(under: Array, over: Array, alpha: Array) -> Array:
    """Alpha blending."""
    return under + times(over - under, alpha)


def push_pull(values: Array, known: Array) -> Array:
    """Push-pull interpolation: fill float32 values smoothly from where they are known (weight 1) to the rest (0)."""
    known = np.asarray(known, np.float32)
    return _fill_level(times(values, known), known)


def coarse_push_pull(values: Array, known: Array) -> Array:
    """`push_pull` from a boolean mask, computed at half size."""
    height, width = known.shape
    half = width // 2, height // 2
    small = resize(values, half).astype(np.float32)
    return resize(push_pull(small, resize(known.astype(np.float32), half) > MOSTLY_KNOWN), (width, height))


def _fill_level(weighted: Array, known: Array) -> Array:
    """One level of the pyramid, on values premultiplied by their weights."""
    if max(known.shape) <= 2:
        return np.ones_like(weighted) * (weighted.sum((0, 1)) / max(known.sum(), 1e-12))
    smaller, share = cv2.pyrDown(weighted), cv2.pyrDown(known)
    gain = np.minimum(4, 1 / np.maximum(share, 1e-12))  # A coarse pixel sums four weights, and saturates at 1.
    coarse = _fill_level(times(smaller, gain), share * gain)
    return weighted + times(cv2.pyrUp(coarse, dstsize=known.shape[::-1]), 1 - known)


def masked_blur(values: Array, known: Array, sigma: float) -> Array:
    """Normalised convolution: the Gaussian blur of the known values alone."""
    return times(blur(times(values, known), sigma), 1 / (blur(known, sigma) + 1e-6))


@cache
def pixel_grid(size: int) -> Array:
    """(size, size, 2) float32: each pixel's own x and y."""
    return np.dstack(np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2))


def sample(picture: Array, at: Array, outside: float | None = None, cubic: bool = False) -> Array:
    """Read a picture at coordinates (rows, columns, 2). Beyond its edge, give `outside` or repeat the edge."""
    return cv2.remap(
        picture,
        np.asarray(at, np.float32),
        None,
        cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT,
        borderValue=(outside or 0,) * 4,
    )


def sample_points(picture: Array, points: Array, outside: float | None = None) -> Array:
    """`sample` for coordinates (..., 2) of any shape and number."""
    flat, row = points.reshape(-1, 2), 1024  # OpenCV takes fewer than 32,768 columns.
    padded = np.pad(flat, ((0, row - len(flat) % row), (0, 0))).reshape(-1, row, 2)
    values = sample(picture, padded, outside).reshape(-1, *picture.shape[2:])
    return values[: len(flat)].reshape(*points.shape[:-1], *picture.shape[2:])
