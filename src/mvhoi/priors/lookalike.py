"""Finding a product's pose in a picture of it, by drawing it in many."""

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Array, Box, Cutout, Poses, Product
from mvhoi.vision.crops import tight_on_white
from mvhoi.vision.image import blur, to_bytes, to_float
from mvhoi.vision.shader import Shader

SIDE = 40
USUAL_PERSPECTIVE = 0.15
ALL_ROUND = Rotation.from_euler(
    "yxz", [(yaw, rise, 0) for yaw in range(0, 360, 15) for rise in (-50, -25, 0, 25, 50)], degrees=True
).as_matrix()
NUDGES = np.vstack([np.eye(3), -np.eye(3)])


def _looks(cutout: Cutout) -> Array:
    return blur(to_float(tight_on_white(cutout, SIDE)), 0.8)


class Lookalike:
    def __init__(self, product: Product) -> None:
        self._shader, self._radius = Shader(product), np.linalg.norm(product.vertices, axis=1).max()

    def pose(self, rotation: Array, side: int) -> Poses:
        """The product in the middle of a square."""
        scale, perspective = np.array([[0.46 * side], [USUAL_PERSPECTIVE]]) / self._radius
        return Poses(rotation[None], np.full((1, 2), (side - 1) / 2), scale, perspective)

    def cutout(self, rotation: Array, side: int) -> Cutout:
        layer = self._shader.draw(self.pose(rotation, side), Box(0, 0, side, side), np.zeros(3), samples=1)
        return Cutout(to_bytes(layer[..., :3]), layer[..., 3] > 0.5)

    def rotation(self, seen: Cutout, near: Array | None = None) -> Array:
        """The rotation (3, 3) in which the product looks most like a picture: near a given one, or anywhere."""
        if near is not None and not seen.mask.any():
            return near
        wanted = _looks(seen)

        def unlikeness(rotation: Array) -> float:
            return float(np.abs(_looks(self.cutout(rotation, 3 * SIDE)) - wanted).mean())

        def descended(rotation: Array) -> tuple[float, Array]:
            least = unlikeness(rotation)
            for step in np.radians([24, 12, 6, 3]):
                for _ in range(3):
                    tries = rotation @ Rotation.from_rotvec(step * NUDGES).as_matrix()
                    scores = list(map(unlikeness, tries))
                    if min(scores) >= least:
                        break
                    least, rotation = min(scores), tries[np.argmin(scores)]
            return least, rotation

        starts = sorted(ALL_ROUND, key=unlikeness)[:4] if near is None else [near]
        return min(map(descended, starts), key=lambda pair: pair[0])[1]
