"""Bundle adjustment: Levenberg-Marquardt with a Cauchy loss, and the Schur complement to eliminate the points.

A point is one depth along its ray in its host picture. A generalised cylinder is solved for along with the poses.
Video frames and product photos use the same solver.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np
from scipy import linalg
from scipy.spatial.transform import Rotation

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Y_UP, Array, Poses
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder

# The unknowns, in order: the cylinder's parameters; the log of the perspective; for each picture a rotation vector in
# the viewer's axes (3), a shift in the object's units (2) and the log of the scale; the depth of each point.
LENS = cylinders.COUNT
FIRST_POSE = LENS + 1
TURN, SHIFT, ZOOM = slice(0, 3), slice(3, 5), 5

MAX_PERSPECTIVE = 0.35  # Inverse camera distance, in object units.
MAX_DEPTH = 2  # Of a point from the object's centre, in object units. With the above, it stays in front of the camera.
MAX_CAUCHY_SCALE = 1e4  # Standard deviations. It stands in for an infinite scale, which is plain least squares.

INITIAL_DAMPING, MIN_DAMPING = 1e-4, 1e-7  # Levenberg-Marquardt's lambda, as a share of the Hessian's diagonal.
DAMPING_DOWN, DAMPING_UP = 5, 12  # Its factors after an accepted step and after a rejected one.
DIAGONAL_FLOOR = 1e3  # Added to that diagonal, so that weakly observed unknowns are damped too.
DEPTH_DAMPING = 1.001, 1  # A fixed factor and addend on the depths' diagonal, so that retries reuse the elimination.
MAX_ATTEMPTS = 5  # Steps tried for each linearisation.
CONVERGED = 1e-3  # An iteration that gains less than this share of the cost is the last.


class State(Protocol):
    """What is optimised. The depths of its points, if it has any, are its last unknowns."""

    @property
    def depths(self) -> Array: ...

    @property
    def first_depth(self) -> int: ...

    def changed(self, step: Array) -> Self: ...


Solved = TypeVar("Solved", bound=State)


def moved(poses: Poses, step: Array) -> Poses:
    """After a step of the log of the perspective, and then of each picture's six unknowns."""
    moves = step[1:].reshape(-1, 6)
    return Poses(
        Rotation.from_rotvec(moves[:, TURN]).as_matrix() @ poses.rotation,
        poses.centre + moves[:, SHIFT] * Y_UP * poses.scale[:, None],
        poses.scale * np.exp(moves[:, ZOOM]),
        np.minimum(poses.perspective * np.exp(step[0]), MAX_PERSPECTIVE),
    )


@dataclass(frozen=True, eq=False)
class Fit:
    """A generalised cylinder, its poses and its points."""

    poses: Poses
    cylinder: GeneralisedCylinder
    depths: Array  # (P,) each point's z in its host picture

    @property
    def first_depth(self) -> int:
        return FIRST_POSE + 6 * len(self.poses)

    def changed(self, step: Array) -> "Fit":
        return Fit(
            moved(self.poses, step[LENS : self.first_depth]),
            self.cylinder.changed(step[:LENS]),
            np.clip(self.depths + step[self.first_depth :], -MAX_DEPTH, MAX_DEPTH),
        )


def pose_columns(pictures: Array) -> Array:
    """(M, 6): the unknowns of each of these pictures."""
    return FIRST_POSE + 6 * pictures[:, None] + np.arange(6)


