"""A track's mask of the object, moved from its window into the whole frame."""

import numpy as np

from mvhoi.core.types import Array, Box, Track
from mvhoi.vision.crops import recrop


def mask_in_frame(track: Track, index: int, size: tuple[int, int] | None = None, level: int = 127) -> Array:
    """(height, width) bool, by default at the clip's size: where alpha is above `level`. Empty if it is not seen."""
    size = size or track.size
    if not track.seen[index]:
        return np.zeros(size[::-1], bool)
    return recrop(track.layers[index].mask, track.window(index), Box(0, 0, *track.size), size, outside=0) > level
