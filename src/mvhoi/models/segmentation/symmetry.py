"""Telling a part of a product from something behind it, by the mirror symmetry that nearly all products have."""

import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.image import sample_points
from mvhoi.vision.masks import components, grow, hull

LEANS = np.radians(np.arange(-45, 46, 5))
STEP = 3  # Pixels between the points that are mirrored.


def _points(mask: Array) -> Array:
    return STEP * np.argwhere(mask[::STEP, ::STEP])[:, ::-1].astype(np.float32)


def _mirrored(points: Array, middle: Array, across: Array) -> Array:
    return points - 2 * np.outer((points - middle) @ across, across)


def _axis(body: Array) -> tuple[Array, Array]:
    """The middle of a mask, and the direction across the line that mirrors it best."""
    inside = hull(body).astype(np.float32)
    points = _points(inside)
    middle, ways = points.mean(0), np.c_[np.cos(LEANS), np.sin(LEANS)]
    return middle, max(ways, key=lambda across: sample_points(inside, _mirrored(points, middle, across), 0).sum())


def lopsided(added: Array, body: Array, skin: Array) -> Array:
    """The added pieces that are neither on a body's axis, as a cap is, nor in pairs, as ears are."""
    middle, across = _axis(body)
    whole, alone = grow(body | added, 4), np.zeros_like(added)
    twins = (whole | skin & hull(whole)).astype(np.float32)  # Fingers may hide a twin.
    labels, areas = components(added)
    for piece in (labels == label for label in np.flatnonzero(areas > 4 * STEP**2)):
        points = _points(piece)
        on_axis = np.ptp(np.sign((points - middle) @ across)) > 0
        if not on_axis and sample_points(twins, _mirrored(points, middle, across), 0).mean() < 0.4:
            alone |= piece
    return alone
