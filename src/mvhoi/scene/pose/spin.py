"""A round object's spin about its own axis, by correlating its unwrapped wall and decoding with Viterbi.

Its silhouette does not change as it spins, the encoder underestimates on narrow or occluded objects, and keypoints
mismatch on repeating text. So every angular speed is scored in every frame, and the best smooth sequence is taken.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from mvhoi.core.types import Array, upright_axes
from mvhoi.scene.pose.motion import MotionEstimate
from mvhoi.vision.fitting.correlation import MaskedSignal, masked_ncc
from mvhoi.vision.fitting.matching import MatchView
from mvhoi.vision.fitting.solver import Fit
from mvhoi.vision.fitting.terms import Matches
from mvhoi.vision.fitting.unwrapping import ANGLES, STEP, unwrap_views, without_bands
from mvhoi.vision.rotations import yaw

# Correlation
SPEEDS = np.arange(-20, 21)  # Tried, in columns of the wall per frame.
STATIC_SIGMA = 3  # Frames, of the temporal mean that is subtracted as lighting.
NOISE = 2.5  # Grey levels. Fainter texture counts for less.
SMALL_OVERLAP = 100  # Cells of the wall. A smaller overlap counts for less.
SKIP_WEIGHT = 0.25  # Of each of the two pairs that span a step and skip a frame. The step's own pair weighs 1.

# Viterbi's costs
MATCH_REWARD = 14.0  # For an NCC of 1.
PRIOR_COST = 1.5  # The limit of the Geman-McClure loss on the difference from the encoder's speed.
PRIOR_SIGMA_PER_SPEED = 0.4  # That loss's scale is one column, plus this share of the encoder's speed.
ACCELERATION_COST, ACCELERATION_SCALE = 4, np.radians(4)  # Of the Cauchy loss on a change of speed between frames.

# Rejecting matches on highlights
MIN_PREDICTED_MOTION = 0.15  # Radii of the object. A match that should move less is kept.
MIN_MOTION_SHARE = 0.35  # Of its predicted motion, for a match to count as fixed to the surface.


def _moving_texture(grey: Array, weight: Array) -> Array:
    """A temporal high-pass, which removes shadows and highlights, and all texture while the object is at rest."""
    total, total_weight = (gaussian_filter1d(each, STATIC_SIGMA, axis=0) for each in (grey * weight, weight))
    return without_bands(grey - total / (total_weight + 1e-6), weight)


def _speed_scores(walls: MaskedSignal, gap: int) -> Array:
    """(N - gap, SPEEDS): the NCC of each wall with the one `gap` frames later, shifted back by each speed."""
    length = fft.next_fast_len(2 * len(ANGLES), real=True)

    def correlate(first: Array, second: Array) -> Array:
        spectra = fft.rfft(first, length).conj() * fft.rfft(second, length)
        return fft.irfft(spectra.sum(1), length)[:, gap * SPEEDS]

    return masked_ncc(walls[:-gap], walls[gap:], correlate, norm_floor=SMALL_OVERLAP * NOISE**2)


def _viterbi(costs: Array) -> Array:
    """The cheapest path through costs (N, SPEEDS), with a transition cost on acceleration."""
    transitions = ACCELERATION_COST * np.log1p(((SPEEDS[:, None] - SPEEDS) * STEP / ACCELERATION_SCALE) ** 2)
    total, backpointers = costs[0], []
    for cost in costs[1:]:
        candidates = total[:, None] + transitions
        backpointers.append(candidates.argmin(0))
        total = candidates.min(0) + cost
    path = [total.argmin()]
    for previous in backpointers[::-1]:
        path.append(previous[path[-1]])
    return np.array(path[::-1])


def with_measured_spin(estimate: MotionEstimate, fit: Fit, views: Sequence[MatchView]) -> MotionEstimate:
    """The estimate with its spin corrected by the wall's texture, given a fit to the silhouettes."""
    grey, weight = unwrap_views(fit, views)
    walls = MaskedSignal.of(_moving_texture(grey, weight), weight, NOISE)
    skipping = np.pad(_speed_scores(walls, 2), ((1, 1), (0, 0)), "edge")
    scores = _speed_scores(walls, 1) + (skipping[:-1] + skipping[1:]) * SKIP_WEIGHT
    speeds, prior = SPEEDS * STEP, -np.diff(np.unwrap(yaw(estimate.rotations)))
    error = (speeds - prior[:, None]) / (STEP + PRIOR_SIGMA_PER_SPEED * np.abs(prior[:, None]))
    measured = speeds[_viterbi(PRIOR_COST * error**2 / (1 + error**2) - MATCH_REWARD * np.maximum(scores, 0))]
    # The encoder seldom overestimates, and resolves less than a column, so only faster or opposite speeds replace it.
    replaces = (np.abs(measured - prior) > STEP) & ((measured * prior < 0) | (np.abs(measured) > np.abs(prior)))
    spin = np.r_[0, ((measured - prior) * replaces).cumsum()]
    return estimate.with_added_spin(spin[estimate.keyframes], estimate.rotations[estimate.keyframes, :, 1])


def without_highlights(matches: Matches, fit: Fit) -> Matches:
    """Reject matches that stay still while a round object's wall moves, as specular highlights and shadows do."""
    points, upright = matches.points, fit.poses.of_part(fit.cylinder.rotation, fit.cylinder.origin)
    across = upright_axes(upright.rotation)[:, 0] / upright.scale[:, None]

    def radii_from_axis(pictures: Array, pixels: Array) -> Array:
        return ((pixels - upright.centre[pictures]) * across[pictures]).sum(1) / fit.cylinder.extent[::2].mean()

    expected = fit.poses[matches.picture].project(points.in_object(fit)[matches.point, None])[:, 0, :2]
    start = radii_from_axis(points.picture, points.pixel)[matches.point]
    moved, predicted = (np.abs(radii_from_axis(matches.picture, at) - start) for at in (matches.pixel, expected))
    keep = (predicted < MIN_PREDICTED_MOTION) | (moved > MIN_MOTION_SHARE * predicted)
    return Matches(
        points, matches.point[keep], matches.picture[keep], matches.pixel[keep], matches.sqrt_information[keep]
    )
