"""The soft depth test between a hand and what it holds."""

from mvhoi.core.types import Array
from mvhoi.vision.image import ramp

BEHIND, BEFORE = -0.08, -0.03  # In the old object's units.


def dividing(front: Array, back: Array) -> Array:
    """The z within a solid that hands are tested against. None is inside it, so this leaves room for error.

    It is nearer the back, since a finger that is wrongly hidden looks worse than one that wrongly shows.
    """
    return back + 0.25 * (front - back)


def in_front_of(z: Array, divide: Array) -> Array:
    return ramp(z - divide, BEHIND, BEFORE)
