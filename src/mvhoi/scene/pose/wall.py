"""An object's near wall, unrolled, where a turn is a shift sideways."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from mvhoi.core.types import Array, Poses
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.matching import SIZE, MatchView
from mvhoi.vision.fitting.solver import Fit
from mvhoi.vision.image import blur, sample
from mvhoi.vision.rotations import about_up, yaw

STEP = np.radians(1.5)  # Of the columns.
AROUND, ALONG = np.arange(-46, 47) * STEP, np.linspace(-0.95, 0.95, 80)
FAINT = 4  # In grey levels.
SCANT = 500  # Cells of overlap.


def unrolled(fit: Fit, match_views: Sequence[MatchView]) -> tuple[Array, Array]:
    """(N, rows, columns): the print on the near wall, and how well each place shows."""
    cylinder, frames = fit.cylinder, len(match_views)
    radii = np.interp(
        ALONG,
        cylinders.LEVELS,
        np.minimum(cylinder.parameters[cylinders.WIDTHS], cylinder.parameters[cylinders.DEPTHS]),
    )[:, None]
    heights = ALONG[:, None] * cylinder.extent[1]
    wall = np.stack(np.broadcast_arrays(radii * np.sin(AROUND), heights, radii * np.cos(AROUND)), -1)
    upright = fit.poses[:frames].of_part(cylinder.rotation, cylinder.origin)
    facing = upright.rotation @ about_up(yaw(upright.rotation))
    poses = Poses(facing, upright.centre, upright.scale, upright.perspective)
    strips = []
    for i, match_view in enumerate(match_views):
        at = poses[i].in_crop(match_view.box, SIZE).project(wall.reshape(-1, 3))[0, :, :2]
        strips.append(sample(blur(match_view.levels[0], 0.7), at.reshape(*wall.shape[:2], 2), outside=0))
    grey, visible = np.moveaxis(np.array(strips), -1, 0)
    return grey, (visible > 250) * np.cos(AROUND).astype(np.float32)


def without_bands(grey: Array, weight: Array) -> Array:
    """What runs right round looks the same from every side."""
    return grey - (grey * weight).sum(2, keepdims=True) / (weight.sum(2, keepdims=True) + 1e-6)


def resemblance(grey: Array, weight: Array) -> tuple[Array, Array]:
    """How well each later wall matches the first, from 0 to 1, and by how many radians its print has moved right."""
    size, rows, columns = (90, 120), np.arange(-4, 5), np.arange(-16, 17)
    grey = without_bands(grey, weight)
    ink, energy, shown = (fft.rfft2(each * weight, size) for each in (grey, grey**2 + FAINT**2, 1))

    def shifted_sums(first: Array, second: Array) -> Array:
        return fft.irfft2(first[0].conj() * second[1:], size)[:, rows[:, None], columns]

    scale = np.maximum(shifted_sums(energy, shown), 0) * np.maximum(shifted_sums(shown, energy), 0)
    alike = (shifted_sums(ink, ink) / np.sqrt(scale + (SCANT * FAINT**2) ** 2)).max(1)
    return alike.max(1), STEP * columns[alike.argmax(1)]
