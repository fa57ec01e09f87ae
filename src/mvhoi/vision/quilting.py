"""Texture for a smooth fill, by image quilting: whole blocks of the picture are laid over it."""

import cv2
import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.image import blur, masked_blur, mix, push_pull, ramp, resize, times, wide_blur

# Lengths are in pixels at SIDE, and colours are out of 255.
SIDE, BLOCK, STRIDE = 96, 16, 10
GRAIN, PATTERN = 1, 4  # Sigmas, below which detail is grain and a pattern.
STRONG, BUSY = 3.5, (0.62, 0.75)  # Over these shares of such strong detail, a pattern replaces the fill's own shapes.
ROUGH_COLOUR, ALIKE_BUSY, DISTANCE_COST = 0.3, 2.5, 0.05  # Weights beside what a block overlaps, which has 1.


def _texture(picture: Array, known: Array) -> tuple[Array, Array]:
    """How strong the detail usually is round each place, and the share of pixels there that have much of it.

    Neither makes much of a lone edge.
    """
    strength = np.abs(picture - masked_blur(picture, known, PATTERN / 2)).mean(-1)
    planes = masked_blur(np.dstack([np.log(strength + 0.5), strength > STRONG]).astype(np.float32), known, BLOCK / 2)
    logs, share = cv2.split(push_pull(planes, ramp(blur(known, BLOCK / 2), 0.05, 0.4)))
    return np.exp(logs), share


def quilted(picture: Array, known: Array, wanted: Array, guide: Array | None = None) -> Array:
    """Given a square float32 picture whose `wanted` part is filled smoothly. Its side is a multiple of SIDE."""
    zoom, small = len(picture) // SIDE, resize(picture, SIDE)
    seen, hole = resize(np.float32(1) * known, SIDE) > 0.99, resize(np.float32(1) * wanted, SIDE) > 0
    usable = cv2.erode(seen.view(np.uint8), np.ones((BLOCK,) * 2), anchor=(0, 0))[: 1 - BLOCK, : 1 - BLOCK] > 0
    if not usable.any():
        return picture
    busy, patterned = _texture(small, seen)
    cues = [ROUGH_COLOUR * blur(small, PATTERN), ALIKE_BUSY * busy, *([] if guide is None else [resize(guide, SIDE)])]
    laid, settled, rows = small.copy(), np.float32(1) * seen, np.arange(SIDE - BLOCK + 1)
    feather = np.minimum(*np.meshgrid(*[np.minimum(along := np.arange(1, BLOCK * zoom + 1), along[::-1])] * 2))
    total, weights = np.zeros((*known.shape, 6), np.float32), np.full(known.shape, 1e-6, np.float32)
    layers = np.dstack([picture - wide_blur(picture, sigma * zoom) for sigma in (GRAIN, 2.5 * PATTERN)])
    corners = [(y, x) for y in rows[::STRIDE] for x in rows[::STRIDE] if hole[y : y + BLOCK, x : x + BLOCK].any()]
    for y, x in sorted(corners, key=lambda at: -seen[at[0] : at[0] + BLOCK, at[1] : at[1] + BLOCK].sum()):
        block = np.s_[y : y + BLOCK, x : x + BLOCK]
        cost = cv2.matchTemplate(small, laid[block], cv2.TM_SQDIFF, mask=cv2.merge([settled[block]] * 3))
        cost += sum(cv2.matchTemplate(cue, cue[block], cv2.TM_SQDIFF) for cue in cues)
        cost += DISTANCE_COST * BLOCK**2 * (np.square(rows - y)[:, None] + np.square(rows - x))
        v, u = np.unravel_index(np.where(usable, cost, np.inf).argmin(), cost.shape)
        laid[block], settled[block] = mix(small[v : v + BLOCK, u : u + BLOCK], laid[block], settled[block]), 1
        to, source = (np.s_[zoom * i : zoom * (i + BLOCK), zoom * j : zoom * (j + BLOCK)] for i, j in ((y, x), (v, u)))
        total[to] += times(layers[source], feather**3)
        weights[to] += feather**3
    grain, pattern = np.split(times(total, 1 / weights), 2, -1)
    # Beside an edge, what a block brings would be a ghost of that.
    plain = picture + np.clip(grain, -(limit := resize(busy + 1, len(picture))[..., None]), limit)
    textured = mix(plain, picture - layers[..., 3:] + pattern, resize(ramp(patterned, *BUSY), len(picture)))
    return mix(picture, textured, wanted * ramp(blur(wanted, zoom), 0.5, 0.9))
