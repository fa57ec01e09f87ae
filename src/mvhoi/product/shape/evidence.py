"""The terms that compare a drawn solid with the photos: its outline with theirs, and its normals with the learnt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mvhoi.core.types import Array, Box
from mvhoi.models.photos.impression import Impression
from mvhoi.product.shape.solid import ACROSS, AROUND, FACES, LENS, ROUNDNESS, ShapeFit, pose_columns
from mvhoi.vision.crops import crop, recrop
from mvhoi.vision.fitting.solver import TURN, Jacobians, Residuals
from mvhoi.vision.fitting.terms import Projection, cross_matrix
from mvhoi.vision.image import blur, resize
from mvhoi.vision.masks import outline, signed_distance
from mvhoi.vision.raster import rasterise

SIDE, MARGIN = 192, 1.25  # Of the maps, in pixels and in sides of a cut-out. A trial solid may overhang the product.
OUTLINE_POINTS, NORMAL_POINTS = 200, 120  # In each photo.
# Neighbouring errors are much alike, so the points count as only so many independent ones.
OUTLINE_WORTH, NORMAL_WORTH = 60, 12
NORMAL_SIGMA, NORMAL_SCALE = 0.25, 1.5
UNCOVERED_SCALE, OVERHANG_SCALE = 2.5, 6  # Of the Cauchy loss, in sigmas. What the body leaves uncovered may be a limb.
STEP = 1e-3  # Of finite differences.


def map_box(side: int) -> Box:
    """Of the maps, in a cut-out of this side."""
    return Box.square(np.full(2, (side - 1) / 2), MARGIN * side)


def _with_gradients(values: Array) -> Array:
    """(SIDE, SIDE, C) to (SIDE, SIDE, C, 3): each value, and its change along x and y."""
    down, across = np.gradient(values, axis=(0, 1))
    return np.stack([values, across, down], -1)


@dataclass(frozen=True, eq=False)
class Sight:
    """What one photo says."""

    body: Array  # (SIDE, SIDE) bool
    distance: Array  # (SIDE, SIDE, 1, 3) pixels: positive inside the body, negative outside the product, 0 on limbs
    normals: Array  # (SIDE, SIDE, 3, 3)
    impression: Impression

    @classmethod
    def of(cls, mask: Array, body: Array, impression: Impression) -> Self:
        box, whole = map_box(len(mask)), Box(0, 0, *mask.shape)
        outer, inner = (
            resize(signed_distance(crop(each.astype(np.float32), box, 2 * SIDE, 0) > 0.5), SIDE) / 2
            for each in (mask, body)
        )
        distance = blur(np.maximum(inner, 0) + np.minimum(outer, 0), 0.7)[..., None]
        normals = blur(recrop(impression.normals, whole, box, SIDE), 1.5)
        return cls(inner > 0, _with_gradients(distance), _with_gradients(normals), impression)


def _spread(pixels: Array, count: int) -> Array:
    return pixels[np.linspace(0, len(pixels) - 1, count).astype(int)] if len(pixels) else np.zeros((count, 2), int)


class _Samples:
    """The points of the solid that some pixels (N, M, 2) show, and a map's values there."""

    def __init__(self, fit: ShapeFit, pixels: Array, faces: Array, shares: Array, maps: Sequence[Array]) -> None:
        self.fit, self.photos = fit, np.repeat(np.arange(len(pixels)), pixels.shape[1])
        self.faces, self._shares = faces.ravel(), shares.reshape(-1, 1, 3)
        found = np.concatenate([each[at[:, 1], at[:, 0]] for each, at in zip(maps, pixels, strict=True)])
        self.values, self._gradients = found[..., 0], found[..., 1:]

    def jacobians(self) -> Jacobians:
        """Of the map's values, as the points move over it. Each follows its nearest ring."""
        solid, corners = self.fit.solid, FACES[self.faces]
        points, *varied = ((self._shares @ one.vertices[corners])[:, 0] for one in (solid, *solid.variants(STEP)))
        rings = np.take_along_axis(corners, self._shares.argmax(2), 1) // AROUND
        by_point, by_pose, by_lens = (
            self._gradients @ block for block in Projection(self.fit.poses[self.photos], points).jacobians()
        )
        by_shape = by_point @ np.stack([(each - points) / STEP for each in varied], -1)
        return [
            (np.c_[4 * rings + np.arange(ACROSS), np.full(len(rings), ROUNDNESS)], by_shape),
            (pose_columns(self.photos), by_pose),
            (4 * rings + np.arange(ACROSS, 4), by_point[..., ::2]),
            (np.array([LENS]), by_lens),
        ]


