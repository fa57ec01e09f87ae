"""The cameras of a round product from the print that its photos share, since its outline is the same from all sides."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mvhoi.core.types import Array, Box, Poses
from mvhoi.product.cameras.angles import camera_angles
from mvhoi.product.cameras.overlap import CONVINCING, Strip, refine_azimuths
from mvhoi.product.cameras.sides import is_side_view
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder
from mvhoi.vision.fitting.matching import MatchView, match, on_cylinder, pick_points
from mvhoi.vision.fitting.solver import TURN, Fit, Residuals, Term, pose_columns, solve
from mvhoi.vision.fitting.terms import DIRECTIONS, OnSurface, Silhouettes, lens_prior, shape_priors
from mvhoi.vision.rotations import about_up, rotvec_between

OVERLAP_SLACK = np.radians(50)  # How far from the expected angle two photos' overlap is sought.
MIRRORED_MARGIN = 0.12  # Correlation by which the overlaps must improve for left and right to be exchanged.
LEAST_MATCHES = 6  # For each photo, or the outlines' cameras stand.
ROTATION_SIGMAS, PERSPECTIVE_SIGMA = np.radians([5, 5, 2]), 0.2  # About the viewer's axes; and of its log.
SILHOUETTE_SIGMA, SILHOUETTE_SCALE = 2, 3  # Pixels of a match view, and sigmas.
SURFACE_SIGMA, SHAPE_WEIGHT = 0.01, 0.5


def _by_overlaps(photos: Array, fit: Fit, may_mirror: bool) -> tuple[Fit, float, bool]:
    """Turned so that neighbouring photos' unrolled walls correlate best. Also that correlation, and if it mirrored."""
    angles = camera_angles(fit.poses.rotation)
    sides, azimuths = np.flatnonzero(is_side_view(angles)), angles[:, 0].copy()
    if len(sides) < 2:
        return fit, 0, False
    strips = [Strip.of(photos[i], fit.poses[i], azimuths[i], fit.cylinder) for i in sides]
    ways = [refine_azimuths(strips, way * azimuths[sides], OVERLAP_SLACK) for way in (1, -1)[: 1 + may_mirror]]
    mirrored = ways[-1][1] > max(ways[0][1] + MIRRORED_MARGIN, CONVINCING)
    azimuths[sides], correlation = ways[mirrored]
    rotation = fit.poses.rotation @ about_up(angles[:, 0] - azimuths)
    return replace(fit, poses=replace(fit.poses, rotation=rotation)), correlation, mirrored


def _by_matches(views: Sequence[MatchView], start: Fit) -> tuple[Fit, int]:
    """Bundle adjustment with patch matches between every pair of photos, and how many there were."""
    count, fit, points = len(views), start, pick_points(views, list(range(len(views))))
    reach, pixels = np.stack([view.reach for view in views]), np.array([view.pixel for view in views])
    by_turn = [(pose_columns(np.arange(count))[:, TURN], np.diag(1 / ROTATION_SIGMAS)[None])]
    priors: list[Term] = [
        Silhouettes(reach, SILHOUETTE_SIGMA * pixels, np.ones((count, len(DIRECTIONS))), *[SILHOUETTE_SCALE] * 2),
        lambda now: Residuals(
            rotvec_between(start.poses.rotation, now.poses.rotation) / ROTATION_SIGMAS, lambda: by_turn
        ),
        lens_prior(start.poses.perspective[0], PERSPECTIVE_SIGMA),
        *shape_priors(start.cylinder, SHAPE_WEIGHT),
    ]
    for _ in range(2):
        fit = on_cylinder(fit, points, views)
        matches = match(fit, points, views, ~np.eye(count, dtype=bool), far=False)
        fit = solve(fit, [*priors, matches, OnSurface(points, SURFACE_SIGMA)], cylinders.DEFINED, 6)[0]
    return fit, len(matches.point)


def registered(
    photos: Array, bodies: Sequence[Array], cylinder: GeneralisedCylinder, poses: Poses, circular: bool
) -> tuple[Poses, bool] | None:
    """Better poses if the print gives any, and whether left and right were exchanged.

    An oval's print is foreshortened at its narrow sides, so only a `circular` one's walls are unrolled.
    """
    fit, box, correlation, mirrored = Fit(poses, cylinder, np.empty(0)), Box(0, 0, *photos.shape[1:3]), 0.0, False
    views = [MatchView.of(photo[..., :3].copy(), body, box) for photo, body in zip(photos, bodies, strict=True)]
    if circular:
        fit, correlation, mirrored = _by_overlaps(photos, fit, may_mirror=True)
    matched, count = _by_matches(views, fit)
    if count < LEAST_MATCHES * len(photos):
        return (fit.poses, mirrored) if correlation else None
    # With the elevations and the distance known from matches, a second search finds overlaps that the first missed.
    return (_by_matches(views, _by_overlaps(photos, matched, False)[0])[0] if circular else matched).poses, mirrored
