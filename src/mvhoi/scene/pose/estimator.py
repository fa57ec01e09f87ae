"""The old object's pose in every frame.

Each run of frames is solved as a whole: outlines, matched print, the encoder's turns and smoothness together. A few
dozen earlier views are kept, so that a side which comes round again is matched to its first showing and nothing
drifts, however long the clip.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import Array, Poses, upright_axes
from mvhoi.models.motion.reader import MotionReader
from mvhoi.scene.pose import initialisation
from mvhoi.scene.pose.initialisation import MotionEstimate
from mvhoi.scene.pose.loop_closure import (
    RECOGNISED,
    agreeing_spots,
    closed_by_corners,
    closed_by_wall,
    lurches,
    view_angles,
)
from mvhoi.scene.pose.spin import with_seen_spin, without_highlights
from mvhoi.scene.pose.terms import smooth_motion
from mvhoi.scene.tracking.frames import TrackedFrame, without_handles
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder
from mvhoi.vision.fitting.matching import MatchView, match, on_cylinder, pick_points
from mvhoi.vision.fitting.solver import LENS, Fit, Term, pose_columns, solve
from mvhoi.vision.fitting.terms import DIRECTIONS, Matches, OnSurface, Silhouettes, lens_prior, shape_priors, up_axes
from mvhoi.vision.rotations import about_up, yaw

USUAL_FOCAL = 1.2  # Times the picture's longer side.
KEPT_VIEWS, KEPT_APART = 40, np.radians(12)
KEPT_WEIGHT = 6  # Each stands for many frames, and stops a few poor ones from changing the shape.
WIDEST_MATCH = np.radians(50)
OUTLINE_ERROR = 1.0  # Pixels of a glimpse.
HIDDEN, STICKING_OUT = (1.2, 0.35), 2.5  # Tolerances, in those errors; the first away from skin and beside it.
ROUND = 0.55  # The least roundness of a thing that is no box.
SMOOTH = 0.8  # The least of a cylinder.
SURFACE_ERROR = 0.025  # Units of the object, which is about two long.
LEAST_TO_RESHAPE = 8  # Clear frames, for a later run to have a say in the shape.
RAGGED = 3.5  # The misfit of an outline that is no package's, in those errors.


def _pairs_to_match(rotations: Array, frames: int, hosts: Array, revisit: bool) -> Array:
    """(N, N) bool. A frame is matched with the hosts beside it, with some further round, and with first showings."""
    angles, wanted = view_angles(rotations), np.zeros((len(rotations),) * 2, bool)
    own, kept = hosts[hosts < frames], hosts[hosts >= frames]
    for frame in range(frames):
        for side in (own[own < frame][::-1], own[own > frame]):
            wanted[side[:1], frame] = True
            reached = np.maximum.accumulate(angles[side, frame])
            wanted[side[reached < WIDEST_MATCH * (0.7 if revisit else 0.5)][:6][-1:], frame] = True
        if revisit:
            others = np.r_[kept, own[own != frame]]
            # Old views are preferred, since they tie the whole clip together.
            near = others[np.argsort(angles[others, frame] + 0.25 * np.linspace(0, 1, len(others)))]
            near = near[(angles[near, frame] < WIDEST_MATCH) & ((near >= frames) | (np.abs(near - frame) > 10))]
            wanted[near[:2], frame] = True
    return wanted


@dataclass(frozen=True, eq=False)
class RunFit:
    """The object through one run of frames."""

    poses: Poses
    cylinder: GeneralisedCylinder
    bodies: list[Array]  # (WINDOW, WINDOW) bool, the masks that were fitted: without handles or straws

    @cached_property
    def ups(self) -> Array:
        """(N, 2) unit steps in pixels along the object."""
        return upright_axes(self.poses.rotation @ self.cylinder.rotation)[:, 1]


class PoseEstimator:
    def __init__(self, encoder: MotionReader, size: tuple[int, int]) -> None:
        self._encoder, self._size = encoder, np.array(size)
        self._focal = USUAL_FOCAL * max(size)
        self._cylinder: GeneralisedCylinder | None = None
        self._kept: list[tuple[MatchView, Poses]] = []
        self._latest, self._misfit = np.eye(3), 0.0

    def solve(self, run: Sequence[TrackedFrame], first: Poses | None) -> RunFit:
        """Fit a run of sightings. `first` is the pose of the first, if an earlier run has settled it."""
        frames, estimate = len(run), MotionEstimate.of(self._encoder, run)
        ups = upright_axes(estimate.rotations(None))[:, 1]
        bodies = list(mapped(without_handles, run, ups))
        own = list(mapped(lambda one, body, up: MatchView.of(one.picture, body, one.box, up), run, bodies, ups))
        match_views = own + [match_view for match_view, _ in self._kept]
        hosts = np.r_[estimate.keys, np.arange(frames, len(match_views))]
        points, outlines = pick_points(match_views, hosts.tolist()), self._outlines(match_views, estimate)
        if self._cylinder is None:
            held = cylinders.DEFINED
        else:
            settled = np.r_[np.arange(int(first is not None)), np.arange(frames, len(match_views))]
            held = np.r_[LENS, pose_columns(settled).ravel()]
            if len(estimate.clear) < LEAST_TO_RESHAPE:
                held = np.r_[held, np.arange(cylinders.COUNT)]

        def improve(fit: Fit, estimate: MotionEstimate, matches: Matches | None, rounds: int) -> tuple[Fit, float]:
            # Outlines alone would turn a wrongly guessed shape any way, so only print may overrule the encoder.
            turns = estimate.turns if matches else estimate.turns.firm()
            terms: list[Term] = [outlines, turns, *self._terms(fit, estimate)]
            return solve(fit, [*terms, matches, OnSurface(points, SURFACE_ERROR)] if matches else terms, held, rounds)

        def rematch(fit: Fit, revisit: bool, far: bool) -> Matches:
            found = match(fit, points, match_views, _pairs_to_match(fit.poses.rotation, frames, hosts, revisit), far)
            return without_highlights(found, fit) if fit.cylinder.roundness > SMOOTH else found

        @cache
        def by_outlines(estimate: MotionEstimate) -> list[Fit]:
            tried = mapped(lambda fit: improve(fit, estimate, None, 5), self._guesses(estimate, own, first))
            return [fit for fit, _ in sorted(tried, key=lambda pair: pair[1])]

        def by_print(estimate: MotionEstimate, closed: bool) -> Fit:
            fits = [on_cylinder(fit, points, match_views) for fit in by_outlines(estimate)]
            matches = rematch(fits[0], revisit=closed, far=True)
            fit = min(mapped(lambda fit: improve(fit, estimate, matches, 7), fits), key=lambda pair: pair[1])[0]
            if ROUND < fit.cylinder.roundness < SMOOTH:
                # How far print has turned depends on its depth, which is a guess in what is neither box nor cylinder.
                estimate = replace(estimate, turns=(estimate if closed else as_read).turns.firm())
            for far in (True, False):
                fit = on_cylinder(fit, points, match_views) if far else fit
                fit = improve(fit, estimate, rematch(fit, revisit=True, far=far), 8)[0]
            return fit

        as_read, rough = estimate, by_outlines(estimate)[0]
        if rough.cylinder.roundness > ROUND and frames > 2 and self._stays_upright(rough):
            estimate = with_seen_spin(estimate, rough, own)
        closed = closed_by_corners(estimate, self._guesses(estimate, own, first)[0], own)
        fit = by_print(closed or estimate, closed is not None)
        if closed and lurches(fit.poses.rotation[:frames], estimate):
            fit = by_print(estimate, closed=False)
        if self._stays_upright(fit) and (missed := closed_by_wall(estimate, fit, own)):
            again = by_print(missed, closed=True)
            fit = fit if lurches(again.poses.rotation[:frames], estimate) else again

        free = np.ravel(outlines.hidden) > np.mean(HIDDEN)
        if self._cylinder is None and free.any():
            self._misfit = float(np.percentile(np.abs(outlines(fit).values[free]), 75))
        self._remember(fit, run, match_views, estimate)
        return RunFit(fit.poses[:frames], fit.cylinder, bodies)

    @staticmethod
    def _stays_upright(fit: Fit) -> bool:
        """Whether it is never seen from near its top or bottom, where a spin cannot be told from a roll."""
        return bool(np.abs((fit.poses.rotation @ fit.cylinder.rotation)[:, 2, 1]).max() < 0.8)

    def _outlines(self, match_views: Sequence[MatchView], estimate: MotionEstimate) -> Silhouettes:
        weight, fingered = (
            np.full((len(match_views), len(DIRECTIONS)), 0.4),
            np.zeros((len(match_views), len(DIRECTIONS))),
        )
        weight[estimate.keys] = 1  # Their masks are SAM's own.
        weight[len(estimate.path) :] = KEPT_WEIGHT
        for i, match_view in enumerate(match_views):
            farthest = (match_view.outline @ DIRECTIONS.T).argmax(0)
            corners, fingered[i] = match_view.outline[farthest], match_view.fingered[farthest]
            weight[i, np.minimum(corners, self._size - 1 - corners).min(1) < 2 * match_view.pixel] = (
                0  # The picture's edge
            )
        reach, pixel = np.stack([one.reach for one in match_views]), np.array([one.pixel for one in match_views])
        hidden = np.interp(fingered, (0.1, 0.4), HIDDEN)
        hidden[np.setdiff1d(np.arange(len(estimate.path)), estimate.clear)] = min(HIDDEN)
        return Silhouettes(reach, OUTLINE_ERROR * pixel, weight, hidden, STICKING_OUT)

    def _terms(self, fit: Fit, estimate: MotionEstimate) -> list[Term]:
        up = (fit.poses.rotation[estimate.keys] @ fit.cylinder.rotation)[..., 1]
        orientations = estimate.orientations.up * np.sign((estimate.orientations.up * up).sum(1, keepdims=True))
        return [
            up_axes(estimate.keys, orientations, np.array([0.08, 0.12, 0.12]) / estimate.trust[:, None], 1.5),
            lens_prior(float(np.exp(np.log(fit.poses.scale).mean())) / (USUAL_FOCAL * self._size.max()), 0.12),
            *smooth_motion(estimate.rotations(None)),
            *shape_priors(fit.cylinder, 4),
        ]

    def _guesses(self, estimate: MotionEstimate, own: list[MatchView], first: Poses | None) -> list[Fit]:
        """Several shapes for the first run; for a later one the known shape, with the kept views after its own."""
        if (cylinder := self._cylinder) is None:
            return initialisation.shapes(estimate, own, self._focal)
        rotations = estimate.rotations(first.rotation[0] @ cylinder.rotation if first is not None else None)
        if first is None:
            rotations = rotations @ about_up(self._side_on_return(cylinder, estimate, own, rotations))
        poses = initialisation.place(cylinder, estimate, own, rotations @ cylinder.rotation.T, self._focal).poses
        poses = poses if first is None else Poses.join([first, poses[1:]])
        return [self._with_kept(poses, cylinder)]

    def _with_kept(self, poses: Poses, cylinder: GeneralisedCylinder) -> Fit:
        return Fit(Poses.join([poses, *(pose for _, pose in self._kept)]), cylinder, np.empty(0))

    def _side_on_return(
        self, cylinder: GeneralisedCylinder, estimate: MotionEstimate, own: list[MatchView], rotations: Array
    ) -> float:
        """The turn about its up axis with which the object came back: as its print says, or else as it left."""
        facing = estimate.facing(rotations)
        turns = facing + np.radians(np.arange(0, 360, 22.5))
        clear = estimate.keys[estimate.trust >= 0.9 * estimate.trust.max()]
        probes = np.unique(clear[np.linspace(0, len(clear) - 1, 4).astype(int)])
        match_views = [own[probe] for probe in probes] + [match_view for match_view, _ in self._kept]

        def placed(turn: float) -> Poses:
            return initialisation.place(
                cylinder, estimate, own, rotations @ about_up(turn) @ cylinder.rotation.T, self._focal
            ).poses[probes]

        votes = [
            agreeing_spots(self._with_kept(placed(turn), cylinder), match_views, len(probes))[0].sum() for turn in turns
        ]
        if max(votes) >= RECOGNISED:
            return float(turns[np.argmax(votes)])
        as_left = float(yaw(rotations[0]) - yaw(self._latest))
        if not self._has_faces(cylinder):
            return as_left

        def misfit(turn: float) -> float:
            poses = placed(turn)
            reach = (poses.project(cylinder.vertices)[..., :2] @ DIRECTIONS.T).max(1)
            off = np.abs(reach - [own[probe].reach for probe in probes]) / poses.scale[:, None]
            return float(off.mean() - 0.01 * np.cos(turn - as_left))

        return min(turns[::4], key=misfit)

    def _remember(
        self, fit: Fit, run: Sequence[TrackedFrame], match_views: Sequence[MatchView], estimate: MotionEstimate
    ) -> None:
        self._cylinder, self._latest = fit.cylinder, fit.poses.rotation[len(run) - 1] @ fit.cylinder.rotation
        self._focal = float(np.median(fit.poses.scale / fit.poses.perspective))
        angles, chosen = view_angles(fit.poses.rotation), list(range(len(run), len(match_views)))
        for key in estimate.keys[estimate.trust >= 0.7 * estimate.trust.max()]:
            if len(chosen) < KEPT_VIEWS and (angles[key, chosen] > KEPT_APART).all():
                chosen.append(key)
        self._kept = [(match_views[i], fit.poses[i]) for i in chosen]

    def facing_forwards(self, poses: Poses, at: int) -> tuple[Poses, Array]:
        """Centre poses on the object, whose front is the face nearest the camera at frame `at`. Also its extent."""
        assert self._cylinder is not None
        cylinder, (width, height, depth) = self._cylinder, self._cylinder.extent
        start = float(yaw(poses.rotation[at] @ cylinder.rotation))
        quarters = round(start / (np.pi / 2))
        extent = np.array([depth, height, width] if quarters % 2 else [width, height, depth])
        front = quarters * np.pi / 2 if self._has_faces(cylinder) else start
        return poses.of_part(cylinder.rotation @ about_up(front), cylinder.origin), extent

    def _has_faces(self, cylinder: GeneralisedCylinder) -> bool:
        """Whether the shape alone shows which way it faces, as a box's or a flat bottle's does and a toy's does not."""
        return bool(
            self._misfit < RAGGED
            and (cylinder.roundness < ROUND or cylinder.extent[::2].min() < 0.8 * cylinder.extent[::2].max())
        )
