"""Where each photo was taken from, and the simple solid that explains them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Array, Box, Poses
from mvhoi.product.cameras.overlap import CONVINCING, Strip, refine_azimuths
from mvhoi.product.delighting import baked_light
from mvhoi.product.silhouettes import bulges, is_irregular, row_ends
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder
from mvhoi.vision.fitting.matching import MatchView, match, on_cylinder, pick_points
from mvhoi.vision.fitting.solver import TURN, Fit, Residuals, Term, pose_columns, solve
from mvhoi.vision.fitting.terms import DIRECTIONS, OnSurface, Silhouettes, lens_prior, shape_priors
from mvhoi.vision.masks import bounds

USUAL_ELEVATION, USUAL_PERSPECTIVE = np.radians(6), 0.13
OVERLAP_SLACK = np.radians(50)
BOX, TOY = 0.07, 0.85  # Roundness
STRAIGHT_ENDS, STRAIGHT_WALLS = 0.05, 0.06
CURVED = 0.1  # A flat face does not darken this much towards both its edges in every photo.


def camera_rotations(angles: Array) -> Array:
    """(N, 3, 3) from azimuth, elevation and roll (N, 3)."""
    return Rotation.from_euler("yxz", angles * (-1, 1, 1)).as_matrix()


def camera_angles(rotations: Array) -> Array:
    return np.c_[
        np.arctan2(rotations[:, 2, 0], rotations[:, 2, 2]),
        np.arcsin(rotations[:, 2, 1].clip(-1, 1)),
        np.arctan2(-rotations[:, 0, 1], rotations[:, 1, 1]),
    ]


def _aimed(angles: Array, sigma: Array) -> Term:
    """Each photo was taken from about these angles (N, 2), and level ones from about the same height."""
    count, level = len(angles), angles[:, 1] == 0
    wanted = camera_rotations(np.c_[angles[:, 0], angles[:, 1] + USUAL_ELEVATION * level, np.zeros(count)])
    # Rows weigh a turn about each camera's x (elevation), y (azimuth) and z (roll).
    own = np.diag(1 / np.c_[np.where(level, np.radians(10), 0.1), sigma, np.full(count, np.radians(4))].ravel())
    elevations = np.eye(3 * count)[::3][level]
    rows = np.vstack([own, (elevations - elevations.mean(0)) / np.radians(3)])

    def term(fit: Fit) -> Residuals:
        off = Rotation.from_matrix(fit.poses.rotation @ wanted.mT).as_rotvec()
        off[level] = ((camera_angles(fit.poses.rotation) - camera_angles(wanted) + np.pi) % (2 * np.pi) - np.pi)[level][
            :, [1, 0, 2]
        ] * (1, -1, 1)
        return Residuals(
            (rows @ off.ravel())[:, None], lambda: [(pose_columns(np.arange(count))[:, TURN].ravel(), rows[:, None])]
        )

    return term


@dataclass(frozen=True, eq=False)
class Cameras:
    fit: Fit
    irregular: bool  # a toy or the like, which the loft fits only loosely
    mirrored: bool  # the photos go round the other way from what their names or order said


class _Fitter:
    def __init__(self, photos: Array, bodies: Sequence[Array], named: Array) -> None:
        self.photos, self._bodies, self._named = photos, bodies, named
        box = Box(0, 0, *photos.shape[1:3])
        self._match_views = [
            MatchView.of(np.ascontiguousarray(photo[..., :3]), body, box)
            for photo, body in zip(photos, bodies, strict=True)
        ]

    def start(self, angles: Array, roundness: float, heights: Array | None = None) -> Fit:
        centres, sizes = (np.array(part) for part in zip(*map(bounds, self._bodies), strict=True))
        sizes[:, 1] = sizes[:, 1] if heights is None else heights
        level = np.abs(angles[:, 1]) < 1
        widths = (sizes[:, 0] / sizes[:, 1])[level]
        (width, depth), _ = cylinders.cross_section(widths, angles[level, 0], roundness, 0.4 + 0.6 * roundness, 0.05)
        unit = max(width, depth, 1)
        rotations = camera_rotations(
            np.c_[angles[:, 0], angles[:, 1] + USUAL_ELEVATION * (angles[:, 1] == 0), 0 * angles[:, 0]]
        )
        scale = np.where(level, sizes[:, 1], sizes[:, 0] / width) * unit / 2 * 0.95
        poses = Poses(rotations, centres, scale, np.full(len(angles), USUAL_PERSPECTIVE))
        return Fit(poses, GeneralisedCylinder.plain(width / unit, 1 / unit, depth / unit, roundness), np.empty(0))

    def _terms(self, fit: Fit, angles: Array, loose: float) -> list[Term]:
        sigma = np.radians(np.where(self._named, 7, 15) * loose)
        pixel = np.array([match_view.pixel for match_view in self._match_views])
        reach = np.stack([match_view.reach for match_view in self._match_views])
        return [
            # Neighbouring ways err together, so each counts for less than its own error would say.
            Silhouettes(reach, 2 * pixel, np.ones((len(reach), len(DIRECTIONS))), 3, 3),
            _aimed(angles, sigma),
            lens_prior(USUAL_PERSPECTIVE, 0.2),
            *shape_priors(fit.cylinder, 0.5 if fit.cylinder.roundness > 0.5 else 4),
        ]

    def by_outlines(self, angles: Array, roundness: float, loose: float = 1) -> tuple[Fit, float]:
        start = self.start(angles, roundness)
        return solve(start, self._terms(start, angles, loose), np.r_[cylinders.DEFINED, cylinders.ROUNDNESS], 25)

    def as_box(self, angles: Array) -> tuple[Fit, float]:
        """A box's outline widens whichever way it turns from square on, so each way is tried."""
        start = self.start(angles, BOX)
        terms, held = self._terms(start, angles, 1), np.r_[cylinders.DEFINED, cylinders.ROUNDNESS]

        def turned(fit: Fit, which: Array | int, azimuth: float, elevation: float = 0) -> tuple[Fit, float]:
            aims = camera_angles(fit.poses.rotation)
            aims[which, :2] += azimuth, elevation
            rotation = np.where((np.abs(angles[:, 1]) < 1)[:, None, None], camera_rotations(aims), fit.poses.rotation)
            return solve(replace(fit, poses=replace(fit.poses, rotation=rotation)), terms, held, 12)

        best = min((turned(start, np.arange(len(angles)), 0, rise) for rise in (0, 0.25)), key=lambda pair: pair[1])
        misfit = np.abs(terms[0](best[0]).values).reshape(len(angles), -1).mean(1)
        for photo in np.flatnonzero(misfit > 0.3)[:4]:
            best = min(best, turned(best[0], photo, -0.17), turned(best[0], photo, 0.17), key=lambda pair: pair[1])
        return best

    def by_heights(self, angles: Array) -> Fit:
        """For a shape that no loft fits: trust the angles, and line the photos up by height and by middle."""
        centres, sizes = (
            np.array(part) for part in zip(*(bounds(photo[..., 3] > 127) for photo in self.photos), strict=True)
        )
        start = self.start(angles, TOY, sizes[:, 1])
        centres[:, 0] = [np.median(np.mean(row_ends(body)[1:], 0)) for body in self._bodies]
        scale = np.where(np.abs(angles[:, 1]) < 1, sizes[:, 1] / 2 / start.cylinder.extent[1], start.poses.scale)
        rotations = camera_rotations(np.c_[angles, 0 * scale])
        return Fit(Poses(rotations, centres, scale, start.poses.perspective / 2), start.cylinder, start.depths)

    def by_overlaps(self, fit: Fit, angles: Array) -> tuple[Array, float]:
        level = np.flatnonzero(np.abs(angles[:, 1]) < 1)
        strips = [Strip.of(self.photos[i], fit.poses[i], angles[i, 0], fit.cylinder) for i in level]
        angles = angles.copy()
        angles[level, 0], score = refine_azimuths(strips, angles[level, 0], OVERLAP_SLACK)
        return angles, score

    def by_print(self, fit: Fit, angles: Array) -> Fit:
        points = pick_points(self._match_views, list(range(len(angles))))
        for _ in range(2):
            fit = on_cylinder(fit, points, self._match_views)
            matches = match(fit, points, self._match_views, ~np.eye(len(angles), dtype=bool), far=False)
            fit = solve(fit, [*self._terms(fit, angles, 0.5), matches, OnSurface(points, 0.01)], cylinders.DEFINED)[0]
        return fit


