"""First guesses at a run's poses and at the object's shape, from the motion encoder and the outlines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d, percentile_filter
from scipy.spatial.transform import Rotation

from mvhoi.core.types import WINDOW, Y_UP, Array, Cutout, Poses, upright_axes
from mvhoi.models.motion.reader import MotionReader, Orientations, chained, light_crops
from mvhoi.scene.pose.terms import RelativeRotations
from mvhoi.scene.tracking.frames import TrackedFrame, step_of
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder, cross_section
from mvhoi.vision.fitting.matching import MatchView
from mvhoi.vision.fitting.solver import Fit
from mvhoi.vision.masks import bounds
from mvhoi.vision.rotations import about_up, rotation_from_up, slerp, yaw

SURE_TURN = np.radians(40)  # The encoder reads a larger turn of a narrow object as next to none.


@dataclass(frozen=True, eq=False)
class MotionEstimate:
    """What the motion encoder makes of a run's key frames, and flow of the rest."""

    keys: Array  # (K,) places in the run
    orientations: Orientations
    turns: RelativeRotations  # the first K - 1 join neighbouring keys
    trust: Array  # (K,)
    clear: Array  # the places in the run where the object is in full view, or all if there is none
    path: Array  # (N, 2) pixels: where flow alone takes it

    @classmethod
    def of(cls, encoder: MotionReader, run: Sequence[TrackedFrame]) -> Self:
        keys = np.flatnonzero([tracked.is_key for tracked in run])
        tracked_frames = [tracked for tracked in run if tracked.is_key]
        cutouts = [Cutout(one.picture, one.mask, one.box.width / WINDOW) for one in tracked_frames]
        sizes = np.array([bounds(one.mask)[1].max() * one.pixel for one in cutouts])
        pairs = np.array([(i, i + gap) for gap in (1, 2) for i in range(0, len(keys) - gap, gap)], int).reshape(-1, 2)
        orientations, turns, _ = encoder.read(light_crops(cutouts), pairs)
        reached = np.r_[0, np.linalg.norm(turns[: len(keys) - 1], axis=1).cumsum()]
        sure = (np.diff(pairs)[:, 0] == 1) | (np.diff(reached[pairs])[:, 0] < SURE_TURN)
        pairs, turns = pairs[sure], turns[sure]
        trust = np.clip(sizes / (0.85 * np.median(sizes)), 0.3, 1) ** 3
        trust *= [1 if one.in_full_view else 0.1 for one in tracked_frames]
        clear = np.array([tracked.in_full_view for tracked in run])
        path = np.cumsum([np.zeros(2), *map(step_of, run, run[1:])], 0)
        return cls(
            keys,
            orientations,
            RelativeRotations(keys[pairs], turns, trust[pairs].min(1)),
            trust,
            np.flatnonzero(clear | ~clear.any()),
            path,
        )

    def filled_in(self, values: Array) -> Array:
        """Values (len(clear), ...) at the clear places, carried over the others."""
        return np.apply_along_axis(lambda column: np.interp(np.arange(len(self.path)), self.clear, column), 0, values)

    def rotations(self, first: Array | None) -> Array:
        """Chain the turns, from the first rotation if it is known and else from the first clear stance."""
        start = 0 if first is not None else int(np.argmax(self.trust >= 0.9 * self.trust.max()))
        steps, ups = len(self.keys) - 1, self.orientations.up
        turns = self.turns.turns[:steps] * np.minimum(1, 2 * self.turns.trust[:steps, None])
        origin = rotation_from_up(ups[start]) if first is None else Rotation.from_matrix(first)
        later = chained(origin, turns[start:], ups[start + 1 :], self.trust[start + 1 :])
        earlier = chained(origin, -turns[:start][::-1], ups[:start][::-1], self.trust[:start][::-1])
        return slerp(self.keys, [*earlier[::-1], origin, *later])

    def spun_further(self, extra: Array, up: Array) -> "MotionEstimate":
        """With (K,) radians added to the object's spin at each key, about its up axes (K, 3)."""
        start, end = np.searchsorted(self.keys, self.turns.pairs).T
        turns = self.turns.turns + up[start] * (extra[end] - extra[start])[:, None]
        return replace(self, turns=replace(self.turns, turns=turns))

    def facing(self, rotations: Array) -> float:
        """The turn about the up axis that squares a box's faces with the stances."""
        return float(
            -np.angle((self.trust * self.orientations.facing * np.exp(-4j * yaw(rotations[self.keys]))).sum()) / 4
        )


