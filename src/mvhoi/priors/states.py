"""The paper's object states: the product alone on white, framed by its bounding ball. Every anchor has this form."""

import numpy as np

from mvhoi.core.types import Array, Box, Poses, Product
from mvhoi.vision.crops import layer_on_white
from mvhoi.vision.shader import Shader

HALF_SIDE, DISTANCE = 1.06, 7.0  # Of a state's window and of its camera, in radii of the ball.


def centred_pose(rotation: Array, side: int, scale: float, perspective: float) -> Poses:
    """One pose, with its origin in the middle of a square picture."""
    return Poses(rotation[None], np.full((1, 2), (side - 1) / 2), np.array([scale]), np.array([perspective]))


def ball_pose(rotation: Array, side: int, distance: float = DISTANCE) -> Poses:
    """The unit ball's pose in a state."""
    return centred_pose(rotation, side, side / 2 / HALF_SIDE, 1 / distance)


class States:
    def __init__(self, product: Product) -> None:
        self._shader = Shader(product)
        self._middle = (product.vertices.min(0) + product.vertices.max(0)) / 2
        self._radius = float(np.linalg.norm(product.vertices - self._middle, axis=1).max())

    def drawn(self, rotation: Array, side: int) -> Array:
        """uint8 RGBA, rendered from the product's mesh and photos."""
        pose = ball_pose(rotation, side).of_part(np.eye(3), -self._middle / self._radius, 1 / self._radius)
        return layer_on_white(self._shader.draw(pose, Box(0, 0, side, side)))

    def box(self, pose: Poses) -> Box:
        """The part of the frame that a state covers, for the product in one pose."""
        ball = pose.of_part(np.eye(3), self._middle, self._radius)
        return Box.square(ball.centre[0], 2 * HALF_SIDE * ball.scale[0])
