"""How far apart two photos of a rounded product are, from the print that both show."""

from dataclasses import dataclass

import cv2
import numpy as np

from mvhoi.core.types import Array, Poses
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import LEVELS, GeneralisedCylinder
from mvhoi.vision.image import blur, masked_blur, resize, sample, times
from mvhoi.vision.masks import grow

STEP = np.radians(1.5)
HALF_ARC = 48  # Steps to each side of a photo's middle.
ROWS = 96
CONVINCING = 0.42  # Correlation


@dataclass(frozen=True, eq=False)
class Strip:
    """A photo's print, unrolled, without its shading and without the stripes that match at any angle."""

    detail: Array  # (ROWS, 2 * HALF_ARC + 1, 3)
    valid: Array

    @classmethod
    def of(cls, photo: Array, pose: Poses, azimuth: float, cylinder: GeneralisedCylinder) -> "Strip":
        levels, angles = np.linspace(0.95, -0.95, ROWS), azimuth + STEP * np.arange(-HALF_ARC, HALF_ARC + 1)
        widths, depths = (
            np.interp(levels, LEVELS, cylinder.parameters[which]) for which in (cylinders.WIDTHS, cylinders.DEPTHS)
        )
        x, z = np.outer(widths, np.sin(angles)), np.outer(depths, np.cos(angles))
        points = np.dstack([x, np.outer(levels * cylinder.extent[1], np.ones_like(angles)), z])
        small = 2 * ROWS + 32
        at = (pose.project(points.reshape(-1, 3))[0, :, :2].reshape(ROWS, -1, 2) + 0.5) * small / len(photo) - 0.5
        unrolled = sample(blur(resize(photo, small), 1.3), at, outside=0)
        valid = grow(unrolled[..., 3] > 250, -1).astype(np.float32)
        colour = np.ascontiguousarray(unrolled[..., :3])
        detail = times(colour - masked_blur(colour, valid, 6), valid)
        stripes = cv2.blur(detail, (41, 1))
        return cls(times(detail - stripes, valid), valid)


def _correlations(first: Strip, second: Strip, shifts: Array) -> Array:
    """For each number of columns by which the second lies to the right, the best over small changes of height."""

    def sums(left: Array, right: Array) -> Array:
        columns = np.tensordot(left, right, ([0, 2], [0, 2]))
        return np.array([columns.trace(-shift) for shift in shifts])

    (energy, valid), (its_energy, its_valid) = (
        (np.square(one.detail).sum(-1, keepdims=True), one.valid[..., None]) for one in (first, second)
    )
    widths, here, best = first.valid.shape[1] - shifts, np.s_[3:-3], np.zeros(len(shifts))
    floor = 2.0 * first.detail[here, 0].size * widths
    for there in (np.s_[3 + rise : ROWS - 3 + rise] for rise in range(-3, 4)):
        scale = (sums(energy[here], its_valid[there]) + floor) * (sums(valid[here], its_energy[there]) + floor)
        best = np.maximum(best, sums(first.detail[here], second.detail[there]) / np.sqrt(scale))
    return best * np.minimum(1, (widths / 25) ** 0.5)  # A narrow overlap agrees by chance more easily.


def angle_between(first: Strip, second: Strip, expected: float, slack: float) -> tuple[float, float]:
    """How far to the right of the first photo the second was taken, within `slack` of `expected`, and how surely."""
    shifts = np.arange(
        max(2, round((expected - slack) / STEP)), min(2 * HALF_ARC - 10, round((expected + slack) / STEP)) + 1
    )
    scores = _correlations(first, second, shifts)
    return (shifts[scores.argmax()] * STEP, scores.max()) if len(scores) else (expected, 0)


def refine_azimuths(strips: list[Strip], azimuths: Array, slack: float) -> tuple[Array, float]:
    """Azimuths that agree with the overlaps of neighbouring photos, and the mean correlation of those."""
    order = np.argsort(azimuths % (2 * np.pi))
    rows, wanted, scores = [0.05 * np.eye(len(strips))], [np.zeros(len(strips))], []
    rows[0][np.cos(azimuths).argmax()] *= 100  # The front stays where it is.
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
