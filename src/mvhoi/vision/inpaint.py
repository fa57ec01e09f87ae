"""Exemplar-based inpainting: PatchMatch and patch voting, coarse to fine, starting from the edges carried on."""

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from mvhoi.core.kernels import kernel, subroutine
from mvhoi.core.types import Array
from mvhoi.vision.image import resize, times, to_bytes, wide_blur
from mvhoi.vision.isophotes import along_isophotes
from mvhoi.vision.masks import grow

RADIUS = 3  # Of a patch, in pixels.
SMALL_HOLE = 5  # Up to this many pixels deep, a smooth fill does not show.
# Nearby patches are preferred, as they more likely show the same surface. The cost is in squared 8-bit levels for each
# pixel of a patch and each pixel of distance, in a picture of REFERENCE_SIDE.
DISTANCE_COST, REFERENCE_SIDE = 3.0, 96
CANDIDATES = 8  # For each patch in each iteration: two by propagation, and the rest by random search.
VOTE_FLOOR = 500  # Added to a patch's cost before it is inverted into a vote, so that an exact match does not dominate.
SCHEDULE = (4, 3, 32), (2, 3, 4), (1, 1, 4)  # For each level: downscaling, iterations, and search radius in pixels.
FULLY_KNOWN = 0.99  # The share of a downsampled pixel that must be known for it to be copied from.
SHADING, SHADING_SIGMA = 0.4, 0.04  # The share of those changes that is put back, and their scale in sides.
PALETTE_REACH, BANDWIDTH = 8, 14  # Coarse pixels round the hole, whose colours it may have; and their sigma.
BY_HUE = 3 * np.eye(3) - 2.2 / 3  # A change of hue counts for more than one of brightness, which is shading.
_UNMATCHED = 1e30  # Above any patch's cost.


@subroutine(fastmath=True)
def _cost(picture: Array, usable: Array, y: int, x: int, v: int, u: int, limit: float) -> float:
    """The sum of squared differences of two patches, plus the cost of their distance. It stops early above `limit`."""
    if not (0 <= v < usable.shape[0] and 0 <= u < usable.shape[1] and usable[v, u]):
        return np.inf
    total = DISTANCE_COST * np.hypot(v - y, u - x) * (2 * RADIUS + 1) ** 2 * REFERENCE_SIDE / usable.shape[0]
    for dy in range(-RADIUS, RADIUS + 1):
        for dx in range(-RADIUS, RADIUS + 1):
            for c in range(picture.shape[2]):
                total += (picture[y + dy, x + dx, c] - picture[v + dy, u + dx, c]) ** 2
        if total > limit:
            break
    return total


@kernel("f4[:,:,::1], b1[:,::1], b1[:,::1], i8[:,::1], i8[:,:,::1], i8, i8", fastmath=True)
def _patch_match(
    picture: Array, wanted: Array, usable: Array, targets: Array, source: Array, iterations: int, reach: int
) -> None:
    """Alternate between updating the nearest-neighbour field `source` and repainting the hole by voting."""
    np.random.seed(0)  # Numba's own generator, not NumPy's.
    for iteration in range(iterations):
        total, step = np.zeros((*wanted.shape, 4), np.float32), 1 if iteration % 2 else -1
        for place in range(len(targets)):
            y, x = targets[place if step > 0 else -1 - place]
            v, u = source[y, x, 0], source[y, x, 1]
            best, search = _cost(picture, usable, y, x, v, u, _UNMATCHED), reach
            for attempt in range(CANDIDATES):
                if attempt < 2:  # Propagation from the two neighbours already visited.
                    dy, dx = step * attempt, step * (1 - attempt)
                    tv, tu = source[y - dy, x - dx, 0] + dy, source[y - dy, x - dx, 1] + dx
                else:
                    tv, tu = v + np.random.randint(-search, search + 1), u + np.random.randint(-search, search + 1)
                    search = max(1, search // 2)
                cost = _cost(picture, usable, y, x, tv, tu, best)
                if cost < best:
                    best, v, u = cost, tv, tu
            source[y, x, 0], source[y, x, 1] = v, u
            if best < _UNMATCHED:
                for dy in range(-RADIUS, RADIUS + 1):
                    for dx in range(-RADIUS, RADIUS + 1):
                        weight = 1 / (best + VOTE_FLOOR) / (1 + dy * dy + dx * dx)
                        total[y + dy, x + dx, 3] += weight
                        for c in range(3):
                            total[y + dy, x + dx, c] += weight * picture[v + dy, u + dx, c]
        for y, x in targets:
            if wanted[y, x] and total[y, x, 3] > 0:
                for c in range(3):
                    picture[y, x, c] = total[y, x, c] / total[y, x, 3]


def _nearer_modes(colours: Array, palette: Array) -> Array:
    """By mean shift, since between black hair and a white blouse there is no grey."""
    palette = palette[:: len(palette) // 200 + 1]
    for _ in range(2 if len(palette) else 0):
        weights = softmax(-cdist(colours @ BY_HUE, palette @ BY_HUE, "sqeuclidean") / (2 * BANDWIDTH**2), axis=1)
        colours = weights @ palette
    return colours


def inpaint(picture: Array, known: Array, wanted: Array, guide: Array | None = None) -> Array:
    """Repaint the `wanted` pixels of a square uint8 picture from the `known` ones.

    A `guide` (S, S, C) in 0..255 is known everywhere, and patches are taken from where it is alike.
    """
    side, coarse = len(picture), len(picture) // SCHEDULE[0][0]
    share = resize(known.astype(np.float32), coarse)
    small = times(resize(times(picture.astype(np.float32), known), coarse), 1 / np.maximum(share, 1e-3))
    gap = resize(wanted.astype(np.float32), coarse) > 0
    edges = along_isophotes(small, share > 0.5, gap)
    edges[gap] = _nearer_modes(edges[gap], small[(share > 0.5) & grow(gap, PALETTE_REACH)])
    edges = resize(edges, side)
    smooth = np.where(known[..., None], picture, edges)
    smooth = smooth if guide is None else np.dstack([smooth, guide])
    painted, source, patch = smooth, None, np.ones((2 * RADIUS + 1,) * 2, np.uint8)
    if cv2.distanceTransform(wanted.astype(np.uint8), cv2.DIST_L2, 3).max() > SMALL_HOLE:
        for downscale, iterations, reach in SCHEDULE:
            size = side // downscale
            hole = resize(wanted.astype(np.float32), size) > 0
            intact = resize(known.astype(np.float32), size) > FULLY_KNOWN
            usable = cv2.erode(intact.astype(np.uint8), patch, borderValue=0) > 0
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
            _patch_match(painted, hole, usable, *map(np.ascontiguousarray, (targets, source)), iterations, reach)
    painted = resize(painted, side)[..., :3]
    # Patches bring the texture, and the interpolation the slow changes of colour, which patches would break up.
    painted = painted + SHADING * wide_blur(smooth[..., :3] - painted, SHADING_SIGMA * side)
    return np.where(wanted[..., None], to_bytes(painted / 255), picture)
