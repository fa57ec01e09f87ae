"""A sheet that shows a product from all round, under its photos."""

import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import Array, Box, Poses, Product
from mvhoi.product.cameras.angles import camera_rotations
from mvhoi.vision.crops import tight_on_white
from mvhoi.vision.image import mix, to_bytes, to_float
from mvhoi.vision.shader import Shader
from mvhoi.vision.shading import developed, lit

COLUMNS = 4
# Azimuths and elevations: the sides, and the corners from above and below.
VIEWS = (0, 8), (90, 8), (180, 8), (270, 8), (40, 35), (130, 35), (220, -30), (320, 65)
GROUND, KEY, DISTANCE = 0.82, np.array([-0.2, 0.22, 0.25]), 7


def framing(vertices: Array, degrees: Array, side: int) -> Poses:
    """Cameras at azimuths and elevations (N, 2), which all show the whole product at one scale."""
    rotations, count = camera_rotations(np.radians(np.c_[degrees, np.zeros(len(degrees))])), len(degrees)
    poses = Poses(
        rotations,
        np.zeros((count, 2)),
        np.ones(count),
        np.full(count, 1 / DISTANCE / np.linalg.norm(vertices, axis=1).max()),
    )
    drawn = poses.project(vertices)[..., :2]
    scale = side / 1.1 / np.ptp(drawn, axis=1).max()
    return Poses(
        rotations, (side - 1 - scale * (drawn.min(1) + drawn.max(1))) / 2, scale * poses.scale, poses.perspective
    )


def turntable(product: Product, side: int = 400) -> Array:
    """uint8 RGB."""
    shader, poses = Shader(product, see_through=True), framing(product.vertices, np.array(VIEWS), side)
    ground = np.full((side, side, 3), GROUND, np.float32)
    photos = [to_float(tight_on_white(cutout, side)) for cutout in product.cutouts]
    tiles = [mix(ground, photo[..., :3], photo[..., 3]) for photo in photos] + [ground] * (-len(photos) % COLUMNS)
    for surface in mapped(lambda view: shader.g_buffer(poses[view], Box(0, 0, side, side)), range(len(poses))):
        tiles.append(mix(ground, *developed(lit(surface, KEY), np.ones(3), np.zeros(3))))
    return to_bytes(np.vstack([np.hstack(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS)]))