def _upright_boxes(match_views: Sequence[MatchView], rotations: Array) -> tuple[Array, Array]:
    """Each outline's centre, and its half size across and along the object's up axis, in pixels."""
    axes = upright_axes(rotations)
    turned = [match_view.outline @ pair.T for match_view, pair in zip(match_views, axes, strict=True)]
    low, high = np.array([points.min(0) for points in turned]), np.array([points.max(0) for points in turned])
    return np.einsum("ni,nij->nj", (low + high) / 2, axes), np.maximum((high - low) / 2, 1)


def _steady(values: Array) -> Array:
    """Fingers only ever shorten an outline, so follow its upper values."""
    return gaussian_filter1d(percentile_filter(values, 70, 15, mode="nearest"), 4, mode="nearest")


def place(
    cylinder: GeneralisedCylinder,
    estimate: MotionEstimate,
    match_views: Sequence[MatchView],
    rotations: Array,
    focal: float,
) -> Fit:
    """Move and scale a loft with these rotations onto each outline."""
    centre, half = _upright_boxes(match_views, rotations @ cylinder.rotation)
    seen = (cylinder.vertices - cylinder.origin) @ rotations.mT
    along = (seen[..., :2] * Y_UP @ upright_axes(rotations @ cylinder.rotation).mT)[..., 1].max(1)
    scale = estimate.filled_in(_steady((half[:, 1] / along)[estimate.clear]))
    centre = estimate.path + estimate.filled_in((centre - estimate.path)[estimate.clear])
    centre = centre - (rotations @ cylinder.origin)[:, :2] * Y_UP * scale[:, None]
    return Fit(Poses(rotations, centre, scale, scale / focal), cylinder, np.empty(0))


def _cross_section(widths: Array, yaws: Array, roundness: float) -> tuple[Array, float]:
    return cross_section(widths, yaws, roundness, 0.5 + 0.5 * roundness, 0.25)


def shapes(estimate: MotionEstimate, match_views: Sequence[MatchView], focal: float) -> list[Fit]:
    """A box as the stances face it, and a box and a round shape as the outlines' widths do."""
    rotations = estimate.rotations(None)
    half = _upright_boxes(match_views, rotations)[1][estimate.clear]
    widths, yaws = half[:, 0] / _steady(half[:, 1]), yaw(rotations)[estimate.clear]
    facing = estimate.facing(rotations)

    def best_turn(roundness: float) -> float:
        turns = facing + np.radians(np.arange(-45, 45, 7.5))
        return min(
            turns, key=lambda turn: _cross_section(widths, yaws - turn, roundness)[1] + 0.01 * abs(turn - facing)
        )

    guesses = [(0.1, facing), (0.95, best_turn(0.95))]
    if abs(best_turn(0.1) - facing) > np.radians(14):
        guesses.append((0.1, best_turn(0.1)))
    fits = []
    for roundness, turn in guesses:
        turn += np.pi / 2 * np.round((yaws[0] - turn) / (np.pi / 2))  # The first frame shows the front.
        (width, depth), _ = _cross_section(widths, yaws - turn, roundness)
        sides = [(width, depth)]
        if roundness > 0.5 and 0.55 < min(width, depth) / max(width, depth) < 0.9:  # A handle, or a flat bottle?
            sides.append((min(width, depth),) * 2)
        for width, depth in sides:
            unit = max(width, depth, 1)
            fits.append(
                place(
                    GeneralisedCylinder.plain(width / unit, 1 / unit, depth / unit, roundness),
                    estimate,
                    match_views,
                    rotations @ about_up(turn),
                    focal,
                )
            )
    return fits
