"""First guesses at a run's poses and at the object's shape, from the motion encoder and the outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from mvhoi.tracking.sighting import Sighting
from mvhoi.types import WINDOW, Y_UP, Array, Poses

UP = np.array([0.0, 1, 0])
# The encoder's turns fall short by about a tenth.
SHORTFALL = 1.1


def about_up(angle: Array | float) -> Array:
    return Rotation.from_rotvec(np.multiply.outer(angle, UP)).as_matrix()


def yaw(rotation: Array) -> Array:
    """How far round from the front the camera stands, in radians; positive is to the viewer's right."""
    return np.arctan2(rotation[..., 2, 0], rotation[..., 2, 2])


@dataclass(frozen=True, eq=False)
class Reading:
    """What the motion encoder makes of a run's key frames."""

    keys: Array  # (K,) places in the run
    stances: Stances
    turns: ReadTurns  # the first K - 1 join neighbouring keys
    trust: Array  # (K,)

    @classmethod
    def of(cls, encoder: MotionEncoder, run: Sequence[Sighting]) -> Self:
        keys = np.flatnonzero([sighting.is_key for sighting in run])
        masks, pixel = [run[key].mask for key in keys], np.array([run[key].box.width / WINDOW for key in keys])
        sizes = np.array([bounds(mask)[1].max() for mask in masks]) * pixel
        sides = 1.15 * gaussian_filter1d(percentile_filter(sizes, 100, 3, mode="nearest"), 1, mode="nearest")
        crops = np.stack([object_crop(run[key].picture, mask, side) for key, mask, side in zip(keys, masks, sides / pixel, strict=True)])
        pairs = np.array([(i, i + gap) for gap in (1, 2) for i in range(0, len(keys) - gap, gap)], int).reshape(-1, 2)
        stances, turns = read_motion(encoder, crops, pairs)
        trust = np.clip(sizes / (0.85 * np.median(sizes)), 0.3, 1) ** 3
        trust *= [1 if run[key].whole else 0.3 for key in keys]
        return cls(keys, stances, ReadTurns(keys[pairs], SHORTFALL * turns, trust[pairs].min(1)), trust)

    def rotations(self, first: Array | None) -> Array:
        """Chain the turns from a first rotation, if one is known, holding the up axis to the stances on the way."""
        chain = [Rotation.from_matrix(first) if first is not None else self._first_stance()]
        for turn, up, trust in zip(self.turns.turns, self.stances.up[1:], self.trust[1:], strict=False):
            turned = Rotation.from_rotvec(turn * min(1, 2 * trust)) * chain[-1]
            now = turned.apply(UP)
            # The encoder may take another of a box's axes for up, so a stance that is far off is ignored.
            chain.append(Rotation.from_rotvec(np.cross(now, up) * 0.2 * trust * (now @ up > 0.85)) * turned)
        if len(chain) == 1:
            return chain[0].as_matrix()[None]
        return Slerp(self.keys, Rotation.concatenate(chain))(np.arange(self.keys[-1] + 1)).as_matrix()

    def _first_stance(self) -> Rotation:
        up = self.stances.up[0]
        return Rotation.align_vectors([up if up[1] > -0.5 else -up], [UP])[0]

    def facing(self, rotations: Array) -> float:
        """The turn about the up axis that squares a box's faces with the stances."""
        return float(-np.angle((self.trust * self.stances.facing * np.exp(-4j * yaw(rotations[self.keys]))).sum()) / 4)


def _upright_boxes(glimpses: Sequence[Glimpse], rotations: Array) -> tuple[Array, Array]:
    """Each outline's centre, and its half size across and along the object's up axis, in pixels."""
    up = rotations[:, :2, 1] * Y_UP + (0, -1e-6)
    up /= np.linalg.norm(up, axis=1, keepdims=True)
    axes = np.stack([up[:, ::-1] * (-1, 1), up], 1)
    turned = [glimpse.outline @ pair.T for glimpse, pair in zip(glimpses, axes, strict=True)]
    low, high = np.array([points.min(0) for points in turned]), np.array([points.max(0) for points in turned])
    return np.einsum("ni,nij->nj", (low + high) / 2, axes), np.maximum((high - low) / 2, 1)


def _steady(values: Array) -> Array:
    """Fingers only ever shorten an outline, so follow its upper values."""
    return gaussian_filter1d(percentile_filter(values, 70, 15, mode="nearest"), 4, mode="nearest")


def place(loft: Loft, glimpses: Sequence[Glimpse], rotations: Array, focal: float) -> Fit:
    """Move and scale a loft with these rotations onto each outline."""
    centre, half = _upright_boxes(glimpses, rotations @ loft.turn)
    seen = (loft.vertices - loft.origin) @ rotations.mT
    up = (rotations @ loft.turn)[:, :2, 1] + (0, 1e-6)
    along = (seen[..., :2] @ (up / np.linalg.norm(up, axis=1, keepdims=True))[..., None]).max((1, 2))
    scale = _steady(half[:, 1] / along)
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
    half = _upright_boxes(glimpses, rotations)[1]
    widths, yaws = half[:, 0] / _steady(half[:, 1]), yaw(rotations)
    facing = reading.facing(rotations)

    def best_turn(roundness: float) -> float:
        turns = facing + np.radians(np.arange(-45, 45, 7.5))
        return min(turns, key=lambda turn: _cross_section(widths, yaws - turn, roundness)[2] + 0.01 * abs(turn - facing))

    guesses = [(0.1, facing), (0.95, best_turn(0.95))]
    if abs(best_turn(0.1) - facing) > np.radians(14):
        guesses.append((0.1, best_turn(0.1)))
    fits = []
    for roundness, turn in guesses:
        turn += np.pi / 2 * np.round((yaws[0] - turn) / (np.pi / 2))  # The first frame shows the front.
        width, depth, _ = _cross_section(widths, yaws - turn, roundness)
        unit = max(width, depth, 1)
        fits.append(place(Loft.plain(width / unit, 1 / unit, depth / unit, roundness), glimpses, rotations @ about_up(turn), focal))
    return fits
