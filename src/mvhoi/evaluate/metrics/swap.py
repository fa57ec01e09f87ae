"""Which pixels a swap has visibly changed."""

import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.flow import optical_flow
from mvhoi.vision.image import pixel_grid, sample

PAINTED = 24  # A change in some channel, out of 255, that is plain to see.
ROUND_TRIP = 2  # Pixels by which flow there and back may miss. A covered pixel has no way back.


def changed(first: Array, second: Array) -> Array:
    """(H, W) bool: where two uint8 pictures plainly differ."""
    return np.abs(first.astype(np.int16) - second).max(-1) > PAINTED


def lost(before: Array, after: Array) -> Array:
    """(S, S) bool: the pixels of `before` that are neither where they were nor anywhere that optical flow took them."""
    forwards, backwards = optical_flow(before, after), optical_flow(after, before)
    places = pixel_grid(len(before)) + forwards
    returns = np.linalg.norm(forwards + sample(backwards, places), axis=2) < ROUND_TRIP
    return changed(before, after) & (changed(before, sample(after, places)) | ~returns)
