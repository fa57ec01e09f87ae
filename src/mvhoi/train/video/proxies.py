"""Stand-ins for MDOP's anchors, made from the true object. They keep its shape and pose, and lose its detail."""

import cv2
import numpy as np
from numpy.random import Generator

from mvhoi.core.types import ANCHOR_STRIDE, Array, Box, nearest_anchors
from mvhoi.render.wan.conditions import placed
from mvhoi.vision.crops import BLANK, crop, layer_on_white
from mvhoi.vision.image import blur, pixel_grid, push_pull, resize, sample, times, to_float
from mvhoi.vision.masks import bounds, hull


def _completed(picture: Array, mask: Array, hidden: Array) -> tuple[Array, Box]:
    """Premultiplied RGBA round the object, with what fingers hide of it filled in, since an anchor is whole."""
    whole = mask | hull(mask) & hidden
    centre, size = bounds(whole)
    box = Box.square(centre, 1.3 * size.max())
    layer = np.dstack([times(push_pull(to_float(picture), mask), whole), whole]).astype(np.float32)
    return crop(layer, box, int(np.clip(box.width, 16, 256)), outside=0), box


def degraded(rng: Generator, layer: Array, strength: float, tint: Array) -> Array:
    """Premultiplied RGBA, rotated and warped, recoloured by `tint` (3, 4), blurred and made noisy."""
    side = len(layer)
    similarity = cv2.getRotationMatrix2D(
        ((side - 1) / 2,) * 2, rng.normal(0, 4 * strength), np.exp(rng.normal(0, 0.05 * strength))
    )
    warp = resize(rng.normal(0, 0.018 * strength * side, (4, 4, 2)).astype(np.float32), side)
    layer = sample(layer, cv2.transform(pixel_grid(side), similarity) + warp, outside=0)
    colour, alpha = (
        blur(layer, side * (0.008 + 0.025 * strength)),
        blur(layer[..., 3], side * (0.005 + 0.012 * strength)),
    )
    colour = cv2.transform(times(colour[..., :3], 1 / np.maximum(colour[..., 3], 1e-3)), tint)
    colour += 0.03 * strength * rng.standard_normal(colour.shape, np.float32)
    return np.dstack([times(colour.clip(0, 1), alpha), alpha])


def proxy_anchors(rng: Generator, pictures: Array, objects: Array, hidden: Array, degrade: bool) -> Array:
    """uint8 RGBA (T, H, W, 4). As in use, each frame holds its nearest anchor, moved to where the object is."""
    size, anchors = (pictures.shape[2], pictures.shape[1]), np.broadcast_to(BLANK, (*objects.shape, 4)).copy()
    strength, grey = rng.uniform(0.1, 1.2), rng.normal(0, 0.12)
    tint = np.c_[
        np.diag(np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.04, 3))) @ ((1 - grey) * np.eye(3) + grey / 3),
        rng.normal(0, 0.02, 3),
    ]
    nearest = ANCHOR_STRIDE * np.array(nearest_anchors(len(pictures)))
    for key in np.unique(nearest):
        if objects[key].any():
            layer, box = _completed(pictures[key], objects[key], hidden[key])
            anchor = layer_on_white(degraded(rng, layer, strength, tint) if degrade else layer)
            for time in np.flatnonzero((nearest == key) & objects.any((1, 2))):
                at = Box.square(box.centre + bounds(objects[time])[0] - bounds(objects[key])[0], box.width)
                anchors[time] = placed(anchor, at, Box(0, 0, *size), size)
    return anchors
