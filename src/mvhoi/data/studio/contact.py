"""Settling a hand on an object: the fingers close until they touch, then least squares refines the contacts.

The hand collides as spheres, and the object as its signed distance field.
"""

from typing import NamedTuple

import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import SPHERES, Array
from mvhoi.vision.distance import Field, distance
from mvhoi.vision.hand import LOWER, TIPS, UPPER, posed_spheres, turn_about

FLESH = 0.0008  # metres by which a pad gives way
# The deviation in each term that costs as much as the others: metres, then radians.
PENETRATION, AIM, SHIFT = 0.0008, 0.018, 0.018
TILT, SPREAD, FLEXION, COUPLING, NEIGHBOURS = 0.13, 0.08, 0.35, 0.13, 0.3
RESIDUALS = 2 * SPHERES + 6 + 6 + 20 + 4 + 6 + 3
SCALES = np.r_[np.full(3, 0.006), np.full(23, 0.15)]  # A usual step of each of a state's values.


class Problem(NamedTuple):
    """All in the object's frame."""

    field: Field
    rig: tuple  # `HandRig.arrays`
    frame: Array  # (4, 4), where the hand would like to be
    angles: Array  # (5, 4), and how
    pulls: Array  # (SPHERES,) per metre, how strongly each sphere is drawn to the surface
    aims: Array  # (2, 4), points for the tips of the thumb and the forefinger, each with a weight
    floor: Array  # (4,) a plane that the hand stays above
    obstacles: Array  # (N, 7), the spheres of the other hand


@kernel(fastmath=True)
def clearance(problem: Problem, sphere: Array) -> float:
    """The gap between a sphere and the object, the floor or the other hand."""
    x, y, z, floor = sphere[0], sphere[1], sphere[2], problem.floor
    gap = min(distance(problem.field, x, y, z), floor[0] * x + floor[1] * y + floor[2] * z + floor[3])
    for other in problem.obstacles:
        gap = min(gap, np.sqrt((other[0] - x) ** 2 + (other[1] - y) ** 2 + (other[2] - z) ** 2) - other[6])
    return gap - sphere[6] + FLESH


@kernel(fastmath=True)
def close_fingers(problem: Problem, opened: Array, closed: Array) -> Array:
    """Move each joint from open to closed, stopping it when a phalanx beyond it touches."""
    angles, steps = opened.copy(), 24
    free = np.zeros(5, np.int64)  # each digit's first phalanx that still moves
    for _ in range(steps):
        spheres = posed_spheres(problem.rig, problem.frame, angles)
        for digit in range(5):
            for s in range(2 * free[digit], 6):
                if clearance(problem, spheres[6 * digit + s]) < 0.002 and s > 1:
                    free[digit] = s // 2 + 1
            for k in range(free[digit] + (free[digit] > 0), 4):
                angles[digit, k] += (closed[digit, k] - opened[digit, k]) / steps
    return angles


@kernel(fastmath=True)
def unpack(problem: Problem, state: Array) -> tuple[Array, Array]:
    """The frame and angles of a state: a shift, three turns about the middle knuckle, then the 20 angles."""
    frame, axes = problem.frame.copy(), np.eye(3)
    for i in range(3):
        frame[i, 3] += state[i]
        turn_about(frame, axes[i], state[3 + i], problem.rig[0][9])
    return frame, state[6:].reshape(5, 4)


@kernel(fastmath=True)
def _residuals(problem: Problem, state: Array) -> Array:
    frame, angles = unpack(problem, state)
    spheres, out = posed_spheres(problem.rig, frame, angles), np.zeros(RESIDUALS)
    for s in range(SPHERES):
        out[s] = min(clearance(problem, spheres[s]), 0.0) / PENETRATION
        if problem.pulls[s] > 0:  # Measured off centre, so that the pad and not the nail turns to the surface.
            ball, off = spheres[s], 0.25 * spheres[s, 6]
            gap = distance(problem.field, ball[0] + off * ball[3], ball[1] + off * ball[4], ball[2] + off * ball[5])
            gap = (gap - ball[6] + off + FLESH) * problem.pulls[s]
            out[SPHERES + s] = gap / (1 + gap * gap / 4) ** 0.25  # A robust loss: some fingers cannot reach.
    n = 2 * SPHERES
    for i in range(3):
        for k in range(2):
            out[n + 3 * k + i] = (spheres[TIPS[k], i] - problem.aims[k, i]) * problem.aims[k, 3] / AIM
        out[n + 6 + i], out[n + 9 + i] = state[i] / SHIFT, state[3 + i] / TILT
    n += 12
    change = angles - problem.angles
    for digit in range(5):
        for k in range(4):
            out[n + 4 * digit + k] = change[digit, k] / (SPREAD if digit and not k else FLEXION)
        if digit:
            out[n + 19 + digit] = (angles[digit, 3] - 0.62 * angles[digit, 2]) / COUPLING
        if digit > 1:
            out[n + 22 + digit] = (change[digit, 1] - change[digit - 1, 1]) / NEIGHBOURS
            out[n + 25 + digit] = max(angles[digit, 0] - angles[digit - 1, 0], 0.0) / (0.3 * SPREAD)
    for k, s in enumerate((9, 11, 17)):  # The thumb may not pass through the fingers.
        a, b = spheres[TIPS[0]], spheres[s]
        gap = np.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2) - a[6] - b[6]
        out[n + 30 + k] = min(gap, 0.0) / (2 * PENETRATION)
    return out


@kernel(fastmath=True)
def _jacobian(problem: Problem, state: Array, residuals: Array) -> Array:
    """(26, RESIDUALS) by forward differences, in units of SCALES."""
    jacobian = np.empty((26, RESIDUALS))
    for i in range(26):
        state[i] += 0.01 * SCALES[i]
        moved = _residuals(problem, state)
        state[i] -= 0.01 * SCALES[i]
        for k in range(RESIDUALS):
            jacobian[i, k] = (moved[k] - residuals[k]) / 0.01
    return jacobian


def settle(problem: Problem, start: Array, iterations: int) -> tuple[Array, float]:
    """Levenberg-Marquardt within the joint limits, from the state `start`. Returns the state and its cost."""
    state, residuals, damping = start.copy(), _residuals(problem, start), 3.0
    for _ in range(iterations):
        jacobian = _jacobian(problem, state, residuals)
        hessian, gradient = jacobian @ jacobian.T, jacobian @ residuals
        for _ in range(6):
            trial = state - SCALES * np.linalg.solve(hessian + damping * np.eye(26), gradient)
            trial[6:] = trial[6:].clip(LOWER.ravel(), UPPER.ravel())
            tried = _residuals(problem, trial)
            if tried @ tried < residuals @ residuals:
                state, residuals, damping = trial, tried, damping / 3
                break
            damping *= 5
    return state, float(np.sum(residuals**2))