class Evidence:
    """Both terms need the solid drawn in each photo, which is done once for a state."""

    def __init__(self, sights: Sequence[Sight], sigma: float, hollow: bool) -> None:
        """`sigma` is the outlines', in pixels of the maps."""
        self._sights, self._sigma, self._hollow = sights, sigma, hollow
        self._last: tuple[_Samples, _Samples] | None = None

    def _samples(self, fit: ShapeFit) -> tuple[_Samples, _Samples]:
        if self._last is None or self._last[0].fit is not fit:
            rasters = [rasterise(fit.solid.vertices, FACES, fit.poses[i], (SIDE, SIDE)) for i in range(len(fit.poses))]

            def sampled(pixels: list[Array], count: int, maps: list[Array]) -> _Samples:
                at = np.array([_spread(each, count) for each in pixels])
                found = [(one.face[y, x], one.barycentrics[y, x]) for one, (x, y) in zip(rasters, at.mT, strict=True)]
                faces, shares = map(np.array, zip(*found, strict=True))
                return _Samples(fit, at, faces, shares, maps)

            rims = [outline(raster.covered) for raster in rasters]
            grids = [3 * np.argwhere(raster.covered[::3, ::3])[:, ::-1] for raster in rasters]
            self._last = (
                sampled(rims, OUTLINE_POINTS, [sight.distance for sight in self._sights]),
                sampled(grids, NORMAL_POINTS, [sight.normals for sight in self._sights]),
            )
        return self._last

    def outlines(self, fit: ShapeFit) -> Residuals:
        samples = self._samples(fit)[0]
        values = (samples.values - 0.45) / self._sigma  # A contour's pixels lie that far inside it.
        return Residuals(
            values,
            lambda: [(columns, block / self._sigma) for columns, block in samples.jacobians()],
            np.where(values[:, 0] > 0, UNCOVERED_SCALE, OVERHANG_SCALE),
            OUTLINE_WORTH / OUTLINE_POINTS,
        )

    def normals(self, fit: ShapeFit) -> Residuals:
        samples = self._samples(fit)[1]
        own, rotations = fit.solid.normals(samples.faces), fit.poses.rotation[samples.photos]
        seen = (rotations @ own[..., None])[..., 0]

        def jacobians() -> Jacobians:
            (shape, by_shape), (pose, by_pose), *rest = ((columns, -block) for columns, block in samples.jacobians())
            varied = np.stack([one.normals(samples.faces) - own for one in fit.solid.variants(STEP)], -1)
            by_pose[..., TURN] += cross_matrix(seen)
            blocks = [(shape, by_shape + rotations @ varied / STEP), (pose, by_pose), *rest]
            return [(columns, block / NORMAL_SIGMA) for columns, block in blocks]

        weights = NORMAL_WORTH / NORMAL_POINTS * ~(self._hollow & (own[:, 1] > 0.99))
        return Residuals((seen - samples.values) / NORMAL_SIGMA, jacobians, NORMAL_SCALE, weights)


def overlap(fit: ShapeFit, sights: Sequence[Sight]) -> float:
    """The mean IoU of the solid and the bodies."""
    drawn = [rasterise(fit.solid.vertices, FACES, fit.poses[i], (SIDE, SIDE)).covered for i in range(len(sights))]
    return float(np.mean([(a & b.body).sum() / (a | b.body).sum() for a, b in zip(drawn, sights, strict=True)]))
