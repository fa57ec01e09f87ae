"""How fast a round object spins, from its print alone.

Its outline says nothing, the encoder falls short on narrow and half-covered objects, and matched spots lock on to the
wrong line of text. So its wall is unrolled in every frame, every speed is tried, and the best smooth course is taken.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from mvhoi.core.types import Array, upright_axes
from mvhoi.scene.pose.initialisation import MotionEstimate
from mvhoi.scene.pose.wall import AROUND, STEP, unrolled, without_bands
from mvhoi.vision.fitting.matching import MatchView
from mvhoi.vision.fitting.solver import Fit
from mvhoi.vision.fitting.terms import Matches
from mvhoi.vision.rotations import yaw

REACH = 20  # The fastest speed, in steps a frame.
USUAL_JOLT = np.radians(2)  # A brisk hand's change of speed from one frame to the next.
NOISE = 2.5  # In grey levels; fainter print counts for less.
EVIDENCE = 14.0  # The worth of a perfect match of strong print, against the costs below.
DOUBT = 1.5  # The cost of a speed that is far from the encoder's.


def _moving(grey: Array, weight: Array) -> Array:
    """What stays put for a while is a shadow or a highlight, or else the object is at rest."""
    staying = gaussian_filter1d(grey * weight, 3, axis=0) / (gaussian_filter1d(weight, 3, axis=0) + 1e-6)
    return without_bands(grey - staying, weight)


def _likeness(grey: Array, weight: Array, gap: int) -> Array:
    """(N - gap, speeds): the correlation of each strip with a later one, moved back by each speed."""
    length = fft.next_fast_len(2 * len(AROUND), real=True)

    def shifted_sums(first: Array, second: Array) -> Array:
        spectra = fft.rfft(first[:-gap], length).conj() * fft.rfft(second[gap:], length)
        return fft.irfft(spectra.sum(1), length)[:, gap * np.arange(-REACH, REACH + 1)]

    energy = (grey**2 + NOISE**2) * weight
    scale = np.maximum(shifted_sums(energy, weight), 0) * np.maximum(shifted_sums(weight, energy), 0)
    return shifted_sums(grey * weight, grey * weight) / np.sqrt(scale + (100 * NOISE**2) ** 2)


def _viterbi(costs: Array) -> Array:
    """The course through costs (N, speeds) that costs least, changes of speed included."""
    steps = np.arange(costs.shape[1])
    jolts = 4 * np.log1p(((steps[:, None] - steps) * STEP / (2 * USUAL_JOLT)) ** 2)
    total, choices = costs[0], []
    for cost in costs[1:]:
        choices.append((total[:, None] + jolts).argmin(0))
        total = (total[:, None] + jolts).min(0) + cost
    course = [total.argmin()]
    for choice in choices[::-1]:
        course.append(choice[course[-1]])
    return np.array(course[::-1])


def with_seen_spin(estimate: MotionEstimate, fit: Fit, match_views: Sequence[MatchView]) -> MotionEstimate:
    """The reading with the spin that the print shows, given a fit of the outlines."""
    grey, weight = unrolled(fit, match_views)
    grey = _moving(grey, weight)
    further = np.pad(_likeness(grey, weight, 2), ((1, 1), (0, 0)), "edge")
    evidence = _likeness(grey, weight, 1) + (further[:-1] + further[1:]) / 4
    rotations = estimate.rotations(None)
    speeds, read = np.arange(-REACH, REACH + 1) * STEP, -np.diff(np.unwrap(yaw(rotations)))
    off = (speeds - read[:, None]) / (STEP + 0.4 * np.abs(read[:, None]))
    seen = speeds[_viterbi(DOUBT * off**2 / (1 + off**2) - EVIDENCE * np.maximum(evidence, 0))]
    # The encoder seldom reads too much, and it is the finer of the two on slow turns.
    extra = (seen - read) * (np.abs(seen - read) > STEP) * ((seen * read < 0) | (np.abs(seen) > np.abs(read)))
    return estimate.spun_further(np.r_[0, extra.cumsum()][estimate.keys], rotations[estimate.keys, :, 1])


def without_highlights(matches: Matches, fit: Fit) -> Matches:
    """Drop spots that keep their place across a round object while its wall moves on, as highlights and shadows do."""
    points, upright = matches.points, fit.poses.of_part(fit.cylinder.rotation, fit.cylinder.origin)
    across = upright_axes(upright.rotation)[:, 0] / upright.scale[:, None]

    def place(pictures: Array, pixels: Array) -> Array:
        return ((pixels - upright.centre[pictures]) * across[pictures]).sum(1) / fit.cylinder.extent[::2].mean()

    expected = fit.poses[matches.picture].project(points.in_object(fit)[matches.point, None])[:, 0, :2]
    was = place(points.picture, points.pixel)[matches.point]
    moved, due = (np.abs(place(matches.picture, pixels) - was) for pixels in (matches.pixel, expected))
    keep = (due < 0.15) | (moved > 0.35 * due)
    return Matches(
        points, matches.point[keep], matches.picture[keep], matches.pixel[keep], matches.sqrt_information[keep]
    )
