"""Morphology, connected components and distance transforms on boolean masks."""

from functools import cache

import cv2
import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.image import blur, ramp

DISC_SLACK = 0.42  # Pixels added to a structuring element's radius. Just over sqrt(2) - 1, so radius 1 is 3 by 3.
WIDE_DISC = 4  # From this radius it pays to work only within a mask's box.
FEATHER, FEATHER_RAMP = 1.1, (0.03, 0.68)  # A soft edge's sigma in pixels, and the blurred values at alpha 0 and 1.


@cache
def _disc(radius: int) -> Array:
    x, y = np.meshgrid(*[np.arange(-radius, radius + 1)] * 2)
    return (np.hypot(x, y) <= radius + DISC_SLACK).astype(np.uint8)


def _as_bytes(mask: Array) -> Array:
    return np.asarray(mask, bool).view(np.uint8)


def slices_round(mask: Array, margin: int = 0) -> tuple[slice, slice]:
    """The rows and columns that a mask's box and a margin take, from and to even numbers."""
    x, y, width, height = cv2.boundingRect(_as_bytes(mask))
    top, left = (max(start - margin, 0) // 2 * 2 for start in (y, x))
    return np.s_[top : (y + height + margin + 2) // 2 * 2, left : (x + width + margin + 2) // 2 * 2]


def grow(mask: Array, radius: float) -> Array:
    """Dilation by a disc, or erosion if the radius is negative."""
    change, mask, reach = cv2.dilate if radius > 0 else cv2.erode, _as_bytes(mask), round(abs(radius))
    if reach < WIDE_DISC or mask.ndim > 2:
        return change(mask, _disc(reach)).view(bool)
    grown, part = np.zeros_like(mask), slices_round(mask, reach if radius > 0 else 1)
    grown[part] = change(mask[part], _disc(reach))
    return grown.view(bool)


def soft_edged(mask: Array) -> Array:
    """A feathered alpha for an occluder's mask, about half a pixel wider than the mask."""
    return ramp(blur(mask, FEATHER), *FEATHER_RAMP)


def distance_transform(mask: Array) -> Array:
    """Each pixel's distance from the nearest one that is not in the mask."""
    depth, part = np.zeros(mask.shape, np.float32), slices_round(mask, 2)
    depth[part] = np.minimum(cv2.distanceTransform(_as_bytes(mask[part]), cv2.DIST_L2, 5), sum(mask.shape))
    return depth


def signed_distance(mask: Array) -> Array:
    """Distance from the outline in pixels, positive inside."""
    return np.where(mask, distance_transform(mask) - 0.5, 0.5 - distance_transform(~mask))


def bounds(mask: Array) -> tuple[Array, Array]:
    """The centre and the size of the box round a mask, in pixels."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([x + (width - 1) / 2, y + (height - 1) / 2]), np.array([width, height], float)


def outline(mask: Array) -> Array:
    """The pixels (M, 2) on a mask's outer contours."""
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


def components(mask: Array) -> tuple[Array, Array]:
    """Each pixel's connected component label, and each label's area. 0 is outside the mask and has area 0."""
    labels, part = np.zeros(mask.shape, np.int32), slices_round(mask, 1)
    count, labels[part] = cv2.connectedComponents(_as_bytes(mask[part]))
    return labels, np.bincount(labels[part][mask[part] > 0], minlength=count)


def _chosen(mask: Array, labels: Array, wanted: Array) -> Array:
    """The components of a mask whose labels are wanted."""
    kept, part = np.zeros(mask.shape, bool), slices_round(mask)
    kept[part] = mask[part] if wanted[1:].all() else wanted.take(labels[part])
    return kept


def without_specks(mask: Array, share: float) -> Array:
    """Drop the components smaller than a share of the largest."""
    labels, areas = components(mask)
    return _chosen(mask, labels, areas >= max(1, share * areas.max()))


def without_holes(mask: Array, share: float) -> Array:
    """Fill the holes smaller than a share of the mask."""
    labels, areas = components(~mask)
    return mask | (areas < share * mask.sum()).take(labels)


def touching(mask: Array, seeds: Array) -> Array:
    """The components of a mask that hold a seed."""
    labels, areas = components(mask)
    return _chosen(mask, labels, (np.bincount(labels[seeds], minlength=len(areas)) > 0) & (areas > 0))


def opening(mask: Array, radius: float) -> Array:
    """Erosion, then dilation: removes the parts that a disc does not fit in."""
    return grow(grow(mask, -radius), radius)


def closing(mask: Array, radius: float) -> Array:
    """Dilation, then erosion: fills the gaps that a disc does not fit in."""
    return grow(grow(mask, radius), -radius)


@cache
def faded_square(side: int, border: float, margin: int = 1) -> Array:
    """1, but fading to 0 at a margin round the edge."""
    return np.clip(distance_transform(np.pad(np.ones((side - 2 * margin,) * 2, bool), margin)) / border, 0, 1)
