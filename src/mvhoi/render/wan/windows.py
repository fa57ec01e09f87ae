"""The part of each frame that is generated."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from mvhoi.core.types import Array, Box

ROOM = 1.5  # A window's side over that of all it must hold, which leaves room for the hand.
CALM = 12  # Frames over which the window looks ahead and back.


def _envelope(values: Array) -> Array:
    """A smooth curve that stays above the values."""
    highest = maximum_filter1d(values, 2 * CALM + 1, axis=0, mode="nearest")
    return gaussian_filter1d(highest, CALM / 3, axis=0, mode="nearest", radius=CALM)


def steady_windows(corners: Array, size: tuple[int, int]) -> list[Box]:
    """Squares that hold boxes (T, 2, 2) of successive frames, move slowly, and keep inside the frame if they can."""
    corners = np.clip(corners, 0, size)
    low, high = -_envelope(-corners[:, 0]), _envelope(corners[:, 1])
    own = _envelope(np.ptp(corners, axis=1).max(1))
    sides = _envelope(np.maximum(ROOM * own, (high - low).max(1) + 0.25 * own)).clip(16, max(size))[:, None]
    spare = np.array(size) - sides
    origins = np.clip((low + high - sides) / 2, np.minimum(spare, 0), np.maximum(spare, 0))
    return [Box(x, y, side, side) for x, y, side in np.c_[origins, sides].tolist()]
