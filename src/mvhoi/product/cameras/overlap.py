"""The azimuths of photos of a round product, by registering their unwrapped walls as in a cylindrical panorama."""

from dataclasses import dataclass

import cv2
import numpy as np

from mvhoi.core.types import Array, Poses
from mvhoi.vision.fitting.correlation import MaskedSignal, masked_ncc
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder
from mvhoi.vision.fitting.unwrapping import STEP, VALID, WALL_TOP, wall_pixels
from mvhoi.vision.image import blur, masked_blur, resize, sample, times
from mvhoi.vision.masks import grow

# Unwrapping
HALF_ARC = 48  # Columns to each side of a photo's middle.
ROWS = 96
PHOTO_SIDE, PREFILTER = 2 * ROWS + 32, 1.3  # Pixels: a photo's size when sampled, and its Gaussian against aliasing.
SHADING_SIGMA = 6  # Cells of a strip, of the blur that is subtracted as shading.
BAND_WIDTH = 41  # Columns, of the running mean that is subtracted as bands round the product.

# Registering
MAX_RISE = 3  # Rows by which two strips may be offset.
MIN_SHIFT, MIN_OVERLAP = 2, 10  # Columns by which the shifts tried stay clear of none and of a strip's whole arc.
NOISE_ENERGY = 2.0  # Squared 8-bit levels in each cell, so that fainter texture scores low.
FULL_OVERLAP = 25  # Columns. A narrower overlap agrees by chance more easily, so its score is scaled down.
CONVINCING = 0.42  # The NCC above which a registration is used.

# Solving for the azimuths
PRIOR_WEIGHT = 0.05  # Of each initial azimuth, where a registration weighs its NCC.
FRONT_FACTOR = 100  # On that weight for the front photo, which fixes the gauge.


@dataclass(frozen=True, eq=False)
class Strip:
    """A photo's unwrapped texture, without shading and without horizontal bands, which match at any angle."""

    detail: MaskedSignal  # (ROWS, 2 * HALF_ARC + 1, channels)

    @classmethod
    def of(cls, photo: Array, pose: Poses, azimuth: float, cylinder: GeneralisedCylinder) -> "Strip":
        levels, angles = np.linspace(WALL_TOP, -WALL_TOP, ROWS), azimuth + STEP * np.arange(-HALF_ARC, HALF_ARC + 1)
        at = (wall_pixels(cylinder, pose, levels, angles) + 0.5) * PHOTO_SIDE / len(photo) - 0.5
        unwrapped = sample(blur(resize(photo, PHOTO_SIDE), PREFILTER), at, outside=0)
        valid = grow(unwrapped[..., 3] > VALID, -1).astype(np.float32)
        colour = np.ascontiguousarray(unwrapped[..., :3])
        detail = times(colour - masked_blur(colour, valid, SHADING_SIGMA), valid)
        detail = times(detail - cv2.blur(detail, (BAND_WIDTH, 1)), valid)
        return cls(MaskedSignal(detail, np.square(detail).sum(-1, keepdims=True), valid[..., None]))


def _correlations(first: Strip, second: Strip, shifts: Array) -> Array:
    """For each number of columns by which the second lies to the right, the best NCC over small vertical offsets."""

    def correlate(left: Array, right: Array) -> Array:
        columns = np.tensordot(left, right, ([0, 2], [0, 2]))
        return np.array([columns.trace(-shift) for shift in shifts])

    middle, best = first.detail[MAX_RISE:-MAX_RISE], np.zeros(len(shifts))
    overlaps = middle.values.shape[1] - shifts
    floor = NOISE_ENERGY * middle.values[:, 0].size * overlaps
    for top in range(2 * MAX_RISE + 1):
        offset = second.detail[top : top + len(middle.values)]
        best = np.maximum(best, masked_ncc(middle, offset, correlate, energy_floor=floor))
    return best * np.minimum(1, (overlaps / FULL_OVERLAP) ** 0.5)


def angle_between(first: Strip, second: Strip, expected: float, slack: float) -> tuple[float, float]:
    """The second photo's azimuth to the right of the first, within `slack` of `expected`, and the NCC there."""
    least, most = round((expected - slack) / STEP), round((expected + slack) / STEP)
    shifts = np.arange(max(MIN_SHIFT, least), min(2 * HALF_ARC - MIN_OVERLAP, most) + 1)
    scores = _correlations(first, second, shifts)
    return (shifts[scores.argmax()] * STEP, scores.max()) if len(scores) else (expected, 0)


def refine_azimuths(strips: list[Strip], azimuths: Array, slack: float) -> tuple[Array, float]:
    """Azimuths by weighted least squares on the registrations of neighbouring photos, and their mean NCC."""
    order = np.argsort(azimuths % (2 * np.pi))
    rows, wanted, scores = [PRIOR_WEIGHT * np.eye(len(strips))], [np.zeros(len(strips))], []
    rows[0][np.cos(azimuths).argmax()] *= FRONT_FACTOR
    for first, second in zip(order, np.roll(order, -1), strict=True):
        expected = (azimuths[second] - azimuths[first]) % (2 * np.pi)
        if first == second or expected > 2 * HALF_ARC * STEP:
            continue
        angle, score = angle_between(strips[first], strips[second], expected, slack)
        scores.append(score)
        if score > CONVINCING:
            rows.append(score * (np.eye(len(strips))[[second]] - np.eye(len(strips))[first]))
            wanted.append(score * np.array([angle - expected]))
    return azimuths + np.linalg.lstsq(np.vstack(rows), np.concatenate(wanted))[0], float(np.mean(scores or [0]))
