"""The fitted hands' meshes, as one window sees them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mvhoi.core.types import Array, Hands, Poses
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.meshes import vertex_normals
from mvhoi.vision.raster import rasterise
from mvhoi.vision.skinning import hand_model

WRIST = -0.02  # Metres along the hand. The fit does not know which way the arm goes from there.
KNUCKLES = 0.085


@dataclass(frozen=True, eq=False)
class DrawnHand:
    side: int
    vertices: Array  # (V, 3) in the viewer's axes about the object's centre
    faces: Array
    view: Poses  # from those to the window at HALF size

    @classmethod
    def all_in(cls, tracked: TrackedFrame, pose: Poses, hands: Hands, place: int) -> list[Self]:
        """The farther hand first."""
        view, frames, model, drawn = pose.unturned().in_crop(tracked.box, HALF), hands.frames[place], hand_model(), []
        for side in sorted(np.flatnonzero(hands.present[place]).tolist(), key=lambda side: frames[side, 2, 3]):
            vertices, faces = model.mesh(frames[side], hands.angles[place, side])
            drawn.append(cls(side, vertices, faces[model.vertices[faces, 1].min(1) > WRIST], view))
        return drawn

    @property
    def normals(self) -> Array:
        return vertex_normals(self.vertices, self.faces)

    def painted(self, values: Array) -> tuple[Array, Array]:
        """Values (V, C) at the vertices as a picture (HALF, HALF, C), and what the hand covers."""
        raster = rasterise(self.vertices, self.faces, self.view, (HALF, HALF))
        return raster.interpolate(values), raster.covered


def depth_of(drawn: list[DrawnHand]) -> tuple[Array, Array]:
    """(HALF, HALF): the z of the nearest of the hands, and what they cover."""
    nearest = np.full((HALF, HALF), -np.inf, np.float32)
    for z, covered in (hand.painted(hand.vertices[:, 2:]) for hand in drawn):
        nearest = np.maximum(nearest, np.where(covered, z[..., 0], -np.inf))
    return np.nan_to_num(nearest, neginf=0), nearest > -np.inf


def behind_object(drawn: list[DrawnHand]) -> Array:
    """(HALF, HALF) of 0 and 1: where the hands are farther off than the object's centre, and their palms.

    If the object shows where a palm is, the palm is behind it, whatever the fit says of its depth.
    """
    z, covered = depth_of(drawn)
    palms = [
        its & (along[..., 0] < KNUCKLES)
        for along, its in (hand.painted(hand_model().vertices[:, 1:2]) for hand in drawn)
    ]
    return np.any([(z < 0) & covered, *palms], 0).astype(np.float32)
