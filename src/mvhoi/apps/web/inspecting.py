"""The new product by itself: its photos' cut-outs and sides, and the turntable."""

from pathlib import Path

import numpy as np

from mvhoi.apps.web.footage import open_product, remembered
from mvhoi.core.types import Array, Box, Poses
from mvhoi.product.cameras.angles import camera_angles, camera_rotations
from mvhoi.product.cameras.sides import view_name
from mvhoi.product.turntable import DISTANCE, GROUND, KEY
from mvhoi.vision.image import mix, to_bytes, to_float
from mvhoi.vision.shader import Shader
from mvhoi.vision.shading import developed, lit

TURNTABLE_SIDE, TURNTABLE_FILL = 560, 0.47  # Pixels, and the product's radius over that.
SQUARES, SQUARE_GREYS, FADED = 40, (0.55, 0.7), 0.22  # The chequerboard behind a cut-out, and what shows of the rest.


def sides_of(product: Path) -> list[str]:
    """The side that each photo was found to show."""
    angles = camera_angles(open_product(product).views.rotation)
    return [view_name(azimuth, elevation) for azimuth, elevation, _ in angles[: len(open_product(product).photos)]]


@remembered
def _shader(product: Path) -> Shader:
    return Shader(open_product(product), see_through=True)


def turned(product: Path, azimuth: float, elevation: float) -> Array:
    """uint8 RGB, from angles in degrees. The scale is the same from every side."""
    side, per_radius = TURNTABLE_SIDE, np.ones(1) / open_product(product).radius
    rotation, centre = camera_rotations(np.radians([[azimuth, elevation, 0]])), np.full((1, 2), (side - 1) / 2)
    pose = Poses(rotation, centre, TURNTABLE_FILL * side * per_radius, per_radius / DISTANCE)
    light = lit(_shader(product).g_buffer(pose, Box(0, 0, side, side)), KEY)
    return to_bytes(mix(np.full((side, side, 3), GROUND, np.float32), *developed(light, np.ones(3), np.zeros(3))))


def on_chequerboard(picture: Array, mask: Array) -> Array:
    y, x = np.indices(mask.shape) * SQUARES // max(mask.shape)
    board = np.repeat(np.array(SQUARE_GREYS, np.float32)[(x + y) % 2, None], 3, -1)
    return to_bytes(mix(board, to_float(picture[..., :3]), np.where(mask, 1, FADED)))
