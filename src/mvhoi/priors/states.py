"""The product alone on white, framed by its bounding ball: the form in which every prior hands over its anchors."""

import numpy as np

from mvhoi.core.types import Array, Box, Poses, Product
from mvhoi.vision.crops import layer_on_white
from mvhoi.vision.shader import Shader

HALF_SIDE, DISTANCE = 1.06, 7.0  # Of a state's window and of its camera, in radii of the ball.


class States:
    def __init__(self, product: Product) -> None:
        self._shader = Shader(product)
        self._middle = (product.vertices.min(0) + product.vertices.max(0)) / 2
        self._radius = float(np.linalg.norm(product.vertices - self._middle, axis=1).max())

    def drawn(self, rotation: Array, side: int) -> Array:
        """uint8 RGBA of the product's own shape and photos."""
        ball = np.full((1, 2), (side - 1) / 2), np.array([side / 2 / HALF_SIDE]), np.array([1 / DISTANCE])
        pose = Poses(rotation[None], *ball).of_part(np.eye(3), -self._middle / self._radius, 1 / self._radius)
        return layer_on_white(self._shader.draw(pose, Box(0, 0, side, side), np.zeros(3)))

    def box(self, pose: Poses) -> Box:
        """The part of the frame that a state covers, for the product in one pose."""
        ball = pose.of_part(np.eye(3), self._middle, self._radius)
        return Box.square(ball.centre[0], 2 * HALF_SIDE * ball.scale[0])
