"""Loop closure: recognising a side of the object after a full revolution, and spreading the drift over the loop.

Over untextured sides the encoder can lose a quarter of a revolution, which is more than guided matching can recover.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from mvhoi.core.types import Array, Poses, upright_axes
from mvhoi.scene.pose.motion import MotionEstimate
from mvhoi.vision.fitting.correlation import MaskedSignal, masked_ncc
from mvhoi.vision.fitting.matching import MatchView, match, on_cylinder, pick_points
from mvhoi.vision.fitting.solver import Fit
from mvhoi.vision.fitting.unwrapping import STEP, unwrap_views, without_bands
from mvhoi.vision.rotations import about_up, rotvec_between, yaw

# By keypoints
START_YAWS = np.radians([0, 40, 80])  # From the first keyframe, of those at which a loop may start.
# The odometry's yaw over a loop. Less may be half a revolution of a package that is alike on both sides.
ODOMETRY_LOOP = np.radians((225, 470))
MIN_ISOTROPY = 0.5  # A corner's lesser square-root information over its greater. Edges would match any side of a box.
INLIER_DISTANCE = 3  # Pixels of a match view, between displacements that agree.
MIN_INLIERS = 8  # For a side to count as recognised.

# By the unwrapped wall
FITTED_LOOP = np.radians((280, 440))  # The fitted yaw over a loop.
LEAST_SHARE = 0.85  # Of the first of those. Less could be half a revolution and a shift.
ROW_SHIFTS, COLUMN_SHIFTS = np.arange(-4, 5), np.arange(-16, 17)  # Tried, in cells of the wall.
FFT_SIZE = 90, 120  # The wall's rows and columns, padded so that those shifts do not wrap round.
NOISE = 4  # Grey levels. Fainter texture counts for less.
SMALL_OVERLAP = 500  # Cells of the wall. A smaller overlap counts for less.
MIN_NCC = 0.58  # Different sides do not reach it.
MIN_DRIFT = np.radians(12)  # Less is not worth fitting again.

# Rejecting a false closure, whose fit exceeds both of these
MAX_SPEED = np.radians(27)  # Per frame. A hand that shows a product rotates it no faster.
MAX_SPEED_RATIO = 1.8  # The fit's top angular speed over the odometry's.


class _Loop(NamedTuple):
    """Two pictures that show the same side, one revolution apart."""

    score: float
    first: int
    last: int
    excess: float  # radians of yaw from the first to the last, beyond the revolution

    def spans(self, yaws: Array) -> tuple[float, float]:
        """The yaw over the loop as estimated, and as the closure measures it."""
        estimated = yaws[self.last] - yaws[self.first]
        return estimated, np.sign(estimated) * 2 * np.pi + self.excess

    def progress(self, yaws: Array, at: Array) -> Array:
        """The yaws at these indices, held constant outside the loop. Drift is spread in proportion to them."""
        return yaws[at.clip(self.first, self.last)]


def _best_loop(
    yaws: Array, starts: Iterable[int], span: Array, compare: Callable[[int, Array], tuple[Array, Array]]
) -> _Loop:
    """Compare each start with the later pictures within `span` of yaw from it, for a score and an excess of each."""
    loops = []
    for first in starts:
        apart = np.abs(yaws[first:] - yaws[first])
        if len(ends := first + np.flatnonzero((apart > span[0]) & (apart < span[1]))):
            scores, excesses = compare(first, ends)
            best = scores.argmax()
            loops.append(_Loop(scores[best], first, ends[best], excesses[best]))
    return max(loops, default=_Loop(0, 0, 0, 0))


def view_angles(rotations: Array) -> Array:
    """(N, N): the angle between the directions from which two pictures see the object."""
    return np.arccos(np.clip(rotations[:, 2] @ rotations[:, 2].T, -1, 1))


def count_inliers(fit: Fit, views: Sequence[MatchView], queries: int) -> tuple[Array, Array]:
    """Geometric verification of each of the first `queries` pictures against the nearest of the other views.

    Returns how many corner matches agree on one displacement, and the change of yaw that would explain it.
    """
    nearest = queries + view_angles(fit.poses.rotation)[:queries, queries:].argmin(1)
    wanted = np.zeros((len(views),) * 2, bool)
    wanted[nearest, np.arange(queries)] = True
    points = pick_points(views, np.unique(nearest).tolist())
    fit = on_cylinder(fit, points, views)
    matches = match(fit, points, views, wanted, far=True)
    singular_values = np.linalg.svd(matches.sqrt_information, compute_uv=False)
    at_corner = singular_values[:, 1] > MIN_ISOTROPY * singular_values[:, 0]
    unwhitened = replace(matches, sqrt_information=np.broadcast_to(np.eye(2), matches.sqrt_information.shape))
    errors, across = unwhitened(fit).values, upright_axes(fit.poses.rotation @ fit.cylinder.rotation)[:, 0]
    counts, yaws = np.zeros(queries, int), np.zeros(queries)
    for query in np.unique(matches.picture[at_corner]).tolist():
        shifts = errors[(matches.picture == query) & at_corner]
        agree = np.linalg.norm(shifts[:, None] - shifts, axis=2) < INLIER_DISTANCE * views[query].pixel
        inliers = shifts[agree[agree.sum(1).argmax()]]
        counts[query] = len(inliers) - 1  # Any match agrees with itself.
        yaws[query] = np.median(inliers @ across[query]) / (fit.poses.scale[query] * fit.cylinder.extent[::2].mean())
    return counts, yaws


def close_by_keypoints(estimate: MotionEstimate, fit: Fit, views: Sequence[MatchView]) -> MotionEstimate | None:
    """The estimate with a loop between keyframes closed, or None if corner matches find none in an initial fit."""
    keyframes, poses = estimate.keyframes, fit.poses[estimate.keyframes]
    upright = poses.rotation @ fit.cylinder.rotation
    yaws = np.unwrap(yaw(upright))

    def compare(first: int, ends: Array) -> tuple[Array, Array]:
        same_yaw = upright[ends] @ about_up(yaws[ends] - yaws[first]) @ fit.cylinder.rotation.T
        trial = replace(fit, poses=Poses.join([replace(poses[ends], rotation=same_yaw), poses[first]]))
        return count_inliers(trial, [views[frame] for frame in keyframes[[*ends, first]].tolist()], len(ends))

    starts = np.unique(np.abs(np.abs(yaws - yaws[0]) - START_YAWS[:, None]).argmin(1))
    loop = _best_loop(yaws, starts, ODOMETRY_LOOP, compare)
    if loop.score < MIN_INLIERS:
        return None
    estimated, measured = loop.spans(yaws)
    spin = loop.progress(yaws, np.arange(len(keyframes))) * (1 - measured / estimated)
    return estimate.with_added_spin(spin, upright[..., 1])


def _register_walls(grey: Array, weight: Array) -> tuple[Array, Array]:
    """The best NCC of each later wall with the first, and the radians by which its texture has then moved left."""
    spectra = MaskedSignal.of(without_bands(grey, weight), weight, NOISE).map(lambda each: fft.rfft2(each, FFT_SIZE))

    def correlate(first: Array, second: Array) -> Array:
        return fft.irfft2(first.conj() * second, FFT_SIZE)[:, ROW_SHIFTS[:, None], COLUMN_SHIFTS]

    scores = masked_ncc(spectra[0], spectra[1:], correlate, norm_floor=SMALL_OVERLAP * NOISE**2).max(1)
    return scores.max(1), -STEP * COLUMN_SHIFTS[scores.argmax(1)]


def close_by_wall(estimate: MotionEstimate, fit: Fit, views: Sequence[MatchView]) -> MotionEstimate | None:
    """Like `close_by_keypoints` for a converged fit, whose unwrapped walls can be compared where few corners show."""
    keyframes, upright = estimate.keyframes, fit.poses.rotation[: len(views)] @ fit.cylinder.rotation
    yaws, odometry = np.unwrap(yaw(upright)), np.unwrap(yaw(estimate.rotations))
    # Matches on shadows hold a fit back, so a loop may be shorter by as much as the fit lags the odometry.
    span = FITTED_LOOP * (np.clip(np.ptp(yaws) / (np.ptp(odometry) + 1e-9), LEAST_SHARE, 1), 1)
    if np.ptp(yaws) < span[0]:
        return None
    grey, weight = unwrap_views(fit, views)

    def compare(first: int, ends: Array) -> tuple[Array, Array]:
        return _register_walls(grey[[first, *ends]], weight[[first, *ends]])

    loop = _best_loop(yaws, keyframes, span, compare)
    fitted, measured = loop.spans(yaws)
    if loop.score < MIN_NCC or abs(drift := measured - fitted) < MIN_DRIFT:
        return None
    wanted = yaws[keyframes] + loop.progress(yaws, keyframes) * drift / fitted
    closed = estimate.with_added_spin(odometry[keyframes] - wanted, upright[keyframes, :, 1])
    return closed.tightened()  # Otherwise the matches would bring the drift back.


def is_false_closure(fit: Fit, estimate: MotionEstimate) -> bool:
    """Whether a fit jumps, as it does when matches squeeze a wrongly added rotation into a few frames."""
    fitted, odometry = (
        np.linalg.norm(rotvec_between(each[:-1], each[1:]), axis=1).max()
        for each in (fit.poses.rotation[: len(estimate.path)], estimate.rotations)
    )
    return bool(fitted > max(MAX_SPEED_RATIO * odometry, MAX_SPEED))
