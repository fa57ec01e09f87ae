"""What pictures say about a fit: outlines, matched points, and what products' shapes are usually like."""

from dataclasses import dataclass

import numpy as np

from mvhoi.core.types import Y_UP, Array, Poses
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.solver import LENS, Fit, Jacobians, Residuals, Term, pose_columns

DIRECTIONS = np.stack([f((np.arange(32) + 0.25) * np.pi / 16) for f in (np.cos, np.sin)], 1)  # in pixels: y down
CYLINDER_COLUMNS = np.arange(cylinders.COUNT)


def _cross_matrix(v: Array) -> Array:
    """(M, 3, 3) that takes a small turn to the motion of the points v."""
    matrix = np.zeros((len(v), 3, 3))
    matrix[:, (0, 1, 2), (1, 2, 0)], matrix[:, (1, 2, 0), (0, 1, 2)] = v[:, (2, 0, 1)], -v[:, (2, 0, 1)]
    return matrix


def _apply(rotation: Array, points: Array) -> Array:
    return np.einsum("mij,mj->mi", rotation, points)


class _Projection:
    """M points of the object, each seen in its own pose."""

    def __init__(self, poses: Poses, points: Array) -> None:
        self._poses, self._seen = poses, _apply(poses.rotation, points)
        self._zoom = 1 / (1 - poses.perspective * self._seen[:, 2])
        self._offset = self._seen[:, :2] * Y_UP * (poses.scale * self._zoom)[:, None]
        self.pixels = poses.centre + self._offset

    def jacobians(self) -> tuple[Array, Array, Array]:
        """Of the pixels, by the point (M, 2, 3), the pose (M, 2, 6) and the lens (M, 2, 1)."""
        poses, flip = self._poses, np.diag(Y_UP)
        by_z = (self._offset * (poses.perspective * self._zoom)[:, None])[..., None]
        by_seen = np.concatenate([flip * (poses.scale * self._zoom)[:, None, None], by_z], -1)
        by_pose = [by_seen @ _cross_matrix(self._seen), flip * poses.scale[:, None, None], self._offset[..., None]]
        return by_seen @ poses.rotation, np.concatenate(by_pose, -1), by_z * self._seen[:, 2, None, None]


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """How far each picture's mask reaches in each of the WAYS, against how far the loft does."""

    reach: Array  # (N, WAYS) pixels
    sigma: Array  # (N,) pixels
    weight: Array  # (N, WAYS)
    hidden: Array | float  # (N, WAYS) tolerance where the loft reaches further, as it does behind fingers
    sticking_out: float  # and where the mask does

    def __call__(self, fit: Fit) -> Residuals:
        pictures = np.repeat(np.arange(len(self.reach)), len(DIRECTIONS))
        farthest = (DIRECTIONS @ fit.poses.project(fit.cylinder.vertices)[..., :2].mT).argmax(-1).ravel()
        projection = _Projection(fit.poses[pictures], fit.cylinder.vertices[farthest])
        ways = (DIRECTIONS / self.sigma[:, None, None]).reshape(-1, 1, 2)
        values = (ways @ projection.pixels[..., None])[:, 0] - (self.reach / self.sigma[:, None]).reshape(-1, 1)

        def jacobians() -> Jacobians:
            by_point, by_pose, by_lens = (ways @ slope for slope in projection.jacobians())
            moves = fit.cylinder.jacobians(lambda cylinder: cylinder.vertices, fit.cylinder.vertices)
            return [
                (CYLINDER_COLUMNS, by_point @ moves[farthest]),
                (np.array([LENS]), by_lens),
                (pose_columns(pictures), by_pose),
            ]

        return Residuals(
            values, jacobians, np.where(values[:, 0] > 0, np.ravel(self.hidden), self.sticking_out), self.weight.ravel()
        )


@dataclass(frozen=True, eq=False)
class Points:
    """Spots of print, each picked in one picture. Their depths are `Fit.depths`."""

    picture: Array  # (P,)
    pixel: Array  # (P, 2)

    def in_object(self, fit: Fit) -> Array:
        return fit.poses[self.picture].lift(self.pixel[:, None], fit.depths[:, None])[:, 0]

    def jacobians(self, fit: Fit) -> tuple[Array, Array, Array]:
        """Of `in_object`, by the pose (P, 3, 6), the lens (P, 3, 1) and the depth (P, 3, 1)."""
        poses, z = fit.poses[self.picture], fit.depths[:, None]
        flat = np.pad((self.pixel - poses.centre) * Y_UP / poses.scale[:, None], ((0, 0), (0, 1)))
        k = poses.perspective[:, None]
        across = flat * (1 - k * z)
        by_shift = -np.eye(3, 2) * (1 - k * z)[..., None]
        by_pose = np.concatenate([-_cross_matrix(across + z * (0, 0, 1)), by_shift, -across[..., None]], -1)
        back = poses.rotation.mT
        return back @ by_pose, back @ (-flat * k * z)[..., None], back @ ((0, 0, 1) - flat * k)[..., None]


