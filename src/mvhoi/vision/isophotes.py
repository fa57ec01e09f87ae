"""Carrying straight edges across a hole, by interpolating along the directions in which a picture does not change."""

import numpy as np

from mvhoi.core.kernels import kernel, subroutine
from mvhoi.core.types import Array
from mvhoi.vision.image import push_pull

DIRECTIONS, RUN = 24, 9  # And the pixels beyond each end of a line, along which it must keep its colour.
ALIKE = 14.0  # The difference, out of 255, at which a line counts for a quarter.
ONE_ENDED = 14.0  # What it adds to that difference when a line leaves the picture at one end.
SMOOTH = 2e-4  # The weight of push-pull interpolation, beside about 0.01 for a faultless line of 40 pixels.


@subroutine(fastmath=True)
def _end(picture: Array, known: Array, x: int, y: int, dx: float, dy: float, colour: Array) -> tuple[float, float]:
    """Follow a ray out of the hole. Gives the distance, 0 if it never leaves, and how much the colour then varies."""
    height, width = known.shape
    step, first, change, count = 0, 0, 0.0, 0
    while count < RUN:
        step += 1
        u, v = int(x + dx * step + 0.5 + width) - width, int(y + dy * step + 0.5 + height) - height
        if u < 0 or v < 0 or u >= width or v >= height or (first and not known[v, u]):
            break
        if known[v, u]:
            if not first:
                first = step
                for k in range(len(colour)):
                    colour[k] = picture[v, u, k]
            for k in range(len(colour)):
                change += (picture[v, u, k] - colour[k]) ** 2
            count += 1
    return first, (change / len(colour) + (RUN - count) * ALIKE**2) / RUN


@kernel("f4[:,:,::1], b1[:,::1], i8[:,::1], f8[:,::1], f4[:,:,::1]", fastmath=True)
def _along_lines(picture: Array, known: Array, wanted: Array, colours: Array, out: Array) -> None:
    """`wanted` (N, 2) are rows and columns, and `colours` (3, C) is room to work in."""
    channels, one, other, total = picture.shape[2], colours[0], colours[1], colours[2]
    for place in range(len(wanted)):
        y, x, weights = wanted[place, 0], wanted[place, 1], SMOOTH
        for k in range(channels):
            total[k] = SMOOTH * out[y, x, k]
        for direction in range(DIRECTIONS):
            dx, dy = np.cos(np.pi * direction / DIRECTIONS), np.sin(np.pi * direction / DIRECTIONS)
            (ahead, its), (behind, others) = (
                _end(picture, known, x, y, dx, dy, one),
                _end(picture, known, x, y, -dx, -dy, other),
            )
            if ahead and behind:
                share, length, cost = behind / (ahead + behind), ahead + behind, (its + others) / 2
                for k in range(channels):
                    cost += (one[k] - other[k]) ** 2 / channels / 2
            elif ahead or behind:
                share, length, cost = (
                    1.0 if ahead else 0.0,
                    3 * (ahead + behind),
                    (its if ahead else others) + ONE_ENDED**2,
                )
            else:
                continue
            weight = 1 / (1 + cost / ALIKE**2) ** 2 * 30 / (length + 10) ** 2
            for k in range(channels):
                total[k] += weight * (share * one[k] + (1 - share) * other[k])
            weights += weight
        for k in range(channels):
            out[y, x, k] = total[k] / weights


def along_isophotes(picture: Array, known: Array, wanted: Array) -> Array:
    """Fill a float32 picture (H, W, C) in 0..255 from its `known` pixels. What is not `wanted` is filled smoothly."""
    out, places = push_pull(picture, known), np.ascontiguousarray(np.argwhere(wanted & ~known))
    _along_lines(picture, known, places, np.zeros((3, picture.shape[2])), out)
    return out
