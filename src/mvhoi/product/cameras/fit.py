"""Bundle adjustment of the photos' cameras and a generalised cylinder, against silhouettes and patch matches.

A few photos share too little for structure from motion to start from matches. So ours starts from the sides that their
names give, fits both a box and a round solid, and keeps the likelier.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Array, Box, Poses
from mvhoi.product.cameras.overlap import CONVINCING, Strip, refine_azimuths
from mvhoi.product.cameras.sides import is_side_view
from mvhoi.product.delighting import baked_light
from mvhoi.product.silhouettes import bulges, is_irregular, row_ends
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder
from mvhoi.vision.fitting.matching import MatchView, match, on_cylinder, pick_points
from mvhoi.vision.fitting.solver import TURN, Fit, Residuals, Term, pose_columns, solve
from mvhoi.vision.fitting.terms import DIRECTIONS, OnSurface, Silhouettes, lens_prior, shape_priors
from mvhoi.vision.masks import bounds
from mvhoi.vision.rotations import yaw

# Roundness runs from 0 for a square cross-section to 1 for an ellipse.
BOX, IRREGULAR = 0.07, 0.85  # The roundness that a box, and a toy or the like, is given.
ROUND = 0.5  # Above this, a solid counts as round.
STEEP = 0.8  # Sine of the elevation above which a fitted camera sees an end and not a side.

# Initialisation
DEPTH_WEIGHT = 0.05  # Of the usual depth, where one photo's width has 1.
INITIAL_FILL = 0.95  # The share of a silhouette's height that the solid starts with.

# Priors on the cameras
USUAL_ELEVATION = np.radians(6)  # Of a photo that is meant to be level.
LEVEL_SIGMA, TILTED_SIGMA = np.radians(10), 0.1  # Radians of elevation: for such a photo, and for any other.
SHARED_ELEVATION_SIGMA = np.radians(3)  # Of the level photos' elevations about their mean.
ROLL_SIGMA = np.radians(4)
NAMED_SIGMA, UNNAMED_SIGMA = 7, 15  # Degrees of azimuth: for a photo whose name gives its side, and for any other.
ROUND_SLACK, MATCHED_SLACK = 0.3, 0.5  # Factors on those: in a round solid's silhouette fit, and with patch matches.
USUAL_PERSPECTIVE, PERSPECTIVE_SIGMA = 0.13, 0.2  # One over the camera's distance, and the sigma of its log.
IRREGULAR_PERSPECTIVE = USUAL_PERSPECTIVE / 2  # Assumed where nothing is solved for.
OVERLAP_SLACK = np.radians(50)  # How far from the expected angle two photos' overlap is sought.

# The solver
SILHOUETTE_SIGMA = 2  # Pixels of a match view. It is generous, since errors in neighbouring directions are correlated.
SILHOUETTE_TOLERANCE = 3  # Sigmas: the scale of the robust loss.
SURFACE_SIGMA = 0.01  # Product units: of a matched point's distance from the solid.
ROUND_SHAPE_WEIGHT, BOX_SHAPE_WEIGHT = 0.5, 4  # Of the priors on the shape, such as straight walls.
ROUND_ITERATIONS, BOX_ITERATIONS = 25, 12  # Of Levenberg-Marquardt.
MATCHING_ROUNDS = 2  # Of matching patches and solving again.
FIXED_ROUNDNESS = np.r_[cylinders.DEFINED, cylinders.ROUNDNESS]  # The unknowns that a silhouette fit holds.

# Restarts of a box's fit, which has local minima
BOX_ELEVATIONS = 0, 0.25  # Radians added to every side view.
BOX_MISFIT = 0.3  # Mean silhouette residual, in sigmas, above which a photo's azimuth is restarted.
BOX_RESTARTS, BOX_RESTART_AZIMUTH = 4, 0.17  # The most such photos, and the radians tried to either side.
CORNER_AZIMUTH = 0.5  # Radians tried to either side with one or two photos, which often show two faces each.
CORNER_COST = 8  # Per radian of that, so that a view square on wins a tie.

# Choosing the kind of solid
IRREGULAR_SHARE = 0.3  # Of the side views, that must look irregular for the product to be.
MIRRORED_MARGIN = 0.12  # Correlation by which the overlaps must improve for left and right to be exchanged.
BOX_COST_RATIO = 0.6  # A box wins outright under this share of the round solid's cost.
FLAT = 0.85  # Short over long side of the cross-section, under which it is more often a box than not.
STRAIGHT_ENDS, STRAIGHT_WALLS = 0.05, 0.06  # The largest `bulges` of a box.
FLAT_ALLOWANCE = 0.6  # The share by which the ends of a flat solid may bulge more.
CURVED = 0.1  # Log brightness. A flat face does not darken this much towards both its edges in every photo.

_cost = itemgetter(1)


def camera_rotations(angles: Array) -> Array:
    """(N, 3, 3) from azimuth, elevation and roll (N, 3), in radians."""
    return Rotation.from_euler("yxz", angles * (-1, 1, 1)).as_matrix()


def camera_angles(rotations: Array) -> Array:
    """The inverse of `camera_rotations`."""
    elevations = np.arcsin(rotations[:, 2, 1].clip(-1, 1))
    return np.c_[yaw(rotations), elevations, np.arctan2(-rotations[:, 0, 1], rotations[:, 1, 1])]


def _expected_rotations(angles: Array) -> Array:
    """(N, 3, 3) of cameras that were aimed from these azimuths and elevations (N, 2)."""
    elevations = angles[:, 1] + USUAL_ELEVATION * (angles[:, 1] == 0)
    return camera_rotations(np.c_[angles[:, 0], elevations, np.zeros(len(angles))])


def _rotation_prior(angles: Array, azimuth_sigma: Array) -> Term:
    """Each photo was taken from about these angles (N, 2), and level ones from about the same elevation."""
    count, level, expected = len(angles), angles[:, 1] == 0, _expected_rotations(angles)
    # Of a rotation about each camera's x (elevation), y (azimuth) and z (roll).
    sigmas = np.c_[np.where(level, LEVEL_SIGMA, TILTED_SIGMA), azimuth_sigma, np.full(count, ROLL_SIGMA)]
    elevations = np.eye(3 * count)[::3][level]
    jacobian = np.vstack([np.diag(1 / sigmas.ravel()), (elevations - elevations.mean(0)) / SHARED_ELEVATION_SIGMA])
    columns = pose_columns(np.arange(count))[:, TURN].ravel()

    def term(fit: Fit) -> Residuals:
        errors = Rotation.from_matrix(fit.poses.rotation @ expected.mT).as_rotvec()
        wrapped = (camera_angles(fit.poses.rotation) - camera_angles(expected) + np.pi) % (2 * np.pi) - np.pi
        errors[level] = wrapped[level][:, [1, 0, 2]] * (1, -1, 1)
        return Residuals((jacobian @ errors.ravel())[:, None], lambda: [(columns, jacobian[:, None])])

    return term


def _bounding_boxes(masks: Sequence[Array]) -> tuple[Array, Array]:
    """Their centres (N, 2) and sizes (N, 2)."""
    centres, sizes = zip(*map(bounds, masks), strict=True)
    return np.array(centres), np.array(sizes)


@dataclass(frozen=True, eq=False)
class Cameras:
    fit: Fit
    irregular: bool  # a toy or the like, which a generalised cylinder fits only loosely
    mirrored: bool  # the photos go round the other way from what their names or order said

    @property
    def is_round(self) -> bool:
        return self.fit.cylinder.roundness > ROUND

    @property
    def side_views(self) -> list[int]:
        """The photos that show a side and not an end."""
        return np.flatnonzero(np.abs(self.fit.poses.rotation[:, 2, 1]) < STEEP).tolist()


class _Fitter:
    """The fits that can be made of one set of photos. `angles` are always azimuths and elevations (N, 2)."""

    def __init__(self, photos: Array, bodies: Sequence[Array], named: Array) -> None:
        self._photos, self._bodies, self._named = photos, bodies, named
        box = Box(0, 0, *photos.shape[1:3])
        self._match_views = [
            MatchView.of(np.ascontiguousarray(photo[..., :3]), body, box)
            for photo, body in zip(photos, bodies, strict=True)
        ]

    def _initial(self, angles: Array, roundness: float, heights: Array | None = None) -> Fit:
        """A straight-walled solid that fills the bodies' bounding boxes, or has these heights in pixels."""
        centres, sizes = _bounding_boxes(self._bodies)
        sizes[:, 1] = sizes[:, 1] if heights is None else heights
        sides = is_side_view(angles)
        aspects, usual_depth = (sizes[:, 0] / sizes[:, 1])[sides], cylinders.usual_depth(roundness)
        (width, depth), _ = cylinders.cross_section(aspects, angles[sides, 0], roundness, usual_depth, DEPTH_WEIGHT)
        unit = max(width, depth, 1)
        scale = np.where(sides, sizes[:, 1], sizes[:, 0] / width) * unit / 2 * INITIAL_FILL
        poses = Poses(_expected_rotations(angles), centres, scale, np.full(len(angles), USUAL_PERSPECTIVE))
        return Fit(poses, GeneralisedCylinder.plain(width / unit, 1 / unit, depth / unit, roundness), np.empty(0))

    def _terms(self, fit: Fit, angles: Array, slack: float) -> list[Term]:
        """The silhouettes' term, and then the priors. `slack` scales the azimuths' sigma."""
        pixel = np.array([match_view.pixel for match_view in self._match_views])
        reach = np.stack([match_view.reach for match_view in self._match_views])
        weights = np.ones((len(reach), len(DIRECTIONS)))
        return [
            Silhouettes(reach, SILHOUETTE_SIGMA * pixel, weights, SILHOUETTE_TOLERANCE, SILHOUETTE_TOLERANCE),
            _rotation_prior(angles, np.radians(np.where(self._named, NAMED_SIGMA, UNNAMED_SIGMA) * slack)),
            lens_prior(USUAL_PERSPECTIVE, PERSPECTIVE_SIGMA),
            *shape_priors(fit.cylinder, ROUND_SHAPE_WEIGHT if fit.cylinder.roundness > ROUND else BOX_SHAPE_WEIGHT),
        ]

    def as_round(self, angles: Array, slack: float = 1) -> tuple[Fit, float]:
        """A round solid fitted to the silhouettes, and its cost."""
        start = self._initial(angles, 1)
        return solve(start, self._terms(start, angles, slack), FIXED_ROUNDNESS, ROUND_ITERATIONS)

    def as_box(self, angles: Array) -> tuple[Fit, float]:
        """Likewise a box. Its silhouette widens whichever way it rotates from square on, so both ways are tried."""
        start = self._initial(angles, BOX)
        terms = self._terms(start, angles, 1)

        def restarted(fit: Fit, photos: Array | int, azimuth: float, elevation: float = 0) -> tuple[Fit, float]:
            moved = camera_angles(fit.poses.rotation)
            moved[photos, :2] += azimuth, elevation
            rotation = np.where(is_side_view(angles)[:, None, None], camera_rotations(moved), fit.poses.rotation)
            fit = replace(fit, poses=replace(fit.poses, rotation=rotation))
            return solve(fit, terms, FIXED_ROUNDNESS, BOX_ITERATIONS)

        best = min((restarted(start, np.arange(len(angles)), 0, elevation) for elevation in BOX_ELEVATIONS), key=_cost)
        misfit = np.abs(terms[0](best[0]).values).reshape(len(angles), -1).mean(1)
        for photo in np.flatnonzero(misfit > BOX_MISFIT)[:BOX_RESTARTS]:
            best = min(best, *[restarted(best[0], photo, sign * BOX_RESTART_AZIMUTH) for sign in (-1, 1)], key=_cost)
        return best

    def as_irregular(self, angles: Array) -> Fit:
        """With no solving: the angles are trusted, and the photos are aligned by height and by median centre line."""
        centres, sizes = _bounding_boxes([photo[..., 3] > 127 for photo in self._photos])
        start = self._initial(angles, IRREGULAR, sizes[:, 1])
        centres[:, 0] = [np.median(np.mean(row_ends(body)[1:], 0)) for body in self._bodies]
        scale = np.where(is_side_view(angles), sizes[:, 1] / 2 / start.cylinder.extent[1], start.poses.scale)
        rotations = camera_rotations(np.c_[angles, 0 * scale])
        return replace(start, poses=Poses(rotations, centres, scale, np.full(len(angles), IRREGULAR_PERSPECTIVE)))

    def by_overlaps(self, fit: Fit, angles: Array) -> tuple[Array, float]:
        """The angles at which neighbouring photos' unrolled walls correlate best, and the mean correlation."""
        sides = np.flatnonzero(is_side_view(angles))
        strips = [Strip.of(self._photos[i], fit.poses[i], angles[i, 0], fit.cylinder) for i in sides]
        angles = angles.copy()
        angles[sides, 0], correlation = refine_azimuths(strips, angles[sides, 0], OVERLAP_SLACK)
        return angles, correlation

    def by_matches(self, fit: Fit, angles: Array) -> Fit:
        """Bundle adjustment with patch matches between every pair of photos."""
        points = pick_points(self._match_views, list(range(len(angles))))
        for _ in range(MATCHING_ROUNDS):
            fit = on_cylinder(fit, points, self._match_views)
            matches = match(fit, points, self._match_views, ~np.eye(len(angles), dtype=bool), far=False)
            terms: list[Term] = [*self._terms(fit, angles, MATCHED_SLACK), matches, OnSurface(points, SURFACE_SIGMA)]
            fit = solve(fit, terms, cylinders.DEFINED)[0]
        return fit


