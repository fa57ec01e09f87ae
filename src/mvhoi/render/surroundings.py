"""The light that passes between the product and the scene: shadows, what it mirrors, and what it bends as glass."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mvhoi.core.types import Y_UP, Array, Box
from mvhoi.render.cleared import Cleared
from mvhoi.render.shadows import SIDE, Shadows, Table, rim
from mvhoi.vision.image import blur, resize, sample
from mvhoi.vision.shading import GBuffer

RECAST = 0.04  # The sigma, in sides of the maps, that takes the shape out of the old shadow.
FAINTEST = 0.02  # A shadow that takes less leaves the picture exactly as it was.
ROOM_SIDE, ROOM_SIGMA, BRIGHTEST = 64, 2, 1.5  # Of the sphere map.
BENDING = 0.45  # Of a glass body's radius, at its rim.


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Maps of a square round the product."""

    square: Box
    gain: Array  # of the plate, in the product's shadow
    open_to: Array  # the shares of the key light and of the ambient that reach the product
    room: Array  # a sphere map of linear light

    @classmethod
    def of(
        cls,
        square: Box,
        scene: Cleared,
        divide: Array,
        silhouette: Array,
        shadows: Shadows,
        table: Table | None,
        white: Array,
    ) -> Self:
        """The maps that are given are of that square too. `divide` is the z that hands are tested against."""
        hands, front = scene.occluders, scene.before(divide, silhouette)
        gain = 1 - (hands - front) * (1 - shadows.gain(shadows.on_hands(silhouette)))
        if table:
            gain *= 1 - (1 - hands) * (1 - shadows.gain(shadows.on_table(table)))
        # How far off any other backdrop is, only the old shadow tells. The new one falls there too, without a shape.
        old = blur(scene.shadow.mean(-1), RECAST * SIDE)
        gain *= np.exp(old * (1 - hands) * (1 - (table.sure if table else 0)) * rim())
        # A surface that turns away mirrors what is beside it. The room behind the camera is taken to be alike.
        room = blur(np.square(resize(scene.plate, ROOM_SIDE) / white), ROOM_SIGMA).clip(0, BRIGHTEST)
        return cls(square, np.minimum(gain + FAINTEST, 1), shadows.on_product(front), room)

    def deepened(self, strength: float) -> Self:
        return replace(self, gain=self.gain**strength, open_to=np.maximum(self.open_to, 0) ** strength)


def refracted(plate: Array, surface: GBuffer, radius: float) -> Array:
    """The plate through a glass body of this radius in pixels, which is a lens."""
    places = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in plate.shape[1::-1])))
    return sample(plate, places - blur(surface.normals[..., :2], 1.5) * Y_UP * BENDING * radius)
