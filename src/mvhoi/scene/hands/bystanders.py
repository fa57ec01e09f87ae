"""Skin beside the object that is no hand. Masks are at HALF size."""

from collections.abc import Sequence

import numpy as np

from mvhoi.core.types import Array
from mvhoi.scene.tracking.frames import HALF, TrackedFrame, step_of
from mvhoi.vision.image import pixel_grid
from mvhoi.vision.masks import bounds, components, grow, touching

FINGERTIP = 12  # The fewest pixels of the object that one hides.
TOP = 0.22  # Of an outline's height. A lid there may be of a neck's colour, so it is no sign of a finger.


def head_above(skin: Array, full: Array, inner: Array) -> Array:
    """The skin that comes down from straight above an object's outline, and has no finger over its inner wall."""
    (x, y), (width, height) = bounds(full)
    columns, rows = np.moveaxis(pixel_grid(HALF), -1, 0)
    overhead = (rows < max(y - 0.75 * height, 3)) & (np.abs(columns - x) < 0.5 * max(width, 0.5 * height))
    solid, wall = grow(skin, -2), inner & (rows > y + (TOP - 0.5) * height)
    high = rows < y - 0.15 * height  # A hand lower down may lie against the chest.
    labels, areas = components(solid)
    fingered = np.bincount(labels[solid & wall], minlength=len(areas)) > FINGERTIP
    return grow(touching(solid, overhead) & ~fingered[labels], 3) & ~wall & high


def left_behind(run: Sequence[TrackedFrame], place: int, skin: Array, gripping: Array) -> Array:
    """The pieces of skin that stay where they are while the object moves, as a neck does."""
    before, now = run[max(place - 1, 0)], run[min(max(place, 1), len(run) - 1)]
    if before is now or now.to_previous is None:
        return np.zeros_like(skin)
    steps = now.box.from_crop(pixel_grid(HALF), HALF) - before.box.from_crop(now.to_previous, HALF)
    moved, clear = step_of(before, now), run[place].distance < -10
    if np.linalg.norm(moved) < 0.25 * now.box.width / HALF:
        return np.zeros_like(skin)
    labels, areas = components(skin & (run[place].distance < 0) & ~gripping)
    along = (np.linalg.norm(steps, axis=-1) < 0.45 * np.linalg.norm(moved)) & clear
    staying, counted = (np.bincount(labels[part], minlength=len(areas)) for part in (along, clear))
    return ((staying > 0.6 * counted) & (areas > 0)).take(labels)
