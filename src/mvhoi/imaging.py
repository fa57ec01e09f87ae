"""Small picture operations that several stages share."""

from functools import cache

import cv2
import numpy as np

from mvhoi.types import Array

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def to_float(picture: Array) -> Array:
    return picture * np.float32(1 / 255)


def to_bytes(picture: Array) -> Array:
    return cv2.convertScaleAbs(np.maximum(picture, 0, dtype=np.float32), alpha=255)


def blur(picture: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(np.asarray(picture, np.float32), (0, 0), sigma)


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
    return under + times(over - under, alpha)


@cache
def _disc(radius: int) -> Array:
    x, y = np.meshgrid(*[np.arange(-radius, radius + 1)] * 2)
    return (np.hypot(x, y) <= radius + 0.42).astype(np.uint8)


def _as_bytes(mask: Array) -> Array:
    return np.asarray(mask, bool).view(np.uint8)


def part_round(mask: Array, margin: int = 0) -> tuple[slice, slice]:
    """The rows and columns that a mask's box and a margin take, from and to even numbers."""
    x, y, width, height = cv2.boundingRect(_as_bytes(mask))
    top, left = (max(start - margin, 0) // 2 * 2 for start in (y, x))
    return np.s_[top : (y + height + margin + 2) // 2 * 2, left : (x + width + margin + 2) // 2 * 2]


def grow(mask: Array, radius: float) -> Array:
    """A boolean mask widened by a disc; a negative radius narrows it."""
    change = cv2.dilate if radius > 0 else cv2.erode
    return change(_as_bytes(mask), _disc(round(abs(radius)))).view(bool)


def soft_edged(mask: Array) -> Array:
    """The alpha of something in front. It errs by half a pixel on the generous side."""
    return ramp(blur(mask, 1.1), 0.03, 0.68)


def depth_inside(mask: Array) -> Array:
    """Each pixel's distance from the nearest one that is not in the mask."""
    depth, part = np.zeros(mask.shape, np.float32), part_round(mask, 2)
    depth[part] = np.minimum(cv2.distanceTransform(_as_bytes(mask[part]), cv2.DIST_L2, 5), sum(mask.shape))
    return depth


def signed_distance(mask: Array) -> Array:
    """Distance from the outline in pixels, positive inside."""
    return np.where(mask, depth_inside(mask) - 0.5, 0.5 - depth_inside(~mask))


def bounds(mask: Array) -> tuple[Array, Array]:
    """The centre and the size of the box round a mask, in pixels."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([x + (width - 1) / 2, y + (height - 1) / 2]), np.array([width, height], float)


def outline(mask: Array) -> Array:
    """The pixels (M, 2) on a mask's outer edges."""
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return np.concatenate(contours)[:, 0] if contours else np.empty((0, 2), np.int32)


def convex_mask(points: Array, shape: tuple[int, ...]) -> Array:
    """The convex hull of pixels (M, 2), filled."""
    mask = np.zeros(shape[:2], np.uint8)
    if len(points):
        cv2.fillConvexPoly(mask, cv2.convexHull(np.round(points * 16).astype(np.int32)), 1, shift=4)
    return mask.astype(bool)


def hull(mask: Array) -> Array:
    return convex_mask(outline(mask), mask.shape)


def solidity(mask: Array) -> float:
    """The share of its convex hull that a mask fills."""
    return float(mask.sum() / max(hull(mask).sum(), 1))


def pieces(mask: Array) -> tuple[Array, Array]:
    """The number of each pixel's connected piece, and each number's area. 0 is outside the mask and has area 0."""
    labels, part = np.zeros(mask.shape, np.int32), part_round(mask, 1)
    count, labels[part] = cv2.connectedComponents(_as_bytes(mask[part]))
    return labels, np.bincount(labels[part][mask[part] > 0], minlength=count)


def _chosen(mask: Array, labels: Array, wanted: Array) -> Array:
    """The pieces of a mask whose numbers are wanted."""
    kept, part = np.zeros(mask.shape, bool), part_round(mask)
    kept[part] = mask[part] if wanted[1:].all() else wanted.take(labels[part])
    return kept


def without_specks(mask: Array, share: float) -> Array:
    """Drop the pieces smaller than a share of the largest."""
    labels, areas = pieces(mask)
    return _chosen(mask, labels, areas >= max(1, share * areas.max()))


def touching(mask: Array, seeds: Array) -> Array:
    """The pieces of a mask that hold a seed."""
    labels, areas = pieces(mask)
    return _chosen(mask, labels, (np.bincount(labels[seeds], minlength=len(areas)) > 0) & (areas > 0))


def spread(values: Array, known: Array) -> Array:
    """Carry float32 values smoothly from where they are known (weight 1) to where they are not (weight 0)."""
    known = np.asarray(known, np.float32)
    return _spread(times(values, known), known)


def spread_roughly(values: Array, known: Array) -> Array:
    """`spread` from a mask, at half the size."""
    height, width = known.shape
    half = width // 2, height // 2
    small = resize(values, half).astype(np.float32)
    return resize(spread(small, resize(known.astype(np.float32), half) > 0.9), (width, height))


def _spread(weighted: Array, known: Array) -> Array:
    if max(known.shape) <= 2:
        return np.ones_like(weighted) * (weighted.sum((0, 1)) / max(known.sum(), 1e-12))
    smaller, share = cv2.pyrDown(weighted), cv2.pyrDown(known)
    gain = np.minimum(4, 1 / np.maximum(share, 1e-12))
    coarse = _spread(times(smaller, gain), share * gain)
    return weighted + times(cv2.pyrUp(coarse, dstsize=known.shape[::-1]), 1 - known)


def local_mean(values: Array, known: Array, sigma: float) -> Array:
    """The blur of the known values alone."""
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


def colour_bins(picture: Array) -> Array:
    """Each uint8 pixel's cell in a histogram of `Palette.SHAPE`, which is finer in hue than in brightness."""
    luma, red, blue = cv2.split(cv2.cvtColor(picture, cv2.COLOR_RGB2YCrCb))
    return (luma >> 4).astype(np.uint16) << 12 | (red >> 2).astype(np.uint16) << 6 | blue >> 2


class Palette:
    """The colours that something has been seen in."""

    SHAPE = (16, 64, 64)

    def __init__(self) -> None:
        self.counts = np.zeros(np.prod(self.SHAPE), np.float32)

    def add(self, bins: Array, weights: Array | None = None) -> "Palette":
        self.counts += np.bincount(bins.ravel(), weights, len(self.counts))
        return self

    def density(self) -> Array:
        """The smoothed share of each bin."""
        cube = cv2.GaussianBlur(self.counts.reshape(self.SHAPE).transpose(1, 2, 0).copy(), (5, 5), 0.8)
        cube = cv2.GaussianBlur(cube.reshape(-1, self.SHAPE[0]), (3, 1), 0.7)
        return cube.T.ravel() / max(cube.sum(), 1e-6)

    def odds(self, other: "Palette") -> Array:
        """For each bin, the log odds that a pixel of that colour belongs to this palette and not to the other."""
        return np.log((self.density() + 2e-5) / (other.density() + 2e-5))

    def likeness(self, other: "Palette") -> float:
        """1 for the same colours in the same shares, 0 for none in common."""
        return float(np.sqrt(self.density() * other.density()).sum())


def skin_likeness(picture: Array) -> Array:
    """From 0 to 1: whether a pixel has the hue and saturation that skin of every tone shares."""
    red, green, blue = cv2.split(picture.astype(np.float32) + 1)
    hue = (green - blue) / np.maximum(red - np.minimum(green, blue), 1)  # 0 at red, 1 at yellow
    saturation = 1 - np.minimum(green, blue) / red
    in_hue = ramp(hue, -0.35, -0.1) * ramp(hue, 0.68, 0.52)
    return in_hue * ramp(saturation, 0.08, 0.17) * ramp(saturation, 0.76, 0.62) * ramp(red, 25, 50) * (red > green)


def best_shift(first: Array, second: Array, reach: int) -> tuple[Array, float]:
    """The step that best lays one picture's middle on another, and the share of their difference that it leaves."""
    errors = cv2.matchTemplate(second, first[reach:-reach, reach:-reach], cv2.TM_SQDIFF)
    least, _, place, _ = cv2.minMaxLoc(errors)
    return np.array(place) - reach, float(np.sqrt(max(least, 0) / max(errors[reach, reach], 1)))


def optical_flow(first: Array, second: Array, finest: int = 0, quick: bool = False) -> Array:
    """For each pixel of the first uint8 picture, its step to the second."""
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(finest)
    flow.setVariationalRefinementIterations(1 if quick else 2)
    flow.setGradientDescentIterations(8 if quick else 16)
    flow.setPatchStride(5 if quick and not finest else 4)
    return flow.calc(*(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (first, second)), None)
