"""Where each photo was probably taken from, by its look and its name, and the priors that hold cameras there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mvhoi.core.types import Array
from mvhoi.models.photos.impression import Impression
from mvhoi.product.cameras.angles import camera_rotations, tilt_of
from mvhoi.product.cameras.sides import is_side_view
from mvhoi.product.shape.solid import LENS, ShapeFit, pose_columns
from mvhoi.vision.fitting.solver import TURN, Residuals
from mvhoi.vision.fitting.terms import cross_matrix
from mvhoi.vision.image import ramp
from mvhoi.vision.rotations import rotvec_between

LYING = np.radians(50)  # Of roll. With more, the photo is taken to know better which way is up.
END_ON = 0.75  # The sine of the elevation from which a photo that is named for an end is believed.
TILT_SIGMAS, TILT_SCALE = (0.06, 0.4), 2  # The bounds on the network's own estimate; and the Cauchy scale.
# Most photos are upright, and those of one product are from about one height. Both are in radians, with a Cauchy loss.
ROLL_SIGMA, SHARED_SIGMA = 0.02, 0.06
FACED_SIGMA, HINTED_SIGMA = 0.12, 0.08  # Of an azimuth that the network saw, and of one that a name or the order gives.
AZIMUTH_SCALE = 1.5  # Of the Cauchy loss on those. A name is mostly exact, or else far out.
FACES_SEEN = 0.2, 0.6  # The magnitudes of `Impression.facing` over which it comes to be followed.
NARROW_SIDE = 0.25  # How surely the network must see a narrow side, since a front is seldom one.
PERSPECTIVE_SIGMA = 0.3  # Of its log.


def tilts_seen(impressions: Sequence[Impression], hints: Array) -> Array:
    """(N, 2) elevations and rolls. `hints` are the names' azimuths and elevations."""
    ups = np.array([one.up for one in impressions])
    tilts = tilt_of(ups * np.where(ups[:, 1:2] < -0.5, -1, 1))
    across = np.abs(tilts[:, 1]) > LYING
    tilts[across] *= np.outer(np.abs(ups[across, 2]) > END_ON, (1, 0))
    ends = ~is_side_view(hints)
    tilts[ends, 0] = np.sign(hints[ends, 1]) * np.where(
        np.abs(ups[ends, 2]) > END_ON, np.abs(tilts[ends, 0]), np.pi / 2
    )
    tilts[ends, 1] = 0
    return tilts


def is_broad_sideways(impressions: Sequence[Impression], hints: Array, aspects: Array) -> bool:
    """Whether the product's broad faces are its left and right, and not its front and back."""
    frontal = np.cos(2 * hints[:, 0]) * is_side_view(hints)
    if frontal.max() > 0.5 and frontal.min() < -0.5:
        return bool(aspects[frontal < -0.5].mean() > aspects[frontal > 0.5].mean())
    return bool(np.array([one.facing[0].real for one in impressions]) @ frontal < -NARROW_SIDE * len(frontal))


@dataclass(frozen=True, eq=False)
class Aims:
    angles: Array  # (N, 3) azimuth, elevation and roll
    sigmas: Array  # (N, 2) of the azimuth and of the up axis
    perspective: float  # the log of a cut-out's side over the camera's distance

    @classmethod
    def of(cls, impressions: Sequence[Impression], azimuths: Array, tilts: Array) -> Self:
        spreads = np.clip([1.2 * one.spread for one in impressions], *TILT_SIGMAS)
        sigmas = np.c_[np.full(len(tilts), HINTED_SIGMA), spreads]
        return cls(np.c_[azimuths, tilts], sigmas, float(np.mean([np.log(one.perspective) for one in impressions])))

    def faced(self, impressions: Sequence[Impression]) -> Self:
        """Each azimuth moved, by less than a quarter turn, to where the network sees the product's faces."""
        offsets = np.linspace(-1, 1, 41) * np.radians(55)
        facing, tried = np.array([one.facing for one in impressions]), self.angles[:, :1] + offsets
        agreement = sum((facing[:, i, None] * np.exp(1j * wave * tried)).real for i, wave in enumerate((2, 4)))
        best, sure = offsets[(agreement - 0.5 * offsets**2).argmax(1)], ramp(np.abs(facing).max(1), *FACES_SEEN)
        angles, sigmas = self.angles.copy(), self.sigmas.copy()
        angles[:, 0] += best * (sure > 0) * (np.abs(np.sin(angles[:, 1])) < 0.95)
        sigmas[:, 0] += sure * (FACED_SIGMA - HINTED_SIGMA)
        return replace(self, angles=angles, sigmas=sigmas)

    def priors(self, perspective: float, firmness: float = 1) -> list[Callable[[ShapeFit], Residuals]]:
        """`firmness` is the weight of those on the tilt."""
        expected, columns = camera_rotations(self.angles), pose_columns(np.arange(len(self.angles)))[:, TURN]
        sides = np.abs(expected[:, 2, 1]) < END_ON
        apart = (np.eye(len(sides)) - sides / max(sides.sum(), 1)) * sides[:, None] / SHARED_SIGMA

        def azimuths(fit: ShapeFit) -> Residuals:
            by_turn = (fit.poses.rotation[..., 1] / self.sigmas[:, :1])[:, None]
            turns = (by_turn @ rotvec_between(expected, fit.poses.rotation)[..., None])[..., 0]
            return Residuals(turns, lambda: [(columns, by_turn)], AZIMUTH_SCALE)

        def tilts(fit: ShapeFit) -> Residuals:
            ups, sigmas = fit.poses.rotation[..., 1], self.sigmas[:, 1:]
            by_turn = cross_matrix(ups) / sigmas[..., None]
            return Residuals((ups - expected[..., 1]) / sigmas, lambda: [(columns, by_turn)], TILT_SCALE, firmness)

        def upright(fit: ShapeFit) -> Residuals:
            ups = fit.poses.rotation[..., 1]
            return Residuals(
                ups[:, :1] / ROLL_SIGMA, lambda: [(columns, cross_matrix(ups)[:, :1] / ROLL_SIGMA)], 1, firmness / 2
            )

        def shared(fit: ShapeFit) -> Residuals:
            ups = fit.poses.rotation[..., 1]
            by_turns = (apart[..., None] * cross_matrix(ups)[:, 2]).reshape(len(ups), 1, -1)
            return Residuals(apart @ ups[:, 2:], lambda: [(columns.ravel(), by_turns)], 1, firmness)

        def lens(fit: ShapeFit) -> Residuals:
            off = np.log(fit.poses.perspective[:1, None] / perspective) / PERSPECTIVE_SIGMA
            return Residuals(off, lambda: [(np.array([LENS]), np.full((1, 1, 1), 1 / PERSPECTIVE_SIGMA))])

        return [azimuths, tilts, upright, shared, lens]
