"""Which pixels a swap has visibly changed."""

import numpy as np

from mvhoi.core.types import Array

PAINTED = 24  # A change in some channel, out of 255, that is plain to see.


def changed(first: Array, second: Array) -> Array:
    """(H, W) bool: where two uint8 pictures plainly differ."""
    return np.abs(first.astype(np.int16) - second).max(-1) > PAINTED
