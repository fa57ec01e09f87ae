"""Making up a missing part of a picture from patches of the rest, coarse to fine (PatchMatch)."""

import cv2
import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array
from mvhoi.vision.image import push_pull, resize

RADIUS = 3
SMALL_HOLE = 5  # Up to this many pixels deep, a smooth fill does not show.
NEARNESS = 3.0  # The cost of each pixel of distance, which keeps a shirt from being patched with a face.


@kernel(fastmath=True)
def _cost(picture: Array, usable: Array, y: int, x: int, v: int, u: int, limit: float) -> float:
    if not (0 <= v < usable.shape[0] and 0 <= u < usable.shape[1] and usable[v, u]):
        return np.inf
    total = NEARNESS * np.hypot(v - y, u - x) * (2 * RADIUS + 1) ** 2 * 96 / usable.shape[0]
    for dy in range(-RADIUS, RADIUS + 1):
        for dx in range(-RADIUS, RADIUS + 1):
            for c in range(3):
                total += (picture[y + dy, x + dx, c] - picture[v + dy, u + dx, c]) ** 2
        if total > limit:
            break
    return total


@kernel(fastmath=True)
def _improve(
    picture: Array, wanted: Array, usable: Array, targets: Array, source: Array, rounds: int, reach: int
) -> None:
    """Alternate between finding each target's best patch and repainting the hole from those patches."""
    np.random.seed(0)  # Numba's own generator, not NumPy's.
    for turn in range(rounds):
        total, step = np.zeros((*wanted.shape, 4), np.float32), 1 if turn % 2 else -1
        for y, x in targets[::step]:
            v, u = source[y, x]
            best, spread_ = _cost(picture, usable, y, x, v, u, 1e30), reach
            for attempt in range(8):
                if attempt < 2:  # The neighbour's patch, shifted along.
                    dy, dx = step * attempt, step * (1 - attempt)
                    tv, tu = source[y - dy, x - dx, 0] + dy, source[y - dy, x - dx, 1] + dx
                else:
                    tv, tu = v + np.random.randint(-spread_, spread_ + 1), u + np.random.randint(-spread_, spread_ + 1)
                    spread_ = max(1, spread_ // 2)
                cost = _cost(picture, usable, y, x, tv, tu, best)
                if cost < best:
                    best, v, u = cost, tv, tu
            source[y, x, 0], source[y, x, 1] = v, u
            if best < 1e30:
                for dy in range(-RADIUS, RADIUS + 1):
                    for dx in range(-RADIUS, RADIUS + 1):
                        weight = 1 / (best + 500) / (1 + dy * dy + dx * dx)
                        total[y + dy, x + dx, 3] += weight
                        for c in range(3):
                            total[y + dy, x + dx, c] += weight * picture[v + dy, u + dx, c]
        for y, x in targets:
            if wanted[y, x] and total[y, x, 3] > 0:
                for c in range(3):
                    picture[y, x, c] = total[y, x, c] / total[y, x, 3]


def inpaint(picture: Array, known: Array, wanted: Array) -> Array:
    """Repaint the `wanted` pixels of a square uint8 picture from the `known` ones."""
    smooth, side = push_pull(picture.astype(np.float32), known), len(picture)
    painted, source, patch = smooth, None, np.ones((2 * RADIUS + 1,) * 2, np.uint8)
    if cv2.distanceTransform(wanted.astype(np.uint8), cv2.DIST_L2, 3).max() > SMALL_HOLE:
        for size, rounds in ((side // 4, 6), (side // 2, 3), (side, 2)):
            hole = resize(wanted.astype(np.float32), size) > 0
            usable = (
                cv2.erode((resize(known.astype(np.float32), size) > 0.99).astype(np.uint8), patch, borderValue=0) > 0
            )
            if not usable.any():
                break
            if source is None:
                _, labels = cv2.distanceTransformWithLabels(
                    (~usable).astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
                )
                source = np.argwhere(usable)[labels - 1]
            else:
                source = 2 * source.repeat(2, 0).repeat(2, 1) + np.indices((size, size)).transpose(1, 2, 0) % 2
            painted = np.where(hole[..., None], resize(painted, size), resize(smooth, size))
            targets = np.argwhere(cv2.dilate(hole.astype(np.uint8), patch)[RADIUS:-RADIUS, RADIUS:-RADIUS]) + RADIUS
            _improve(
                painted, hole, usable, targets, np.ascontiguousarray(source), rounds, 32 if size < side // 2 else 4
            )
    return np.where(wanted[..., None], cv2.convertScaleAbs(resize(painted, side)), picture)
