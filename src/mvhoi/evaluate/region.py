"""The place round the hand and the object in which results are compared."""

from dataclasses import dataclass
from functools import cached_property

from mvhoi.core.types import WINDOW, Array, Box, Track
from mvhoi.vision.crops import recrop
from mvhoi.vision.masks import grow, hull

MARGIN = 1.15  # Times the track's window, for a product that is larger than the old object.
SOFT_EDGE = 2  # Pixels of the region by which a mask is eroded, to leave out mixed ones.
FINGER_REACH = 12  # Pixels of the region from the object's convex hull, within which a hand counts as its fingers.


@dataclass(frozen=True, eq=False)
class Region:
    """Of one frame. Masks are (WINDOW, WINDOW) bool, and come from the source alone."""

    track: Track
    index: int

    @cached_property
    def box(self) -> Box:
        window = self.track.window(self.index)
        return Box.square(window.centre, MARGIN * window.width)

    @cached_property
    def _masks(self) -> list[Array]:
        layers, window = self.track.layers[self.index], self.track.window(self.index)
        return [recrop(layer, window, self.box, WINDOW, outside=0) > 127 for layer in (layers.mask, layers.hand)]

    @property
    def old(self) -> Array:
        return self._masks[0]

    @cached_property
    def fingers(self) -> Array:
        """The hand's pixels on or beside the old object, without their soft edge."""
        return grow(self._masks[1], -SOFT_EDGE) & grow(hull(self.old), FINGER_REACH)
