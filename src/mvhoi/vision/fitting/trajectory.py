"""Levenberg-Marquardt for a few unknowns at each of many moments, where each moment is tied only to the next."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solveh_banded

from mvhoi.core.types import Array

STEP = 0.02  # Of finite differences, in each unknown's `scales`.
DAMPING, ATTEMPTS, CONVERGED = 1.0, 4, 0.01

Residuals = Callable[[Array], list[Array]]  # From B trial states at each of K moments (K, B, D) to parts (K, B, ...).


def softened(values: Array, knee: float = 1.5) -> Array:
    """Residuals whose cost grows only linearly beyond so many standard deviations."""
    return values / np.sqrt(np.sqrt(1 + np.square(values / knee)))


def solve_trajectory(
    start: Array,
    residuals: Residuals,
    scales: Array,
    stiffness: Array | float = 0.0,
    limits: tuple[Array | float, Array | float] = (-np.inf, np.inf),
    rounds: int = 8,
) -> tuple[Array, float]:
    """The best states (K, D), and their cost.

    `scales` (D,) are modest changes of the unknowns, and `stiffness` (K - 1, D) is one over the standard deviation of
    their changes from moment to moment.
    """
    (count, size), state = start.shape, np.clip(start, *limits)
    springs = np.square(np.broadcast_to(stiffness, (count - 1, size)) * scales)

    def stacked(states: Array) -> Array:
        return np.concatenate([part.reshape(*states.shape[:2], -1) for part in residuals(states)], 2)

    def cost_of(state: Array) -> float:
        stretch = np.diff(state / scales, axis=0)
        return float(np.square(stacked(state[:, None])).sum() + (springs * np.square(stretch)).sum())

    cost, damping, (rows, columns) = cost_of(state), DAMPING, np.tril_indices(size)
    for _ in range(rounds):
        values = stacked(state[:, None] + np.vstack([np.zeros(size), STEP * np.diag(scales)]))
        jacobian, pull = (values[:, 1:] - values[:, :1]) / STEP, springs * np.diff(state / scales, axis=0)
        gradient = (jacobian @ values[:, 0, :, None])[..., 0] - np.diff(pull, axis=0, prepend=0, append=0)
        bands = np.zeros((size + 1, count, size))
        bands[rows - columns, :, columns] = (jacobian @ jacobian.mT)[:, rows, columns].T
        bands[0] += np.pad(springs, ((1, 0), (0, 0))) + np.pad(springs, ((0, 1), (0, 0)))
        bands[size, :-1] = -springs
        before = cost
        for _ in range(ATTEMPTS):
            damped = bands[: size + (count > 1)].reshape(-1, count * size).copy()
            damped[0] += damping
            step = solveh_banded(damped, gradient.ravel(), lower=True).reshape(count, size)
            if (tried := cost_of(trial := np.clip(state - step * scales, *limits))) < cost:
                state, cost, damping = trial, tried, damping / 3
                break
            damping *= 8
        if before - cost <= CONVERGED * cost:
            break
    return state, cost
