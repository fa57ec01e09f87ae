"""The old object's pose in every frame.

Each run of frames is solved as a whole: outlines, matched print, the encoder's turns and smoothness together. A few
dozen earlier views are kept, so that a side which comes round again is matched to its first showing and nothing
drifts, however long the clip.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from mvhoi.devices import mapped
from mvhoi.geometry import loft as lofts
from mvhoi.geometry.loft import Loft
from mvhoi.geometry.matching import Glimpse, match, on_loft, pick_points
from mvhoi.geometry.solver import LENS, Fit, Term, pose_columns, solve
from mvhoi.geometry.terms import WAYS, Matches, OnSurface, Outlines, up_axes, usual_lens, usual_shape
from mvhoi.motion.reader import MotionReader
from mvhoi.priors.rigid import guess
from mvhoi.priors.rigid.guess import Reading
from mvhoi.priors.rigid.recognition import (
    RECOGNISED,
    agreeing_spots,
    lurches,
    view_angles,
    with_full_turn,
    with_missed_turn,
)
from mvhoi.priors.rigid.spin import with_seen_spin, without_highlights
from mvhoi.priors.rigid.terms import smooth_motion
from mvhoi.tracking.sighting import Sighting, without_handles
from mvhoi.turns import about_up, yaw
from mvhoi.types import Array, Poses, upright_axes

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


class PoseEstimator:
    def __init__(self, encoder: MotionReader, size: tuple[int, int]) -> None:
        self._encoder, self._size = encoder, np.array(size)
        self._focal = USUAL_FOCAL * max(size)
        self._loft: Loft | None = None
        self._kept: list[tuple[Glimpse, Poses]] = []
        self._latest, self._misfit = np.eye(3), 0.0

    def solve(self, run: Sequence[Sighting], first: Poses | None) -> tuple[Poses, Loft]:
        """Fit a run of sightings. `first` is the pose of the first, if an earlier run has settled it."""
        frames, reading = len(run), Reading.of(self._encoder, run)
        ups = upright_axes(reading.rotations(None))[:, 1]
        own = list(mapped(lambda one, up: Glimpse.of(one.picture, without_handles(one, up), one.box, up), run, ups))
        glimpses = own + [glimpse for glimpse, _ in self._kept]
        hosts = np.r_[reading.keys, np.arange(frames, len(glimpses))]
        points, outlines = pick_points(glimpses, hosts.tolist()), self._outlines(glimpses, reading)
        if self._loft is None:
            held = lofts.DEFINED
        else:
            settled = np.r_[np.arange(int(first is not None)), np.arange(frames, len(glimpses))]
            held = np.r_[LENS, pose_columns(settled).ravel()]
            if len(reading.clear) < LEAST_TO_RESHAPE:
                held = np.r_[held, np.arange(lofts.COUNT)]

        def improve(fit: Fit, reading: Reading, matches: Matches | None, rounds: int) -> tuple[Fit, float]:
            # Outlines alone would turn a wrongly guessed shape any way, so only print may overrule the encoder.
            turns = reading.turns if matches else reading.turns.firm()
            terms: list[Term] = [outlines, turns, *self._terms(fit, reading)]
            return solve(fit, [*terms, matches, OnSurface(points, SURFACE_ERROR)] if matches else terms, held, rounds)

        def rematch(fit: Fit, revisit: bool, far: bool) -> Matches:
            found = match(fit, points, glimpses, _pairs_to_match(fit.poses.rotation, frames, hosts, revisit), far)
            return without_highlights(found, fit) if fit.loft.roundness > SMOOTH else found

        @cache
        def by_outlines(reading: Reading) -> list[Fit]:
            tried = mapped(lambda fit: improve(fit, reading, None, 5), self._guesses(reading, own, first))
            return [fit for fit, _ in sorted(tried, key=lambda pair: pair[1])]

        def by_print(reading: Reading, closed: bool) -> Fit:
            fits = [on_loft(fit, points, glimpses) for fit in by_outlines(reading)]
            matches = rematch(fits[0], revisit=closed, far=True)
            fit = min(mapped(lambda fit: improve(fit, reading, matches, 7), fits), key=lambda pair: pair[1])[0]
            if ROUND < fit.loft.roundness < SMOOTH:
                # How far print has turned depends on its depth, which is a guess in what is neither box nor cylinder.
                reading = replace(reading, turns=(reading if closed else as_read).turns.firm())
            for far in (True, False):
                fit = on_loft(fit, points, glimpses) if far else fit
                fit = improve(fit, reading, rematch(fit, revisit=True, far=far), 8)[0]
            return fit

        as_read, rough = reading, by_outlines(reading)[0]
        if rough.loft.roundness > ROUND and frames > 2 and self._stays_upright(rough):
            reading = with_seen_spin(reading, rough, own)
        closed = with_full_turn(reading, self._guesses(reading, own, first)[0], own)
        fit = by_print(closed or reading, closed is not None)
        if closed and lurches(fit.poses.rotation[:frames], reading):
            fit = by_print(reading, closed=False)
        if self._stays_upright(fit) and (missed := with_missed_turn(reading, fit, own)):
            again = by_print(missed, closed=True)
            fit = fit if lurches(again.poses.rotation[:frames], reading) else again

        free = np.ravel(outlines.hidden) > np.mean(HIDDEN)
        if self._loft is None and free.any():
            self._misfit = float(np.percentile(np.abs(outlines(fit).values[free]), 75))
        self._remember(fit, run, glimpses, reading)
        return fit.poses[:frames], fit.loft

    @staticmethod
    def _stays_upright(fit: Fit) -> bool:
        """Whether it is never seen from near its top or bottom, where a spin cannot be told from a roll."""
        return bool(np.abs((fit.poses.rotation @ fit.loft.turn)[:, 2, 1]).max() < 0.8)

    def _outlines(self, glimpses: Sequence[Glimpse], reading: Reading) -> Outlines:
        weight, fingered = np.full((len(glimpses), len(WAYS)), 0.4), np.zeros((len(glimpses), len(WAYS)))
        weight[reading.keys] = 1  # Their masks are SAM's own.
        weight[len(reading.path) :] = KEPT_WEIGHT
        for i, glimpse in enumerate(glimpses):
            farthest = (glimpse.outline @ WAYS.T).argmax(0)
            corners, fingered[i] = glimpse.outline[farthest], glimpse.fingered[farthest]
            weight[i, np.minimum(corners, self._size - 1 - corners).min(1) < 2 * glimpse.pixel] = (
                0  # The picture's edge
            )
        reach, pixel = np.stack([one.reach for one in glimpses]), np.array([one.pixel for one in glimpses])
        hidden = np.interp(fingered, (0.1, 0.4), HIDDEN)
        hidden[np.setdiff1d(np.arange(len(reading.path)), reading.clear)] = min(HIDDEN)
        return Outlines(reach, OUTLINE_ERROR * pixel, weight, hidden, STICKING_OUT)

    def _terms(self, fit: Fit, reading: Reading) -> list[Term]:
        up = (fit.poses.rotation[reading.keys] @ fit.loft.turn)[..., 1]
        stances = reading.stances.up * np.sign((reading.stances.up * up).sum(1, keepdims=True))
        return [
            up_axes(reading.keys, stances, np.array([0.08, 0.12, 0.12]) / reading.trust[:, None], 1.5),
            usual_lens(float(np.exp(np.log(fit.poses.scale).mean())) / (USUAL_FOCAL * self._size.max()), 0.12),
            *smooth_motion(reading.rotations(None)),
            *usual_shape(fit.loft, 4),
        ]

    def _guesses(self, reading: Reading, own: list[Glimpse], first: Poses | None) -> list[Fit]:
        """Several shapes for the first run; for a later one the known shape, with the kept views after its own."""
        if (loft := self._loft) is None:
            return guess.shapes(reading, own, self._focal)
        rotations = reading.rotations(first.rotation[0] @ loft.turn if first is not None else None)
        if first is None:
            rotations = rotations @ about_up(self._side_on_return(loft, reading, own, rotations))
        poses = guess.place(loft, reading, own, rotations @ loft.turn.T, self._focal).poses
        poses = poses if first is None else Poses.join([first, poses[1:]])
        return [self._with_kept(poses, loft)]

    def _with_kept(self, poses: Poses, loft: Loft) -> Fit:
        return Fit(Poses.join([poses, *(pose for _, pose in self._kept)]), loft, np.empty(0))

    def _side_on_return(self, loft: Loft, reading: Reading, own: list[Glimpse], rotations: Array) -> float:
        """The turn about its up axis with which the object came back: as its print says, or else as it left."""
        facing = reading.facing(rotations)
        turns = facing + np.radians(np.arange(0, 360, 22.5))
        clear = reading.keys[reading.trust >= 0.9 * reading.trust.max()]
        probes = np.unique(clear[np.linspace(0, len(clear) - 1, 4).astype(int)])
        glimpses = [own[probe] for probe in probes] + [glimpse for glimpse, _ in self._kept]

        def placed(turn: float) -> Poses:
            return guess.place(loft, reading, own, rotations @ about_up(turn) @ loft.turn.T, self._focal).poses[probes]

        votes = [agreeing_spots(self._with_kept(placed(turn), loft), glimpses, len(probes))[0].sum() for turn in turns]
        if max(votes) >= RECOGNISED:
            return float(turns[np.argmax(votes)])
        as_left = float(yaw(rotations[0]) - yaw(self._latest))
        if not self._has_faces(loft):
            return as_left

        def misfit(turn: float) -> float:
            poses = placed(turn)
            reach = (poses.project(loft.vertices)[..., :2] @ WAYS.T).max(1)
            off = np.abs(reach - [own[probe].reach for probe in probes]) / poses.scale[:, None]
            return float(off.mean() - 0.01 * np.cos(turn - as_left))

        return min(turns[::4], key=misfit)

    def _remember(self, fit: Fit, run: Sequence[Sighting], glimpses: Sequence[Glimpse], reading: Reading) -> None:
        self._loft, self._latest = fit.loft, fit.poses.rotation[len(run) - 1] @ fit.loft.turn
        self._focal = float(np.median(fit.poses.scale / fit.poses.perspective))
        angles, chosen = view_angles(fit.poses.rotation), list(range(len(run), len(glimpses)))
        for key in reading.keys[reading.trust >= 0.7 * reading.trust.max()]:
            if len(chosen) < KEPT_VIEWS and (angles[key, chosen] > KEPT_APART).all():
                chosen.append(key)
        self._kept = [(glimpses[i], fit.poses[i]) for i in chosen]

    def facing_forwards(self, poses: Poses, at: int) -> tuple[Poses, Array]:
        """Centre poses on the object, whose front is the face nearest the camera at frame `at`. Also its extent."""
        assert self._loft is not None
        loft, (width, height, depth) = self._loft, self._loft.extent
        start = float(yaw(poses.rotation[at] @ loft.turn))
        quarters = round(start / (np.pi / 2))
        extent = np.array([depth, height, width] if quarters % 2 else [width, height, depth])
        front = quarters * np.pi / 2 if self._has_faces(loft) else start
        return poses.of_part(loft.turn @ about_up(front), loft.origin), extent

    def _has_faces(self, loft: Loft) -> bool:
        """Whether the shape alone shows which way it faces, as a box's or a flat bottle's does and a toy's does not."""
        return bool(
            self._misfit < RAGGED and (loft.roundness < ROUND or loft.extent[::2].min() < 0.8 * loft.extent[::2].max())
        )