@dataclass(frozen=True, eq=False)
class Matches:
    """Where points were found again."""

    points: Points
    point: Array  # (M,)
    picture: Array  # (M,)
    pixel: Array  # (M, 2)
    sqrt_information: (
        Array  # (M, 2, 2), one over the expected error in pixels: a match on an edge is sure only across it
    )

    def __call__(self, fit: Fit) -> Residuals:
        projection = _Projection(fit.poses[self.picture], self.points.in_object(fit)[self.point])

        def jacobians() -> Jacobians:
            by_point, by_pose, by_lens = (self.sqrt_information @ slope for slope in projection.jacobians())
            by_host, by_host_lens, by_depth = (by_point @ slope[self.point] for slope in self.points.jacobians(fit))
            return [
                (np.array([LENS]), by_lens + by_host_lens),
                (pose_columns(self.picture), by_pose),
                (pose_columns(self.points.picture[self.point]), by_host),
                (fit.first_depth + self.point[:, None], by_depth),
            ]

        return Residuals(_apply(self.sqrt_information, projection.pixels - self.pixel), jacobians, 1.5)


@dataclass(frozen=True, eq=False)
class OnSurface:
    """Points lie on the loft."""

    points: Points
    sigma: float

    def __call__(self, fit: Fit) -> Residuals:
        where = self.points.in_object(fit)

        def jacobians() -> Jacobians:
            normal = fit.cylinder.normal(where)[:, None] / self.sigma
            by_pose, by_lens, by_depth = (normal @ slope for slope in self.points.jacobians(fit))
            by_cylinder = fit.cylinder.jacobians(lambda cylinder: cylinder.distance(where)[:, None], where)
            return [
                (CYLINDER_COLUMNS, by_cylinder / self.sigma),
                (np.array([LENS]), by_lens),
                (pose_columns(self.points.picture), by_pose),
                (fit.first_depth + np.arange(len(where))[:, None], by_depth),
            ]

        return Residuals(fit.cylinder.distance(where)[:, None] / self.sigma, jacobians, 1.5)


def cylinder_prior(rows: Array, wanted: Array | float = 0, tolerance: float = np.inf, weight: float = 1) -> Term:
    """The belief that `rows @ loft.numbers` is about `wanted`."""

    def term(fit: Fit) -> Residuals:
        values = (rows @ fit.cylinder.parameters - wanted)[:, None]
        return Residuals(values, lambda: [(CYLINDER_COLUMNS, rows[:, None])], tolerance, weight)

    return term


def shape_priors(start: cylinders.GeneralisedCylinder, weight: float = 1) -> list[Term]:
    """Walls are mostly straight, width and depth change together, and what is not seen stays as it was guessed."""
    every = np.eye(cylinders.COUNT)
    widths, depths = np.diff(every[cylinders.WIDTHS], axis=0), np.diff(every[cylinders.DEPTHS], axis=0)
    width, _, depth = start.extent
    return [
        cylinder_prior(np.vstack([widths, depths]) / 0.015, tolerance=1, weight=weight),
        cylinder_prior((widths / width - depths / depth) / 0.06, tolerance=2, weight=weight),
        cylinder_prior(
            (every[cylinders.DEPTHS] - (0.4 + 0.6 * start.roundness) * every[cylinders.WIDTHS]) / 0.2,
            tolerance=3,
            weight=weight,
        ),
        cylinder_prior(every / 0.3, start.parameters / 0.3),
    ]


def lens_prior(perspective: float, sigma: float) -> Term:
    """The perspective is within a factor of about exp(sigma) of this."""

    def term(fit: Fit) -> Residuals:
        off = np.log(fit.poses.perspective / perspective).mean() / sigma
        return Residuals(np.array([[off]]), lambda: [(np.array([LENS]), np.array([[[1 / sigma]]]))])

    return term


def turn_errors(
    pictures: Array, values: Array, by_turn: Array, tolerance: float, weight: Array | float = 1
) -> Residuals:
    """Errors (M, D) that depend on one picture's rotation each, with derivatives (M, D, 3)."""
    return Residuals(values, lambda: [(pose_columns(pictures)[:, :3], by_turn)], tolerance, weight)


def up_axes(pictures: Array, up: Array, sigma: Array, tolerance: float = np.inf) -> Term:
    """The loft's up axis points about this way (M, 3) in these pictures. `sigma` is per axis of the viewer."""

    def term(fit: Fit) -> Residuals:
        now = fit.poses.rotation[pictures] @ fit.cylinder.rotation[:, 1]
        return turn_errors(pictures, (now - up) / sigma, _cross_matrix(now) / sigma[..., None], tolerance)

    return term