# Sparse blocks: the columns (M, n) or (n,) of some unknowns, and the derivatives (M, D, n) with respect to them.
Jacobians = list[tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Residuals:
    """M whitened residuals of D numbers each, under a Cauchy loss."""

    values: Array  # (M, D)
    jacobians: Callable[[], Jacobians]
    tolerance: Array | float = np.inf  # the loss's scale, in standard deviations
    weight: Array | float = 1.0

    def _ratio(self) -> Array:
        return np.square(self.values).sum(1) / np.square(np.minimum(self.tolerance, MAX_CAUCHY_SCALE))

    def cost(self) -> float:
        return float(
            (self.weight * np.square(np.minimum(self.tolerance, MAX_CAUCHY_SCALE)) * np.log1p(self._ratio())).sum()
        )

    def add_to(self, hessian: Array, coupling: Array, depth_diagonal: Array, negative_gradient: Array) -> None:
        """Add to the normal equations, with the weights of iteratively reweighted least squares."""
        count, size = self.values.shape
        jacobians = self.jacobians()
        data = np.concatenate([np.broadcast_to(d, (count, size, d.shape[-1])) for _, d in jacobians], -1, dtype=float)
        columns = np.concatenate([np.broadcast_to(c, (count, c.shape[-1])) for c, _ in jacobians], -1, dtype=np.int64)
        weights, values = self.weight / (1 + self._ratio()), np.ascontiguousarray(self.values, float)
        _accumulate(
            np.ascontiguousarray(data),
            np.ascontiguousarray(columns),
            values,
            weights,
            hessian,
            coupling,
            depth_diagonal,
            negative_gradient,
        )


@kernel("f8[:,:,::1], i8[:,::1], f8[:,::1], f8[::1], f8[:,::1], f8[:,::1], f8[::1], f8[::1]", fastmath=True)
def _accumulate(
    jacobians: Array,
    columns: Array,
    values: Array,
    weights: Array,
    hessian: Array,
    coupling: Array,
    depth_diagonal: Array,
    negative_gradient: Array,
) -> None:
    """Accumulate J^T W J by blocks, and -J^T W r. A residual involves at most one depth, as its last column."""
    first_depth = len(hessian)
    for m in range(len(values)):
        depth = columns[m, -1] - first_depth
        others = columns.shape[1] - (depth >= 0)
        for d in range(values.shape[1]):
            row = jacobians[m, d]
            for i in range(columns.shape[1]):
                weighted = weights[m] * row[i]
                negative_gradient[columns[m, i]] -= weighted * values[m, d]
                if i == others:
                    depth_diagonal[depth] += weighted * row[i]
                if weighted != 0:
                    target = coupling[depth] if i == others else hessian[columns[m, i]]
                    for j in range(others):
                        target[columns[m, j]] += weighted * row[j]


@kernel("f8[:,::1], f8[:,::1], f8[::1]", fastmath=True)
def _schur_complement(hessian: Array, coupling: Array, depth_diagonal: Array) -> None:
    """The Schur complement of the depths' block, which is diagonal. In place, and only in the upper triangle."""
    nonzero = np.empty(len(hessian), np.int64)
    for depth in range(len(coupling)):
        row, count = coupling[depth], 0
        for i in range(len(row)):
            nonzero[count] = i
            count += row[i] != 0
        for place in range(count):
            i = nonzero[place]
            share = row[i] / depth_diagonal[depth]
            for j in nonzero[place:count]:
                hessian[i, j] -= share * row[j]


Term = Callable[[Fit], Residuals]


def solve(
    fit: Solved, terms: Sequence[Callable[[Solved], Residuals]], held: Array | Sequence[int] = (), rounds: int = 10
) -> tuple[Solved, float]:
    """At most `rounds` of Levenberg-Marquardt, with the `held` unknowns fixed. Returns the new fit and its cost."""
    first_depth, unknowns = fit.first_depth, fit.first_depth + len(fit.depths)
    free = np.setdiff1d(np.arange(first_depth), held)
    residuals = [term(fit) for term in terms]
    cost, damping = sum(part.cost() for part in residuals), INITIAL_DAMPING
    for _ in range(rounds):
        hessian, coupling = np.zeros((first_depth, first_depth)), np.zeros((len(fit.depths), first_depth))
        depth_diagonal, negative_gradient = np.zeros(len(fit.depths)), np.zeros(unknowns)
        for part in (part for part in residuals if len(part.values)):
            part.add_to(hessian, coupling, depth_diagonal, negative_gradient)
        depth_diagonal = depth_diagonal * DEPTH_DAMPING[0] + DEPTH_DAMPING[1]
        _schur_complement(hessian, coupling, depth_diagonal)
        reduced = hessian[np.ix_(free, free)]
        rhs = (negative_gradient[:first_depth] - negative_gradient[first_depth:] / depth_diagonal @ coupling)[free]
        for _ in range(MAX_ATTEMPTS):
            step = np.zeros(unknowns)
            damped = reduced + np.diag(damping * (np.diag(reduced) + DIAGONAL_FLOOR))
            step[free] = linalg.cho_solve(linalg.cho_factor(damped, check_finite=False), rhs)
            step[first_depth:] = (negative_gradient[first_depth:] - coupling @ step[:first_depth]) / depth_diagonal
            trial = fit.changed(step)
            trial_residuals = [term(trial) for term in terms]
            gain = cost - sum(part.cost() for part in trial_residuals)
            if gain > 0:
                fit, residuals, cost = trial, trial_residuals, cost - gain
                damping = max(damping / DAMPING_DOWN, MIN_DAMPING)
                break
            damping *= DAMPING_UP
        if gain < CONVERGED * cost:
            break
    return fit, cost
