"""A first solid and its cameras, from the network's guesses and the outline of the plainest photo."""

from collections.abc import Sequence

import numpy as np

from mvhoi.core.types import Array, Poses
from mvhoi.product.cameras.angles import camera_rotations
from mvhoi.product.shape.aims import Aims
from mvhoi.product.shape.evidence import MARGIN, SIDE, Sight
from mvhoi.product.shape.forms import Habit, depth_profile
from mvhoi.product.shape.solid import LEAST_HALF, LEVELS, RINGS, ShapeFit, Solid
from mvhoi.product.silhouettes import inflated, row_ends, upright
from mvhoi.vision.fitting.solver import MAX_PERSPECTIVE
from mvhoi.vision.masks import bounds, distance_transform


def _profile(sight: Sight, angles: Array) -> tuple[Array, Array, Array]:
    """At each ring, the outline's half width, its centre and its inflated thickness, over the greatest half width."""
    body = upright(sight.body, angles[2])
    rows, left, right = row_ends(body if body.any() else sight.body)
    # From above, the ends' ellipses take up the first and the last rows.
    reach = 0.97 / (1 + np.abs(np.tan(angles[1])) * (right - left).max() / (np.ptp(rows) + 1) * 0.7)
    at, widest = (rows[0] + rows[-1] - reach * LEVELS * np.ptp(rows)) / 2, (right - left).max() / 2
    middle = ((left + right) / 2 - (left.min() + right.max()) / 2) * np.sign(np.cos(angles[0]))
    columns = (right - left) / 2, middle, inflated(distance_transform(body)).max(1)[rows] + 0.5
    widths, centres, girths = (np.interp(at, rows, column) / widest for column in columns)
    return widths, centres, girths / girths.max()


def first_fit(sights: Sequence[Sight], aims: Aims, habit: Habit) -> tuple[ShapeFit, Array]:
    """Also gives the inflated outline's thickness at each ring."""
    height, long, short = np.exp(np.mean([np.log(sight.impression.size) for sight in sights], 0))
    thinness = np.clip(short / long, *habit.thinness[:2])
    width = np.sqrt(long * short) if thinness == 1 else long
    width, height = np.array([width, height]) / max(width, height)
    rotations = camera_rotations(aims.angles)
    plainest = int(np.abs(rotations[:, 2, 2]).argmax())
    widths, centres, girths = _profile(sights[plainest], aims.angles[plainest])
    # A stiff form starts straight, since a corner view's outline narrows at both ends.
    widths **= min(habit.taper / 0.04, 1)
    depths = habit.by_width * np.log(widths) + depth_profile(habit, girths)
    halves = np.c_[widths, thinness * np.exp(depths - depths.max())] * width
    rings = np.c_[np.log(halves.clip(LEAST_HALF)), centres * width * (habit.wander[0] > 0.1), np.zeros(RINGS)]
    solid, (middles, sizes) = (
        Solid(rings, habit.roundness[0], height),
        np.array([bounds(one.body) for one in sights]).swapaxes(0, 1),
    )

    poses = Poses(rotations, np.zeros((len(sights), 2)), np.ones(len(sights)), np.zeros(len(sights)))
    for _ in range(2):  # The perspective depends on the scale, and changes the outline.
        drawn = poses.project(solid.vertices)[..., :2]
        zoom = np.linalg.norm(sizes, axis=1) / np.linalg.norm(np.ptp(drawn, axis=1), axis=1)
        centre = middles - zoom[:, None] * ((drawn.min(1) + drawn.max(1)) / 2 - poses.centre)
        perspective = np.exp(aims.perspective) * np.mean(zoom * poses.scale) * MARGIN / SIDE
        poses = Poses(rotations, centre, zoom * poses.scale, np.full(len(sights), min(perspective, MAX_PERSPECTIVE)))
    return ShapeFit(solid, poses), girths
