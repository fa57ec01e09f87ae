"""Bundle adjustment's cost terms and their Jacobians: silhouettes, reprojection error, and priors."""

from dataclasses import dataclass

import numpy as np

from mvhoi.core.types import Y_UP, Array, Poses
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.solver import LENS, TURN, Fit, Jacobians, Residuals, Term, pose_columns

DIRECTIONS = np.stack([f((np.arange(32) + 0.25) * np.pi / 16) for f in (np.cos, np.sin)], 1)  # in pixels: y down
CYLINDER_COLUMNS = np.arange(cylinders.COUNT)

# Standard deviations are in object units, and the Cauchy loss's scales are in standard deviations.
POINT_SCALE = 1.5  # For a point's reprojection error, and for its distance from the surface.
TAPER_SIGMA, TAPER_SCALE = 0.015, 1  # The change of width or depth from one ring to the next.
ASPECT_SIGMA, ASPECT_SCALE = 0.06, 2  # The difference of those two changes, each relative to the body's size.
DEPTH_SIGMA, DEPTH_SCALE = 0.2, 3  # A ring's depth, from the usual one for its width.

INITIAL_SIGMA = 0.3  # Any parameter, from its initial value.


def cross_matrix(v: Array) -> Array:
    """-[v]x, (M, 3, 3): the Jacobian of the points v with respect to a small rotation vector."""
    matrix = np.zeros((len(v), 3, 3))
    matrix[:, (0, 1, 2), (1, 2, 0)], matrix[:, (1, 2, 0), (0, 1, 2)] = v[:, (2, 0, 1)], -v[:, (2, 0, 1)]
    return matrix


def _apply(rotation: Array, points: Array) -> Array:
    return np.einsum("mij,mj->mi", rotation, points)


class Projection:
    """The perspective projection of M points of the object, each in its own pose."""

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
        by_pose = [by_seen @ cross_matrix(self._seen), flip * poses.scale[:, None, None], self._offset[..., None]]
        return by_seen @ poses.rotation, np.concatenate(by_pose, -1), by_z * self._seen[:, 2, None, None]


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """The support function of the projected cylinder against that of each picture's mask, in D DIRECTIONS.

    The loss is asymmetric, since occlusion can only shrink a mask.
    """

    reach: Array  # (N, D) pixels, the masks' support functions
    sigma: Array  # (N,) pixels
    weight: Array  # (N, D)
    hidden: Array | float  # (N, D) the Cauchy scale where the cylinder extends beyond the mask
    sticking_out: float  # the Cauchy scale where the mask extends beyond the cylinder

    def __call__(self, fit: Fit) -> Residuals:
        pictures = np.repeat(np.arange(len(self.reach)), len(DIRECTIONS))
        farthest = (DIRECTIONS @ fit.poses.project(fit.cylinder.vertices)[..., :2].mT).argmax(-1).ravel()
        projection = Projection(fit.poses[pictures], fit.cylinder.vertices[farthest])
        directions = (DIRECTIONS / self.sigma[:, None, None]).reshape(-1, 1, 2)
        values = (directions @ projection.pixels[..., None])[:, 0] - (self.reach / self.sigma[:, None]).reshape(-1, 1)

        def jacobians() -> Jacobians:
            by_point, by_pose, by_lens = (directions @ block for block in projection.jacobians())
            by_cylinder = fit.cylinder.jacobians(lambda cylinder: cylinder.vertices, fit.cylinder.vertices)
            return [
                (CYLINDER_COLUMNS, by_point @ by_cylinder[farthest]),
                (np.array([LENS]), by_lens),
                (pose_columns(pictures), by_pose),
            ]

        return Residuals(
            values, jacobians, np.where(values[:, 0] > 0, np.ravel(self.hidden), self.sticking_out), self.weight.ravel()
        )


@dataclass(frozen=True, eq=False)
class Points:
    """Keypoints, each anchored in its host picture. Their depths are `Fit.depths`."""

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
        by_pose = np.concatenate([-cross_matrix(across + z * (0, 0, 1)), by_shift, -across[..., None]], -1)
        back = poses.rotation.mT
        return back @ by_pose, back @ (-flat * k * z)[..., None], back @ ((0, 0, 1) - flat * k)[..., None]


