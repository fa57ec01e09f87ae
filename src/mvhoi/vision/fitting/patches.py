"""Matching affinely warped patches: a search by normalised cross-correlation (NCC), then Lucas-Kanade refinement."""

import numpy as np

from mvhoi.core.kernels import kernel, subroutine
from mvhoi.core.types import Array

RADIUS = 5  # Of a patch, in pixels.
SIDE = 2 * RADIUS + 1
MIN_OVERLAP = 0.45  # The share of a patch that must be valid in both pictures.

MIN_SEARCH_NCC = 0.4  # Below this, the search keeps its guess.
DISTANCE_COST = 0.02  # NCC per pixel from the guess. Texture repeats, so the nearer of two good matches wins.

MAX_ITERATIONS = 6  # Of Lucas-Kanade.
DAMPING = 0.02  # The share of the structure tensor's trace added to its diagonal, against the aperture problem.
MAX_STEP = 1.0  # Pixels per iteration along each axis.
CONVERGED = 2e-3  # The squared length of a last step, in pixels.
MIN_REFINE_NCC = 0.3  # Below this, refinement gives up.

# The types that both kernels take.
_PATCHES = "u1[:,:,:,::1], i8[:,::1], f8[:,::1], f8[:,:,::1]"
_ROOM = "Tuple((f8[:,::1], f4[:,::1], f4[:,::1], f4[:,::1], f4[:,::1]))"


def _room(reach: int) -> tuple[Array, ...]:
    """A warp that changes nothing, and squares for a patch, the area round a guess, and where each is valid."""
    return np.eye(2), *np.zeros((4, SIDE + 2 * reach, SIDE + 2 * reach), np.float32)


@subroutine(fastmath=True)
def _sample(picture: Array, x: float, y: float, warp: Array, radius: int, values: Array, valid: Array) -> None:
    """Sample a warped square bilinearly from a (S, S, 2) uint8 picture, whose second channel marks valid pixels."""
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


@subroutine(fastmath=True)
def _ncc(patch: Array, known: Array, area: Array, valid: Array, top: int, left: int) -> tuple[float, float, float]:
    """The masked NCC of a patch with a place in an area, and the gain and offset from the area to the patch.

    The patch's rows are padded to the area's width, which makes one long loop that the processor can vectorise.
    """
    n = a = b = aa = bb = ab = np.float32(0)
    start, ours, ours_known = top * area.shape[1] + left, patch.ravel(), known.ravel()
    theirs, theirs_valid = area.ravel()[start:], valid.ravel()[start:]
    for i in range((SIDE - 1) * area.shape[1] + SIDE):
        w = ours_known[i] * theirs_valid[i]
        p, q = ours[i] * w, theirs[i] * w
        n, a, b, aa, bb, ab = n + w, a + p, b + q, aa + p * p, bb + q * q, ab + p * q
    if n < MIN_OVERLAP * SIDE * SIDE:
        return -1.0, 1.0, 0.0
    first, second = aa - a * a / n + n, bb - b * b / n + n  # Plus unit noise, so that flat patches score 0.
    gain = np.sqrt(first / second)
    return (ab - a * b / n) / np.sqrt(first * second), gain, (a - gain * b) / n


@kernel(f"{_PATCHES}, f8[:,::1], i8, {_ROOM}, f8[:,::1]", fastmath=True)
def _search(
    pictures: Array, pairs: Array, origins: Array, warps: Array, guesses: Array, reach: int, room: tuple, found: Array
) -> None:
    identity, patch, known, area, valid = room
    for m in range(len(pairs)):
        _sample(pictures[pairs[m, 0]], origins[m, 0], origins[m, 1], warps[m], RADIUS, patch, known)
        _sample(pictures[pairs[m, 1]], guesses[m, 0], guesses[m, 1], identity, RADIUS + reach, area, valid)
        best = MIN_SEARCH_NCC
        for dy in range(-reach, reach + 1):
            for dx in range(-reach, reach + 1):
                score = _ncc(patch, known, area, valid, reach + dy, reach + dx)[0] - DISTANCE_COST * np.hypot(dx, dy)
                if score > best:
                    best, found[m, 0], found[m, 1] = score, guesses[m, 0] + dx, guesses[m, 1] + dy


def search(pictures: Array, pairs: Array, origins: Array, warps: Array, guesses: Array, reach: int) -> Array:
    """Move each guess (M, 2) by up to `reach` whole pixels, to where its patch has the highest NCC.

    `pairs` (M, 2) name the picture that each patch is cut from, at `origins`, and the one that it is sought in.
    `warps` (M, 2, 2) take an offset in the second to an offset in the first.
    """
    _search(pictures, pairs, origins, warps, guesses, reach, _room(reach), found := guesses.copy())
    return found


@kernel(f"{_PATCHES}, {_ROOM}, Tuple((f8[:,::1], f8[::1], f8[:,:,::1]))", fastmath=True)
def _refine(pictures: Array, pairs: Array, origins: Array, warps: Array, room: tuple, results: tuple) -> None:
    (identity, patch, known, area, valid), (found, scores, tensors) = room, results
    for m in range(len(pairs)):
        _sample(pictures[pairs[m, 0]], origins[m, 0], origins[m, 1], warps[m], RADIUS, patch, known)
        for _ in range(MAX_ITERATIONS):
            _sample(pictures[pairs[m, 1]], found[m, 0], found[m, 1], identity, RADIUS + 1, area, valid)
            scores[m], gain, offset = _ncc(patch, known, area, valid, 1, 1)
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
            tensors[m, 0, 0], tensors[m, 0, 1], tensors[m, 1, 0], tensors[m, 1, 1] = xx, xy, xy, yy
            xx, yy = xx + DAMPING * (xx + yy) + 1, yy + DAMPING * (xx + yy) + 1
            dx, dy = (yy * xe - xy * ye) / (xx * yy - xy * xy), (xx * ye - xy * xe) / (xx * yy - xy * xy)
            found[m, 0] += min(max(dx, -MAX_STEP), MAX_STEP)
            found[m, 1] += min(max(dy, -MAX_STEP), MAX_STEP)
            if scores[m] < MIN_REFINE_NCC or dx * dx + dy * dy < CONVERGED:
                break


def refine(pictures: Array, pairs: Array, origins: Array, warps: Array, guesses: Array) -> tuple[Array, Array, Array]:
    """Lucas-Kanade with gain and offset. Takes `search`'s arrays; gives positions, NCCs and structure tensors."""
    results = guesses.copy(), np.zeros(len(pairs)), np.zeros((len(pairs), 2, 2))
    _refine(pictures, pairs, origins, warps, _room(1), results)
    return results
