"""Measures, for each frame, of what makes a swap look wrong. They need the poses and the layers, and no rendering."""

import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Product, TargetPoses, Track
from mvhoi.vision.image import resize
from mvhoi.vision.masks import grow
from mvhoi.vision.raster import rasterise
from mvhoi.vision.rotations import rotvec_between

SIDE, STRIDE = 128, 4  # Of the masks that are compared, and the frames between them.
TOUCH, LEAST_TOUCHING = 2, 80  # Pixels of those: a distance, and a count under which a touch is less than a grip.
USUAL_PERCENTILE = 30  # Of a clip's misfits: its baseline, which is high where the fitted solid is too simple.


def _overlap(track: Track, product: Product, target: TargetPoses, index: int) -> list[float]:
    layers, pose = track.layers[index], target.poses[index].in_crop(track.window(index), SIDE)
    new = rasterise(product.vertices, product.faces, pose, (SIDE, SIDE)).covered
    planes = layers.mask, layers.hole, layers.hand, layers.whole_hand
    old, hole, hand, whole_hand = (resize(plane, SIDE) > 127 for plane in planes)
    bare, gripping, area = old & ~new, grow(hand, TOUCH) & grow(old, TOUCH), max((old | new).sum(), 1)
    return [
        (bare & ~whole_hand).sum() / area * track.invented[index],
        (bare & whole_hand).sum() / area,
        (gripping & ~grow(new, TOUCH)).sum() / max(gripping.sum(), LEAST_TOUCHING),
        (new & ~old & ~hole).sum() / area,
    ]


def overlaps(track: Track, product: Product, target: TargetPoses) -> Array:
    """(4, T) shares: the made-up background and hand that show, the grip on air, and the product beyond the hole."""
    frames = np.flatnonzero(track.seen)[::STRIDE].tolist()
    values = np.array(list(mapped(lambda index: _overlap(track, product, target, index), frames)))
    return np.array([np.interp(np.arange(len(track.seen)), frames, column) for column in values.T])


def unusual_misfit(track: Track) -> Array:
    return track.misfit - np.percentile(track.misfit[track.seen], USUAL_PERCENTILE)


def streak(track: Track) -> Array:
    """Pixels of the window that the old object moves in a frame. Its blur is removed only so far."""
    steps = np.linalg.norm(np.diff(track.poses.centre, axis=0), axis=1) * (track.seen[1:] & track.seen[:-1])
    return np.r_[0, steps] * WINDOW / np.maximum(track.windows[:, 2], 1)


def jerk(track: Track, target: TargetPoses) -> Array:
    """Radians by which the product's turn changes from one frame to the next."""
    values, seen, rotation = np.zeros(len(track.seen)), track.seen, target.poses.rotation
    changes = np.linalg.norm(np.diff(rotvec_between(rotation[:-1], rotation[1:]), axis=0), axis=1)
    values[1:-1] = changes * (seen[2:] & seen[1:-1] & seen[:-2])
    return values


def odd_size(track: Track, product: Product, target: TargetPoses) -> Array:
    """How far its size is from what is usual for its kind, as a log."""
    metres = target.poses.scale / track.poses.scale * track.metres
    return np.abs(np.log(metres / product.metres)) if product.metres else np.zeros(len(metres))
