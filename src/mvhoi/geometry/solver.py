"""Robust least squares over poses, a loft and the depths of points, for video frames and product photos alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.transform import Rotation

from mvhoi.geometry import loft as lofts
from mvhoi.geometry.loft import Loft
from mvhoi.types import Y_UP, Array, Poses

# The unknowns, in order: the loft's numbers; the log of the perspective; for each picture a turn in the viewer's
# axes (3), a shift in the object's units (2) and the log of the scale; the depth of each point.
LENS = lofts.COUNT
FIRST_POSE = LENS + 1
TURN, SHIFT, ZOOM = slice(0, 3), slice(3, 5), 5
STRONGEST_PERSPECTIVE = 0.35
SETTLED = 1e-3  # A round that gains less than this share of the cost is the last.


@dataclass(frozen=True, eq=False)
class Fit:
    poses: Poses
    loft: Loft
    depths: Array  # (P,) each point's z in the picture that it was picked in

    @property
    def first_depth(self) -> int:
        return FIRST_POSE + 6 * len(self.poses)

    def changed(self, step: Array) -> "Fit":
        poses, moves = self.poses, step[FIRST_POSE : self.first_depth].reshape(-1, 6)
        return Fit(
            Poses(
                Rotation.from_rotvec(moves[:, TURN]).as_matrix() @ poses.rotation,
                poses.centre + moves[:, SHIFT] * Y_UP * poses.scale[:, None],
                poses.scale * np.exp(moves[:, ZOOM]),
                np.minimum(poses.perspective * np.exp(step[LENS]), STRONGEST_PERSPECTIVE),
            ),
            self.loft.changed(step[:LENS]),
            np.clip(self.depths + step[self.first_depth :], -2, 2),
        )


def pose_columns(pictures: Array) -> Array:
    """(M, 6): the unknowns of each of these pictures."""
    return FIRST_POSE + 6 * pictures[:, None] + np.arange(6)


Slopes = list[tuple[Array, Array]]  # pairs of unknowns (M, n) or (n,), and derivatives (M, D, n) with respect to them


@dataclass(frozen=True, eq=False)
class Errors:
    """M errors of D numbers each, in units of their expected size."""

    values: Array  # (M, D)
    slopes: Callable[[], Slopes]
    tolerance: Array | float = np.inf  # beyond this size an error is doubted more and more
    weight: Array | float = 1.0

    def _ratio(self) -> Array:
        return np.square(self.values).sum(1) / np.square(np.minimum(self.tolerance, 1e4))

    def cost(self) -> float:
        return float((self.weight * np.square(np.minimum(self.tolerance, 1e4)) * np.log1p(self._ratio())).sum())

    def linearised(self, unknowns: int) -> tuple[sparse.csr_array, Array]:
        count, size = self.values.shape
        trust = np.sqrt(self.weight / (1 + self._ratio()))[:, None]
        slopes = self.slopes()
        data = (
            np.concatenate([np.broadcast_to(d, (count, size, d.shape[-1])) for _, d in slopes], -1) * trust[..., None]
        )
        columns = np.concatenate([np.broadcast_to(c, (count, c.shape[-1])) for c, _ in slopes], -1).astype(np.int32)
        starts = np.arange(count * size + 1, dtype=np.int32) * columns.shape[1]
        matrix = sparse.csr_array((data.ravel(), np.repeat(columns, size, 0).ravel(), starts), (count * size, unknowns))
        return matrix, (self.values * trust).ravel()


Term = Callable[[Fit], Errors]


def solve(fit: Fit, terms: Sequence[Term], held: Array | Sequence[int] = (), rounds: int = 10) -> tuple[Fit, float]:
    """Levenberg-Marquardt, with the `held` unknowns left alone. Returns the better fit and its cost."""
    first_depth, unknowns = fit.first_depth, fit.first_depth + len(fit.depths)
    free = np.setdiff1d(np.arange(first_depth), held)
    errors = [term(fit) for term in terms]
    cost, damping = sum(part.cost() for part in errors), 1e-4
    for _ in range(rounds):
        rows = [part.linearised(unknowns) for part in errors if len(part.values)]
        slopes = sparse.vstack([matrix for matrix, _ in rows], format="csr")
        downhill, curvature = -(slopes.T @ np.concatenate([values for _, values in rows])), slopes.T.tocsr() @ slopes
        # No error involves two depths, so they can be eliminated one by one.
        of_depths = curvature.diagonal()[first_depth:] * 1.001 + 1
        coupling = curvature[free][:, first_depth:]
        scaled = coupling.multiply(1 / of_depths).tocsr()
        reduced = (curvature[free][:, free] - scaled @ coupling.T).toarray()
        for _ in range(5):
            step = np.zeros(unknowns)
            damped = reduced + np.diag(damping * (np.diag(reduced) + 1e3))
            step[free] = linalg.cho_solve(linalg.cho_factor(damped), downhill[free] - scaled @ downhill[first_depth:])
            step[first_depth:] = (downhill[first_depth:] - coupling.T @ step[free]) / of_depths
            trial = fit.changed(step)
            trial_errors = [term(trial) for term in terms]
            gain = cost - sum(part.cost() for part in trial_errors)
            if gain > 0:
                fit, errors, cost, damping = trial, trial_errors, cost - gain, max(damping / 5, 1e-7)
                break
            damping *= 12
        if gain < SETTLED * cost:
            break
    return fit, cost