def _best_box(fitter: _Fitter, angles: Array) -> tuple[Fit, float]:
    sides, boxes = is_side_view(angles), []
    for azimuth in (0,) if sides.sum() > 2 else (0, -CORNER_AZIMUTH, CORNER_AZIMUTH):
        box, cost = fitter.as_box(angles + np.outer(sides, (azimuth, 0)))
        boxes.append((box, cost + CORNER_COST * abs(azimuth)))
    return min(boxes, key=_cost)


def _looks_like_a_box(photos: Array, bodies: Sequence[Array], correlation: float, flat: bool) -> bool:
    """From side views: straight edges, no shading of a curved wall, and no texture that neighbouring photos share."""
    ends, walls = np.median([bulges(body) for body in bodies], 0)
    shaded = min(baked_light(photo, body)[1] for photo, body in zip(photos, bodies, strict=True)) > CURVED
    straight = ends < STRAIGHT_ENDS * (1 + FLAT_ALLOWANCE * flat) and walls < STRAIGHT_WALLS
    return bool(straight and not shaded and correlation < CONVINCING)


def _refined_round(fitter: _Fitter, fit: Fit, angles: Array) -> Fit:
    """With the elevations and the distance known from matches, a second search finds overlaps that the first missed."""
    fit, angles, sides = fitter.by_matches(fit, angles), angles.copy(), is_side_view(angles)
    angles[sides, 0] = camera_angles(fit.poses.rotation)[sides, 0]
    refined = fitter.by_overlaps(fit, angles)[0]
    correction = camera_rotations(np.outer((refined - angles)[:, 0], (1, 0, 0)))
    return fitter.by_matches(replace(fit, poses=replace(fit.poses, rotation=fit.poses.rotation @ correction)), refined)


