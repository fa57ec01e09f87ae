"""Standing the new product where the old object is."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from mvhoi.errors import InputError
from mvhoi.priors.rigid.guess import about_up
from mvhoi.types import Y_UP, Anchors, Poses, Product, Track

TALLEST = 1.35  # Times the old object's height; a thin product would otherwise tower over the hand.


@dataclass(frozen=True)
class Adjustments:
    turn: float = 0  # degrees about the product's own axis; positive moves its front to the viewer's right
    scale: float = 1
    offset: tuple[float, float] = (0, 0)  # pixels right and down, in the frame where the object was pointed out

    def __post_init__(self) -> None:
        if np.shape(self.offset) != (2,) or not np.isfinite([self.turn, *self.offset]).all():
            raise InputError("--turn must be a number of degrees, and --offset two numbers, X,Y")
        if not 0.1 <= self.scale <= 5:
            raise InputError(f"--scale must be from 0.1 to 5, not {self.scale:g}")


def rigid_anchors(track: Track, product: Product, adjustments: Adjustments) -> Anchors:
    """The product keeps its proportions, is as wide as the grip, and has its held part where the old one's was."""
    turn = np.radians(adjustments.turn)
    width = np.hypot(product.extent[0] * np.cos(turn), product.extent[2] * np.sin(turn))
    pinched = min(track.grip[0], track.grip[-1]) > 0.1  # Hands bear on both ends, so it cannot be taller.
    size = (
        min(track.extent[0] / width, (1.04 if pinched else TALLEST) * track.extent[1] / product.extent[1])
        * adjustments.scale
    )
    # A hand that is mostly below the middle is taken to bear the object's base.
    held_at = np.clip(2 * track.grip @ np.linspace(-1, 1, len(track.grip)), -1, 1)
    origin = np.array([0, held_at * (track.extent[1] - size * product.extent[1]), 0])
    start = track.poses[track.at]
    origin += np.r_[np.array(adjustments.offset) * Y_UP / start.scale[0], 0] @ start.rotation[0]
    poses = track.poses.of_part(about_up(turn), origin, size)
    # The camera never enters the product, however large it is made.
    nearest = 0.7 / np.linalg.norm(product.vertices, axis=1).max()
    poses = Poses(poses.rotation, poses.centre, np.abs(poses.scale), np.minimum(np.abs(poses.perspective), nearest))
    facing = poses.rotation[:, 2] @ product.views.rotation[: len(product.photos), 2].T
    return Anchors(poses, softmax(6 * facing, axis=1) * track.seen[:, None])
