"""Moving a hand's own pixels into its new grip, by the motion of its fitted mesh."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mvhoi.core.types import WINDOW, Array, Box, Hands, Track
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import blur, push_pull, ramp, times
from mvhoi.vision.masks import distance_transform, faded_square
from mvhoi.vision.raster import rasterise
from mvhoi.vision.skinning import hand_model, size_of

SIDE = WINDOW // 4  # At which the motion is worked out.
FOREARM = -0.1, -0.01  # Metres from the wrist, over which the arm comes to follow the hand.
# Metres, of the hand: the sigma of the motion's smoothing, and how far beyond the mesh pixels follow it.
SMOOTHING, REACH = 0.005, (0.05, 0.02)
BORDER = 0.14  # Of the window.
BEHIND = 0.02  # What a hidden part of the mesh counts for, beside one that shows.
LEAST_SHIFT = 0.3  # Pixels of the window.


@dataclass(frozen=True, eq=False)
class HandMotion:
    window: Box
    field: Array  # (SIDE, SIDE, 3): where each pixel comes from, in the frame's pixels, and how much nearer it is now

    @classmethod
    def of(cls, track: Track, hands: Hands, index: int, shows: Array) -> Self | None:
        """None if the hands stay as they were filmed. `shows` (SIDE, SIDE) is where the product leaves them in view."""
        window, model, filmed = track.window(index), hand_model(), track.hands
        view, size = track.poses[index].unturned().in_crop(window, SIDE), 0.0
        field, nearest = np.zeros((SIDE, SIDE, 3), np.float32), np.full((SIDE, SIDE), -np.inf)
        for side in np.flatnonzero(filmed.present[index]).tolist():
            (before, faces), (after, _) = (
                model.mesh(one.frames[index, side], one.angles[index, side]) for one in (filmed, hands)
            )
            after = before + (after - before) * ramp(model.vertices[:, 1:2], *FOREARM)
            start, end = view.project(before)[0], view.project(after)[0]
            raster = rasterise(after, faces, view, (SIDE, SIDE))
            drawn = raster.interpolate(np.c_[(start - end) * (window.width / SIDE, window.width / SIDE, -1), end[:, 2]])
            nearer = raster.covered & (drawn[..., 3] > nearest)
            field[nearer], nearest[nearer] = drawn[nearer, :3], drawn[nearer, 3]
            size = size_of(filmed.frames[index, side]) * view.scale[0]
        if np.abs(field[..., :2]).max() < LEAST_SHIFT * window.width / WINDOW:
            return None
        covered = nearest > -np.inf
        field = blur(push_pull(field, covered * np.maximum(shows, BEHIND)), SMOOTHING * size)
        # Nothing is known of an arm beyond the window, so it stays put there.
        inside = faded_square(SIDE, BORDER * SIDE, 2)
        return cls(window, times(field, inside * ramp(distance_transform(~covered) / size, *REACH)))

    def moving(self) -> Array:
        """(SIDE, SIDE) in 0..1."""
        return ramp(np.abs(self.field[..., :2]).max(-1) * WINDOW / self.window.width, LEAST_SHIFT, 3 * LEAST_SHIFT)

    def within(self, box: Box) -> tuple[Array, Array, Array]:
        """For a box of whole pixels: the places in it that they come from, their gain in z, and `moving`."""
        size = int(box.width), int(box.height)
        field = recrop(np.dstack([self.field, self.moving()]), self.window, box, size)
        places = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))
        return places + field[..., :2], field[..., 2], field[..., 3]
