"""What the product mirrors, and what it bends if it is glass."""

import numpy as np

from mvhoi.core.types import Y_UP, Array
from mvhoi.vision.image import blur, resize, sample
from mvhoi.vision.shading import GBuffer

BENDING = 0.45  # Of a glass body's radius, at its rim.
ROOM_SIDE, ROOM_SIGMA, BRIGHTEST = 64, 2, 1.5  # Of the sphere map.


def room_in(plate: Array, white: Array) -> Array:
    """A sphere map of linear light, from a square round the product.

    A surface that turns away mirrors what is beside it. The room behind the camera is taken to be alike.
    """
    return blur(np.square(resize(plate, ROOM_SIDE) / white), ROOM_SIGMA).clip(0, BRIGHTEST)


def refracted(plate: Array, surface: GBuffer, radius: float) -> Array:
    """The plate through a glass body of this radius in pixels, which is a lens."""
    places = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in plate.shape[1::-1])))
    return sample(plate, places - blur(surface.normals[..., :2], 1.5) * Y_UP * BENDING * radius)
