"""First guesses at a run's poses and at the object's shape, from the motion encoder and the outlines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d, percentile_filter
from scipy.spatial.transform import Rotation

from mvhoi.geometry.loft import Loft, cross_section
from mvhoi.geometry.matching import Glimpse
from mvhoi.geometry.solver import Fit
from mvhoi.imaging import bounds
from mvhoi.motion.reader import MotionReader, Stances, chained, light_crops
from mvhoi.priors.rigid.terms import ReadTurns
from mvhoi.tracking.sighting import Sighting, step_of
from mvhoi.turns import about_up, in_between, upright, yaw
from mvhoi.types import WINDOW, Y_UP, Array, Cutout, Poses, upright_axes

SURE_TURN = np.radians(40)  # The encoder reads a larger turn of a narrow object as next to none.


@dataclass(frozen=True, eq=False)
class Reading:
    """What the motion encoder makes of a run's key frames, and flow of the rest."""

    keys: Array  # (K,) places in the run
    stances: Stances
    turns: ReadTurns  # the first K - 1 join neighbouring keys
    trust: Array  # (K,)
    clear: Array  # the places in the run where the object is in full view, or all if there is none
    path: Array  # (N, 2) pixels: where flow alone takes it

    @classmethod
    def of(cls, encoder: MotionReader, run: Sequence[Sighting]) -> Self:
        keys = np.flatnonzero([sighting.is_key for sighting in run])
        sightings = [sighting for sighting in run if sighting.is_key]
        cutouts = [Cutout(one.picture, one.mask, one.box.width / WINDOW) for one in sightings]
        sizes = np.array([bounds(one.mask)[1].max() * one.pixel for one in cutouts])
        pairs = np.array([(i, i + gap) for gap in (1, 2) for i in range(0, len(keys) - gap, gap)], int).reshape(-1, 2)
        stances, turns, _ = encoder.read(light_crops(cutouts), pairs)
        reached = np.r_[0, np.linalg.norm(turns[: len(keys) - 1], axis=1).cumsum()]
        sure = (np.diff(pairs)[:, 0] == 1) | (np.diff(reached[pairs])[:, 0] < SURE_TURN)
        pairs, turns = pairs[sure], turns[sure]
        trust = np.clip(sizes / (0.85 * np.median(sizes)), 0.3, 1) ** 3
        trust *= [1 if one.in_full_view else 0.1 for one in sightings]
        clear = np.array([sighting.in_full_view for sighting in run])
        path = np.cumsum([np.zeros(2), *map(step_of, run, run[1:])], 0)
        return cls(
            keys,
            stances,
            ReadTurns(keys[pairs], turns, trust[pairs].min(1)),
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
        steps, ups = len(self.keys) - 1, self.stances.up
        turns = self.turns.turns[:steps] * np.minimum(1, 2 * self.turns.trust[:steps, None])
        origin = upright(ups[start]) if first is None else Rotation.from_matrix(first)
        later = chained(origin, turns[start:], ups[start + 1 :], self.trust[start + 1 :])
        earlier = chained(origin, -turns[:start][::-1], ups[:start][::-1], self.trust[:start][::-1])
        return in_between(self.keys, [*earlier[::-1], origin, *later])

    def spun_further(self, extra: Array, up: Array) -> "Reading":
        """With (K,) radians added to the object's spin at each key, about its up axes (K, 3)."""
        start, end = np.searchsorted(self.keys, self.turns.pairs).T
        turns = self.turns.turns + up[start] * (extra[end] - extra[start])[:, None]
        return replace(self, turns=replace(self.turns, turns=turns))

    def facing(self, rotations: Array) -> float:
        """The turn about the up axis that squares a box's faces with the stances."""
        return float(-np.angle((self.trust * self.stances.facing * np.exp(-4j * yaw(rotations[self.keys]))).sum()) / 4)


def _upright_boxes(glimpses: Sequence[Glimpse], rotations: Array) -> tuple[Array, Array]:
    """Each outline's centre, and its half size across and along the object's up axis, in pixels."""
    axes = upright_axes(rotations)
    turned = [glimpse.outline @ pair.T for glimpse, pair in zip(glimpses, axes, strict=True)]
    low, high = np.array([points.min(0) for points in turned]), np.array([points.max(0) for points in turned])
    return np.einsum("ni,nij->nj", (low + high) / 2, axes), np.maximum((high - low) / 2, 1)


def _steady(values: Array) -> Array:
    """Fingers only ever shorten an outline, so follow its upper values."""
    return gaussian_filter1d(percentile_filter(values, 70, 15, mode="nearest"), 4, mode="nearest")


def place(loft: Loft, reading: Reading, glimpses: Sequence[Glimpse], rotations: Array, focal: float) -> Fit:
    """Move and scale a loft with these rotations onto each outline."""
    centre, half = _upright_boxes(glimpses, rotations @ loft.turn)
    seen = (loft.vertices - loft.origin) @ rotations.mT
    along = (seen[..., :2] * Y_UP @ upright_axes(rotations @ loft.turn).mT)[..., 1].max(1)
    scale = reading.filled_in(_steady((half[:, 1] / along)[reading.clear]))
    centre = reading.path + reading.filled_in((centre - reading.path)[reading.clear])
    centre = centre - (rotations @ loft.origin)[:, :2] * Y_UP * scale[:, None]
    return Fit(Poses(rotations, centre, scale, scale / focal), loft, np.empty(0))


def _cross_section(widths: Array, yaws: Array, roundness: float) -> tuple[Array, float]:
    return cross_section(widths, yaws, roundness, 0.5 + 0.5 * roundness, 0.25)


def shapes(reading: Reading, glimpses: Sequence[Glimpse], focal: float) -> list[Fit]:
    """A box as the stances face it, and a box and a round shape as the outlines' widths do."""
    rotations = reading.rotations(None)
    half = _upright_boxes(glimpses, rotations)[1][reading.clear]
    widths, yaws = half[:, 0] / _steady(half[:, 1]), yaw(rotations)[reading.clear]
    facing = reading.facing(rotations)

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
                    Loft.plain(width / unit, 1 / unit, depth / unit, roundness),
                    reading,
                    glimpses,
                    rotations @ about_up(turn),
                    focal,
                )
            )
    return fits