@dataclass(frozen=True, eq=False)
class Matches:
    """Observations of points in other pictures than their hosts. As a term, their reprojection error."""

    points: Points
    point: Array  # (M,)
    picture: Array  # (M,)
    pixel: Array  # (M, 2)
    sqrt_information: Array  # (M, 2, 2) in 1 / pixels; a match on an edge constrains only its normal

    def __call__(self, fit: Fit) -> Residuals:
        projection = Projection(fit.poses[self.picture], self.points.in_object(fit)[self.point])

        def jacobians() -> Jacobians:
            by_point, by_pose, by_lens = (self.sqrt_information @ block for block in projection.jacobians())
            by_host, by_host_lens, by_depth = (by_point @ block[self.point] for block in self.points.jacobians(fit))
            return [
                (np.array([LENS]), by_lens + by_host_lens),
                (pose_columns(self.picture), by_pose),
                (pose_columns(self.points.picture[self.point]), by_host),
                (fit.first_depth + self.point[:, None], by_depth),
            ]

        return Residuals(_apply(self.sqrt_information, projection.pixels - self.pixel), jacobians, POINT_SCALE)


@dataclass(frozen=True, eq=False)
class OnSurface:
    """Each point's signed distance from the cylinder's surface."""

    points: Points
    sigma: float  # object units

    def __call__(self, fit: Fit) -> Residuals:
        where = self.points.in_object(fit)

        def jacobians() -> Jacobians:
            normal = fit.cylinder.normal(where)[:, None] / self.sigma
            by_pose, by_lens, by_depth = (normal @ block for block in self.points.jacobians(fit))
            by_cylinder = fit.cylinder.jacobians(lambda cylinder: cylinder.distance(where)[:, None], where)
            return [
                (CYLINDER_COLUMNS, by_cylinder / self.sigma),
                (np.array([LENS]), by_lens),
                (pose_columns(self.points.picture), by_pose),
                (fit.first_depth + np.arange(len(where))[:, None], by_depth),
            ]

        return Residuals(fit.cylinder.distance(where)[:, None] / self.sigma, jacobians, POINT_SCALE)


def cylinder_prior(rows: Array, wanted: Array | float = 0, tolerance: float = np.inf, weight: float = 1) -> Term:
    """A linear prior, with the residuals `rows @ cylinder.parameters - wanted`."""

    def term(fit: Fit) -> Residuals:
        values = (rows @ fit.cylinder.parameters - wanted)[:, None]
        return Residuals(values, lambda: [(CYLINDER_COLUMNS, rows[:, None])], tolerance, weight)

    return term


def shape_priors(start: cylinders.GeneralisedCylinder, weight: float = 1) -> list[Term]:
    """Walls are mostly straight, width and depth change together, and unobserved parameters stay at `start`."""
    every = np.eye(cylinders.COUNT)
    widths, depths = np.diff(every[cylinders.WIDTHS], axis=0), np.diff(every[cylinders.DEPTHS], axis=0)
    width, _, depth = start.extent
    usual_depths = cylinders.usual_depth(start.roundness) * every[cylinders.WIDTHS]
    return [
        cylinder_prior(np.vstack([widths, depths]) / TAPER_SIGMA, tolerance=TAPER_SCALE, weight=weight),
        cylinder_prior((widths / width - depths / depth) / ASPECT_SIGMA, tolerance=ASPECT_SCALE, weight=weight),
        cylinder_prior((every[cylinders.DEPTHS] - usual_depths) / DEPTH_SIGMA, tolerance=DEPTH_SCALE, weight=weight),
        cylinder_prior(every / INITIAL_SIGMA, start.parameters / INITIAL_SIGMA),
    ]


def lens_prior(perspective: float, sigma: float) -> Term:
    """A log-normal prior: the perspective is within a factor of about exp(sigma) of this."""

    def term(fit: Fit) -> Residuals:
        off = np.log(fit.poses.perspective / perspective).mean() / sigma
        return Residuals(np.array([[off]]), lambda: [(np.array([LENS]), np.array([[[1 / sigma]]]))])

    return term


def up_axes(pictures: Array, up: Array, sigma: Array, tolerance: float = np.inf) -> Term:
    """A prior on the cylinder's up axis (M, 3) in these pictures. `sigma` is per axis of the viewer."""

    def term(fit: Fit) -> Residuals:
        now = fit.poses.rotation[pictures] @ fit.cylinder.rotation[:, 1]
        by_rotvec = cross_matrix(now) / sigma[..., None]
        return Residuals((now - up) / sigma, lambda: [(pose_columns(pictures)[:, TURN], by_rotvec)], tolerance)

    return term
