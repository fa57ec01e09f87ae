"""A product's rotation in a picture of it, by render-and-compare: a coarse grid, and then a pattern search."""

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Array, Box, Cutout, Poses, Product
from mvhoi.priors.states import centred_pose
from mvhoi.vision.crops import tight_on_white
from mvhoi.vision.image import blur, to_bytes, to_float
from mvhoi.vision.shader import Shader

SIDE, SIGMA = 40, 0.8  # Pixels: the size at which pictures are compared, and their blur at it.
DRAWN_SIDE = 3 * SIDE  # Pixels: the product is drawn larger, and cropped to its silhouette.
RADIUS = 0.46  # Of its bounding ball, in sides of the picture.
USUAL_PERSPECTIVE = 0.15  # That radius over the camera's distance.
GRID = Rotation.from_euler(
    "yxz", [(yaw, elevation, 0) for yaw in range(0, 360, 15) for elevation in (-50, -25, 0, 25, 50)], degrees=True
).as_matrix()
STARTS = 4  # The best rotations of the grid, from which the search is run.
STEPS, MOVES = np.radians([24, 12, 6, 3]), 3  # The search's step sizes, and the most moves at each.
AXES = np.vstack([np.eye(3), -np.eye(3)])


def _template(cutout: Cutout) -> Array:
    return blur(to_float(tight_on_white(cutout, SIDE)), SIGMA)


class Lookalike:
    def __init__(self, product: Product) -> None:
        self._shader, self._radius = Shader(product), product.radius

    def pose(self, rotation: Array, side: int) -> Poses:
        """The product in the middle of a square."""
        return centred_pose(rotation, side, *np.array([RADIUS * side, USUAL_PERSPECTIVE]) / self._radius)

    def cutout(self, rotation: Array, side: int) -> Cutout:
        layer = self._shader.draw(self.pose(rotation, side), Box(0, 0, side, side), samples=1)
        return Cutout(to_bytes(layer[..., :3]), layer[..., 3] > 0.5)

    def rotation(self, seen: Cutout, near: Array | None = None) -> Array:
        """The rotation (3, 3) in which the product looks most like a picture: near a given one, or anywhere."""
        if near is not None and not seen.mask.any():
            return near
        wanted = _template(seen)

        def error(rotation: Array) -> float:
            return float(np.abs(_template(self.cutout(rotation, DRAWN_SIDE)) - wanted).mean())

        def refined(rotation: Array) -> tuple[float, Array]:
            least = error(rotation)
            for step in STEPS:
                for _ in range(MOVES):
                    candidates = rotation @ Rotation.from_rotvec(step * AXES).as_matrix()
                    errors = list(map(error, candidates))
                    if min(errors) >= least:
                        break
                    least, rotation = min(errors), candidates[np.argmin(errors)]
            return least, rotation

        starts = sorted(GRID, key=error)[:STARTS] if near is None else [near]
        return min(map(refined, starts), key=lambda pair: pair[0])[1]
