"""Finding a small patch of one picture in another, once the change of view has been undone."""

import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array

RADIUS = 5
SIDE = 2 * RADIUS + 1


@kernel()
def _buffers(side: int) -> tuple[Array, Array, Array, Array]:
    blank = np.zeros((4, side, side), np.float32)
    return blank[0], blank[1], blank[2], blank[3]


@kernel(fastmath=True)
def _cut(picture: Array, x: float, y: float, warp: Array, radius: int, values: Array, valid: Array) -> None:
    """Sample a square of a (S, S, 2) uint8 picture, whose second channel marks the pixels that can be used."""
    last = picture.shape[0] - 1
    for row in range(2 * radius + 1):
        for column in range(2 * radius + 1):
            u = x + warp[0, 0] * (column - radius) + warp[0, 1] * (row - radius)
            v = y + warp[1, 0] * (column - radius) + warp[1, 1] * (row - radius)
            values[row, column] = valid[row, column] = 0
            if 0 <= u < last and 0 <= v < last and picture[int(v + 0.5), int(u + 0.5), 1] > 127:
                i, j = int(v), int(u)
                upper = picture[i, j, 0] * (j + 1 - u) + picture[i, j + 1, 0] * (u - j)
                lower = picture[i + 1, j, 0] * (j + 1 - u) + picture[i + 1, j + 1, 0] * (u - j)
                values[row, column], valid[row, column] = upper * (i + 1 - v) + lower * (v - i) - 128, 1


@kernel(fastmath=True)
def _compare(patch: Array, known: Array, area: Array, valid: Array, top: int, left: int) -> tuple[float, float, float]:
    """The correlation of a patch with a place in an area, and the gain and offset from the area to the patch.

    The patch's rows are padded to the area's width, which makes one long loop that the processor can vectorise.
    """
    n = a = b = aa = bb = ab = np.float32(0)
    start, ours, ours_known = top * area.shape[1] + left, patch.ravel(), known.ravel()
    theirs, theirs_valid = area.ravel()[start:], valid.ravel()[start:]
    for i in range((SIDE - 1) * area.shape[1] + SIDE):
        w = ours_known[i] * theirs_valid[i]
        p, q = ours[i] * w, theirs[i] * w
        n, a, b, aa, bb, ab = n + w, a + p, b + q, aa + p * p, bb + q * q, ab + p * q
    if n < 0.45 * SIDE * SIDE:
        return -1.0, 1.0, 0.0
    first, second = aa - a * a / n + n, bb - b * b / n + n  # Plus a floor of noise, so that flat matches nothing.
    gain = np.sqrt(first / second)
    return (ab - a * b / n) / np.sqrt(first * second), gain, (a - gain * b) / n


@kernel(fastmath=True)
def search(pictures: Array, pairs: Array, origins: Array, warps: Array, guesses: Array, reach: int) -> Array:
    """Move each guess (M, 2) by up to `reach` whole pixels, to where its patch fits best.

    `pairs` (M, 2) name the picture that each patch is cut from, at `origins`, and the one that it is sought in.
    `warps` (M, 2, 2) take a step in the second to a step in the first.
    """
    found, same = guesses.copy(), np.eye(2)
    patch, known, area, valid = _buffers(SIDE + 2 * reach)
    for m in range(len(pairs)):
        _cut(pictures[pairs[m, 0]], origins[m, 0], origins[m, 1], warps[m], RADIUS, patch, known)
        _cut(pictures[pairs[m, 1]], guesses[m, 0], guesses[m, 1], same, RADIUS + reach, area, valid)
        best = 0.4
        for dy in range(-reach, reach + 1):
            for dx in range(-reach, reach + 1):
                # Print repeats, so of two good places the nearer wins.
                score = _compare(patch, known, area, valid, reach + dy, reach + dx)[0] - 0.02 * np.hypot(dx, dy)
                if score > best:
                    best, found[m, 0], found[m, 1] = score, guesses[m, 0] + dx, guesses[m, 1] + dy
    return found


@kernel(fastmath=True)
def refine(pictures: Array, pairs: Array, origins: Array, warps: Array, guesses: Array) -> tuple[Array, Array, Array]:
    """Like `search`, to a fraction of a pixel. Also returns the correlations, and the gradients' moments (M, 2, 2)."""
    found, scores, moments, same = guesses.copy(), np.zeros(len(pairs)), np.zeros((len(pairs), 2, 2)), np.eye(2)
    patch, known, area, valid = _buffers(SIDE + 2)
    for m in range(len(pairs)):
        _cut(pictures[pairs[m, 0]], origins[m, 0], origins[m, 1], warps[m], RADIUS, patch, known)
        for _ in range(6):
            _cut(pictures[pairs[m, 1]], found[m, 0], found[m, 1], same, RADIUS + 1, area, valid)
            scores[m], gain, offset = _compare(patch, known, area, valid, 1, 1)
            xx = xy = yy = xe = ye = 0.0
            for i in range(1, SIDE + 1):
                for j in range(1, SIDE + 1):
                    if known[i - 1, j - 1] * valid[i, j - 1] * valid[i, j + 1] * valid[i - 1, j] * valid[i + 1, j]:
                        gx, gy = (
                            gain * (area[i, j + 1] - area[i, j - 1]) / 2,
                            gain * (area[i + 1, j] - area[i - 1, j]) / 2,
                        )
                        error = patch[i - 1, j - 1] - gain * area[i, j] - offset
                        xx, xy, yy, xe, ye = xx + gx * gx, xy + gx * gy, yy + gy * gy, xe + gx * error, ye + gy * error
            moments[m, 0, 0], moments[m, 0, 1], moments[m, 1, 0], moments[m, 1, 1] = xx, xy, xy, yy
            xx, yy = xx + 0.02 * (xx + yy) + 1, yy + 0.02 * (xx + yy) + 1  # Do not slide along an edge.
            dx, dy = (yy * xe - xy * ye) / (xx * yy - xy * xy), (xx * ye - xy * xe) / (xx * yy - xy * xy)
            found[m, 0] += min(max(dx, -1.0), 1.0)
            found[m, 1] += min(max(dy, -1.0), 1.0)
            if scores[m] < 0.3 or dx * dx + dy * dy < 2e-3:
                break
    return found, scores, moments
