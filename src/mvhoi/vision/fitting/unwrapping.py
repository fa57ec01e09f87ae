"""Cylindrical unwrapping of an object's wall, which makes a rotation about its axis a horizontal shift."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mvhoi.core.types import Array, Poses
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder
from mvhoi.vision.fitting.matching import SIZE, MatchView
from mvhoi.vision.fitting.solver import Fit
from mvhoi.vision.image import blur, sample
from mvhoi.vision.rotations import about_up, yaw

STEP = np.radians(1.5)  # Between a strip's columns.
WALL_TOP = 0.95  # Half heights from the middle to a strip's first and last rows.
VALID = 250  # The 8-bit alpha above which a sample lies wholly on the object.

# The strips of `unwrap_views`
ANGLES, LEVELS = np.arange(-46, 47) * STEP, np.linspace(-WALL_TOP, WALL_TOP, 80)
PREFILTER = 0.7  # Gaussian sigma against aliasing, in pixels of a match view.


def wall_pixels(cylinder: GeneralisedCylinder, pose: Poses, levels: Array, angles: Array) -> Array:
    """(levels, angles, 2): where one pose shows a grid on the wall, taken as centred, upright and elliptic."""
    widths, depths = cylinder.profile(levels)
    heights = np.outer(levels * cylinder.extent[1], np.ones_like(angles))
    points = np.dstack([np.outer(widths, np.sin(angles)), heights, np.outer(depths, np.cos(angles))])
    return pose.project(points.reshape(-1, 3))[0, :, :2].reshape(len(levels), -1, 2)


def unwrap_views(fit: Fit, views: Sequence[MatchView]) -> tuple[Array, Array]:
    """Grey levels and weights (N, LEVELS, ANGLES) of the side that faces the camera in each view.

    The weight is the cosine of the viewing angle, or 0 where the wall is occluded.
    """
    cylinder = fit.cylinder.inscribed()
    upright = fit.poses[: len(views)].of_part(cylinder.rotation, cylinder.origin)
    frontal = replace(upright, rotation=upright.rotation @ about_up(yaw(upright.rotation)))
    strips = []
    for i, view in enumerate(views):
        at = wall_pixels(cylinder, frontal[i].in_crop(view.box, SIZE), LEVELS, ANGLES)
        strips.append(sample(blur(view.levels[0], PREFILTER), at, outside=0))
    grey, visible = np.moveaxis(np.array(strips), -1, 0)
    return grey, (visible > VALID) * np.cos(ANGLES).astype(np.float32)


def without_bands(grey: Array, weight: Array) -> Array:
    """Subtract each row's weighted mean, since a band round the object matches at every shift."""
    return grey - (grey * weight).sum(2, keepdims=True) / (weight.sum(2, keepdims=True) + 1e-6)