def fit_cameras(photos: Array, bodies: Sequence[Array], angles: Array, named: Array) -> Cameras:
    """Fit cut-outs (N, S, S, 4) and their bodies' masks, starting from each one's azimuth and elevation."""
    fitter, sides = _Fitter(photos, bodies, named), is_side_view(angles)
    side_bodies = [bodies[i] for i in np.flatnonzero(sides).tolist()]
    irregular = bool(np.mean([is_irregular(body) for body in side_bodies]) >= IRREGULAR_SHARE)

    def overlapped(angles: Array) -> tuple[Array, float]:
        return fitter.by_overlaps(fitter.as_irregular(angles) if irregular else fitter.as_round(angles)[0], angles)

    (refined, correlation), exchanged = overlapped(angles), overlapped(angles * (-1, 1))
    mirrored = exchanged[1] > max(correlation + MIRRORED_MARGIN, CONVINCING)
    if mirrored:
        angles, (refined, correlation) = angles * (-1, 1), exchanged
    if irregular:
        return Cameras(fitter.as_irregular(angles), True, mirrored)
    (rounded, round_cost), (box, box_cost) = fitter.as_round(refined, ROUND_SLACK), _best_box(fitter, angles)
    flat = rounded.cylinder.extent[::2].min() < FLAT * rounded.cylinder.extent[::2].max()
    if box_cost < BOX_COST_RATIO * round_cost or _looks_like_a_box(photos[sides], side_bodies, correlation, flat):
        return Cameras(box, False, mirrored)
    if flat:  # Its texture is foreshortened at the narrow sides, so the overlaps do not tell the angles.
        return Cameras(fitter.by_matches(fitter.as_round(angles, ROUND_SLACK)[0], angles), False, mirrored)
    return Cameras(_refined_round(fitter, rounded, refined), False, mirrored)