def fit_cameras(photos: Array, bodies: Sequence[Array], angles: Array, named: Array) -> Cameras:
    """Fit cut-outs (N, S, S, 4) and their bodies' masks, starting from each one's azimuth and elevation."""
    fitter = _Fitter(photos, bodies, named)
    level = np.abs(angles[:, 1]) < 1
    sides = [body for body, from_side in zip(bodies, level, strict=True) if from_side]
    irregular = bool(np.mean([is_irregular(body) for body in sides]) >= 0.3)

    def unrolled(way: Array) -> tuple[Array, float]:
        return fitter.by_overlaps(fitter.by_heights(way) if irregular else fitter.by_outlines(way, 1)[0], way)

    (refined, agreement), other_way = unrolled(angles), unrolled(angles * (-1, 1))
    mirrored = other_way[1] > max(agreement + 0.12, CONVINCING)
    if mirrored:
        angles, (refined, agreement) = angles * (-1, 1), other_way
    if irregular:
        return Cameras(fitter.by_heights(angles), True, mirrored)
    rounded, cost = fitter.by_outlines(refined, 1, loose=0.3)
    turns = (0,) if len(sides) > 2 else (0, -0.5, 0.5)  # A lone photo of a box often shows two faces.
    boxes = [fitter.as_box(angles + np.outer(level, (turn, 0))) for turn in turns]
    box, box_cost = min(
        ((fit, its + 8 * abs(turn)) for (fit, its), turn in zip(boxes, turns, strict=True)), key=lambda pair: pair[1]
    )
    ends, walls = np.median([bulges(body) for body in sides], 0)
    # Print that carries on from photo to photo is on a curved wall: a box's faces have none in common.
    flat = rounded.cylinder.extent[::2].min() < 0.85 * rounded.cylinder.extent[::2].max()  # More often a box than not.
    shaded = min(baked_light(photo, body)[1] for photo, body in zip(photos[level], sides, strict=True)) > CURVED
    if box_cost < 0.6 * cost or (
        not shaded and agreement < CONVINCING and ends < STRAIGHT_ENDS * (1 + 0.6 * flat) and walls < STRAIGHT_WALLS
    ):
        return Cameras(box, False, mirrored)
    if flat:  # Its print bunches up at the narrow sides, so overlaps do not tell the angles.
        return Cameras(fitter.by_print(fitter.by_outlines(angles, 1, loose=0.3)[0], angles), False, mirrored)
    # With the cameras' heights and distance known better, overlaps that were missed come out.
    rounded = fitter.by_print(rounded, refined)
    refined[level, 0] = camera_angles(rounded.poses.rotation)[level, 0]
    again = fitter.by_overlaps(rounded, refined)[0]
    turned = replace(
        rounded.poses, rotation=rounded.poses.rotation @ camera_rotations(np.outer((again - refined)[:, 0], (1, 0, 0)))
    )
    return Cameras(fitter.by_print(replace(rounded, poses=turned), again), False, mirrored)
