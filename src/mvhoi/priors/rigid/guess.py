"""First guesses at a run's poses and at the object's shape, from the motion encoder and the outlines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d, percentile_filter
from scipy.spatial.transform import Rotation, Slerp

from mvhoi.geometry.loft import Loft
from mvhoi.geometry.matching import Glimpse
from mvhoi.geometry.solver import Fit
from mvhoi.imaging import bounds
from mvhoi.motion import MotionEncoder, Stances, object_crop, read_motion
from mvhoi.priors.rigid.terms import ReadTurns
from mvhoi.tracking.sighting import Sighting, step_of
from mvhoi.types import WINDOW, Y_UP, Array, Poses, upright_axes

UP = np.array([0.0, 1, 0])
SURE_TURN = np.radians(40)  # The encoder reads a larger turn of a narrow object as next to none.


def about_up(angle: Array | float) -> Array:
    return Rotation.from_rotvec(np.multiply.outer(angle, UP)).as_matrix()


def yaw(rotation: Array) -> Array:
    """How far round from the front the camera stands, in radians; positive is to the viewer's right."""
    return np.arctan2(rotation[..., 2, 0], rotation[..., 2, 2])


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
    def of(cls, encoder: MotionEncoder, run: Sequence[Sighting]) -> Self:
        keys = np.flatnonzero([sighting.is_key for sighting in run])
        sightings = [run[key] for key in keys]
        masks, pixel = [one.mask for one in sightings], np.array([one.box.width / WINDOW for one in sightings])
        sizes = np.array([bounds(mask)[1].max() for mask in masks]) * pixel
        sides = 1.15 * gaussian_filter1d(percentile_filter(sizes, 100, 3, mode="nearest"), 1, mode="nearest")
        crops = np.stack(
            [
                object_crop(one.picture, mask, side)
                for one, mask, side in zip(sightings, masks, sides / pixel, strict=True)
            ]
        )
        pairs = np.array([(i, i + gap) for gap in (1, 2) for i in range(0, len(keys) - gap, gap)], int).reshape(-1, 2)
        stances, turns = read_motion(encoder, crops, pairs)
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
        up = self.stances.up[start]
        chain = {start: Rotation.from_matrix(first) if first is not None else Rotation.align_vectors([up], [UP])[0]}
        for key in (*range(start + 1, len(self.keys)), *range(start - 1, -1, -1)):
            way = 1 if key > start else -1
            pair = min(key, key - way)
            turned = (
                Rotation.from_rotvec(way * self.turns.turns[pair] * min(1, 2 * self.turns.trust[pair]))
                * chain[key - way]
            )
            now, up = turned.apply(UP), self.stances.up[key]
            # The stances keep the chain from leaning over, but may take another of a box's axes for up.
            chain[key] = Rotation.from_rotvec(np.cross(now, up) * 0.2 * self.trust[key] * (now @ up > 0.85)) * turned
        if len(chain) == 1:
            return chain[0].as_matrix()[None]
        return Slerp(self.keys, Rotation.concatenate([chain[key] for key in sorted(chain)]))(
            np.arange(self.keys[-1] + 1)
        ).as_matrix()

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


def _cross_section(widths: Array, yaws: Array, roundness: float) -> tuple[float, float, float]:
    """The half width and half depth that explain the outlines' half widths best, and the misfit."""
    power = 2 / (2 - roundness)
    shares = np.abs(np.c_[np.cos(yaws), np.sin(yaws)]) ** power
    # Where the object hardly turns, its depth is taken to be usual for its kind.
    usual = 0.25 * np.array([[-((0.5 + 0.5 * roundness) ** power), 1]])
    sides = np.linalg.lstsq(np.vstack([shares, usual]), np.r_[widths**power, 0])[0]
    sides = np.maximum(sides, (0.1 * widths.max()) ** power)
    width, depth = sides ** (1 / power)
    return width, depth, float(np.abs((shares @ sides) ** (1 / power) - widths).mean())


def shapes(reading: Reading, glimpses: Sequence[Glimpse], focal: float) -> list[Fit]:
    """A box as the stances face it, and a box and a round shape as the outlines' widths do."""
    rotations = reading.rotations(None)
    half = _upright_boxes(glimpses, rotations)[1][reading.clear]
    widths, yaws = half[:, 0] / _steady(half[:, 1]), yaw(rotations)[reading.clear]
    facing = reading.facing(rotations)

    def best_turn(roundness: float) -> float:
        turns = facing + np.radians(np.arange(-45, 45, 7.5))
        return min(
            turns, key=lambda turn: _cross_section(widths, yaws - turn, roundness)[2] + 0.01 * abs(turn - facing)
        )

    guesses = [(0.1, facing), (0.95, best_turn(0.95))]
    if abs(best_turn(0.1) - facing) > np.radians(14):
        guesses.append((0.1, best_turn(0.1)))
    fits = []
    for roundness, turn in guesses:
        turn += np.pi / 2 * np.round((yaws[0] - turn) / (np.pi / 2))  # The first frame shows the front.
        width, depth, _ = _cross_section(widths, yaws - turn, roundness)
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
