"""Measures that need a generated scene's true rotations, masks and swapped frames."""

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Array
from mvhoi.evaluate.metrics.swap import PAINTED, changed


def rotation_errors(found: Array, truth: Array) -> Array:
    """Degrees between rotations (T, 3, 3)."""
    return np.degrees(Rotation.from_matrix(found @ truth.mT).magnitude())


def painted_over(result: Array, source: Array, truth: Array, fingers: Array) -> Array:
    """The finger pixels of a result that look neither as they did nor as they do in the true swap.

    Either will do, since a finger's soft edge takes some colour from whichever product is behind it.
    """
    return fingers & changed(result, source) & changed(result, truth)


def left_showing(result: Array, source: Array, truth: Array, old: Array) -> Array:
    """The old object's pixels that still look just as they did, although the true swap plainly changes them."""
    return old & (np.abs(result.astype(np.int16) - source).max(-1) <= PAINTED // 4) & changed(source, truth)
