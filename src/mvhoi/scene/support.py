"""Whether the object rests on something, and on which of its sides."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from mvhoi.core.types import Array, stretches
from mvhoi.models.perception.percept import BoundingBox
from mvhoi.scene.tracking.frames import HALF, TrackedFrame, departure
from mvhoi.vision.image import pixel_grid, ramp
from mvhoi.vision.rotations import unit

STILL = 0.25, 0.8  # Pixels at HALF size in a frame, over which a thing comes to count as moving against its ground.
GROUND = -22, -6  # The signed distances from the object, in pixels of the window, between which that ground is read.
SHORTEST = 3  # Frames of rest.
UPRIGHT = 0.75  # The cosine between an object's axis and the vertical, from which it stands and does not lie.


def _slip(previous: TrackedFrame, current: TrackedFrame, hand: Array) -> float:
    """How far the object's flow is from the affine flow of what is round it."""
    assert current.to_previous is not None
    free = current.inside[::2, ::2] & (hand < -6)
    ground, own = free & (current.distance > GROUND[0]) & (current.distance < GROUND[1]), current.distance > 2
    if ground.sum() < 20 or not own.any():
        return STILL[1]
    # A plain table has no flow of its own, so standing still in the picture counts too.
    steps = current.box.from_crop(pixel_grid(HALF)[own], HALF) - previous.box.from_crop(current.to_previous[own], HALF)
    return float(
        min(departure(current, own, ground), np.median(np.linalg.norm(steps, axis=1)) * HALF / current.box.width)
    )


def at_rest(run: Sequence[TrackedFrame], hands: Sequence[Array], boxes: dict[int, BoundingBox]) -> Array:
    """(N,) bool: it looks as if it stood on something, and does not move against it."""
    looks = np.interp(np.arange(len(run)), list(boxes), [box.resting for box in boxes.values()])
    if looks.max() < 0.5:
        return looks > 1
    slips = [_slip(*pair, hand) for pair, hand in zip(pairwise(run), hands[1:], strict=True)] or [0]
    moving = ramp(np.array([slips[0], *slips])[: len(run)], *STILL)
    return median_filter(gaussian_filter1d(looks, 2) * (1 - moving), 2 * SHORTEST - 1, mode="nearest") > 0.4


def supports(resting: Array, rotations: Array, boxes: dict[int, BoundingBox]) -> Array:
    """`Track.support` for a run. A thing rests on its base, its top or its side, and not on a corner."""
    normals, places = np.zeros((len(resting), 3)), np.array(list(boxes))
    verticals = np.array([box.vertical @ rotations[place] for place, box in boxes.items()])
    for first, last in stretches(resting):
        apart = np.abs(places.clip(first, last) - places)
        vertical = unit(verticals[apart == apart.min()].mean(0))
        normals[first : last + 1] = unit(vertical * ((0, 1, 0) if abs(vertical[1]) > UPRIGHT else (1, 0, 1)))
    return normals
