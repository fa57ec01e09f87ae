"""Robust least squares over poses, a loft and the depths of points, for video frames and product photos alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial.transform import Rotation

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Y_UP, Array, Poses
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder

# The unknowns, in order: the loft's numbers; the log of the perspective; for each picture a turn in the viewer's
# axes (3), a shift in the object's units (2) and the log of the scale; the depth of each point.
LENS = cylinders.COUNT
FIRST_POSE = LENS + 1
TURN, SHIFT, ZOOM = slice(0, 3), slice(3, 5), 5
STRONGEST_PERSPECTIVE = 0.35
SETTLED = 1e-3  # A round that gains less than this share of the cost is the last.


@dataclass(frozen=True, eq=False)
class Fit:
    poses: Poses
    cylinder: GeneralisedCylinder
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
            self.cylinder.changed(step[:LENS]),
            np.clip(self.depths + step[self.first_depth :], -2, 2),
        )


def pose_columns(pictures: Array) -> Array:
    """(M, 6): the unknowns of each of these pictures."""
    return FIRST_POSE + 6 * pictures[:, None] + np.arange(6)


Jacobians = list[
    tuple[Array, Array]
]  # pairs of unknowns (M, n) or (n,), and derivatives (M, D, n) with respect to them


@dataclass(frozen=True, eq=False)
class Residuals:
    """M errors of D numbers each, in units of their expected size."""

    values: Array  # (M, D)
    jacobians: Callable[[], Jacobians]
    tolerance: Array | float = np.inf  # beyond this size an error is doubted more and more
    weight: Array | float = 1.0

    def _ratio(self) -> Array:
        return np.square(self.values).sum(1) / np.square(np.minimum(self.tolerance, 1e4))

    def cost(self) -> float:
        return float((self.weight * np.square(np.minimum(self.tolerance, 1e4)) * np.log1p(self._ratio())).sum())

    def add_to(self, hessian: Array, coupling: Array, of_depths: Array, negative_gradient: Array) -> None:
        count, size = self.values.shape
        jacobians = self.jacobians()
        data = np.concatenate([np.broadcast_to(d, (count, size, d.shape[-1])) for _, d in jacobians], -1, dtype=float)
        columns = np.concatenate([np.broadcast_to(c, (count, c.shape[-1])) for c, _ in jacobians], -1, dtype=np.int64)
        trust, values = self.weight / (1 + self._ratio()), np.ascontiguousarray(self.values, float)
        _accumulate(
            np.ascontiguousarray(data),
            np.ascontiguousarray(columns),
            values,
            trust,
            hessian,
            coupling,
            of_depths,
            negative_gradient,
        )


@kernel(fastmath=True)
def _accumulate(
    jacobians: Array,
    columns: Array,
    values: Array,
    trust: Array,
    hessian: Array,
    coupling: Array,
    of_depths: Array,
    negative_gradient: Array,
) -> None:
    """Add errors to the normal equations, whose depths are kept apart. An error involves at most one, as its last."""
    first_depth = len(hessian)
    for m in range(len(values)):
        depth = columns[m, -1] - first_depth
        others = columns.shape[1] - (depth >= 0)
        for d in range(values.shape[1]):
            row = jacobians[m, d]
            for i in range(columns.shape[1]):
                weighted = trust[m] * row[i]
                negative_gradient[columns[m, i]] -= weighted * values[m, d]
                if i == others:
                    of_depths[depth] += weighted * row[i]
                if weighted != 0:
                    target = coupling[depth] if i == others else hessian[columns[m, i]]
                    for j in range(others):
                        target[columns[m, j]] += weighted * row[j]


@kernel(fastmath=True)
def _eliminate(hessian: Array, coupling: Array, of_depths: Array) -> None:
    """No error involves two depths, so they can be taken out one by one. Only the upper triangle is kept up."""
    for depth in range(len(coupling)):
        row = coupling[depth]
        tied = np.flatnonzero(row)
        for place, i in enumerate(tied):
            share = row[i] / of_depths[depth]
            for j in tied[place:]:
                hessian[i, j] -= share * row[j]


Term = Callable[[Fit], Residuals]


def solve(fit: Fit, terms: Sequence[Term], held: Array | Sequence[int] = (), rounds: int = 10) -> tuple[Fit, float]:
    """Levenberg-Marquardt, with the `held` unknowns left alone. Returns the better fit and its cost."""
    first_depth, unknowns = fit.first_depth, fit.first_depth + len(fit.depths)
    free = np.setdiff1d(np.arange(first_depth), held)
    errors = [term(fit) for term in terms]
    cost, damping = sum(part.cost() for part in errors), 1e-4
    for _ in range(rounds):
        hessian, coupling = np.zeros((first_depth, first_depth)), np.zeros((len(fit.depths), first_depth))
        of_depths, negative_gradient = np.zeros(len(fit.depths)), np.zeros(unknowns)
        for part in (part for part in errors if len(part.values)):
            part.add_to(hessian, coupling, of_depths, negative_gradient)
        of_depths = of_depths * 1.001 + 1
        _eliminate(hessian, coupling, of_depths)
        reduced = hessian[np.ix_(free, free)]
        pull = (negative_gradient[:first_depth] - negative_gradient[first_depth:] / of_depths @ coupling)[free]
        for _ in range(5):
            step = np.zeros(unknowns)
            damped = reduced + np.diag(damping * (np.diag(reduced) + 1e3))
            step[free] = linalg.cho_solve(linalg.cho_factor(damped, check_finite=False), pull)
            step[first_depth:] = (negative_gradient[first_depth:] - coupling @ step[:first_depth]) / of_depths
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
