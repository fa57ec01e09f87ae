"""The part of each frame that is generated."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from mvhoi.core.types import Array, Box

MARGIN = 1.5  # A window's side over that of the box that it must hold, which leaves room for the hand.
SWEEP_MARGIN = 0.25  # Of that box's side, added to the region that it sweeps when it moves fast.
SMOOTHING = 12  # Frames over which the window looks ahead and back.
LEAST_SIDE = 16  # Pixels


def _envelope(values: Array) -> Array:
    """A smooth upper envelope: a maximum filter, then a Gaussian."""
    highest = maximum_filter1d(values, 2 * SMOOTHING + 1, axis=0, mode="nearest")
    return gaussian_filter1d(highest, SMOOTHING / 3, axis=0, mode="nearest", radius=SMOOTHING)


def steady_windows(corners: Array, size: tuple[int, int]) -> list[Box]:
    """Squares that hold boxes (T, 2, 2) of successive frames, move slowly, and keep inside the frame if they can."""
    corners = np.clip(corners, 0, size)
    low, high = -_envelope(-corners[:, 0]), _envelope(corners[:, 1])
    box_side = _envelope(np.ptp(corners, axis=1).max(1))
    swept = (high - low).max(1) + SWEEP_MARGIN * box_side
    sides = _envelope(np.maximum(MARGIN * box_side, swept)).clip(LEAST_SIDE, max(size))[:, None]
    spare = np.array(size) - sides
    origins = np.clip((low + high - sides) / 2, np.minimum(spare, 0), np.maximum(spare, 0))
    return [Box(x, y, side, side) for x, y, side in np.c_[origins, sides].tolist()]
