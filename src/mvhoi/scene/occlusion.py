"""How near the hands are, for the depth test that decides what hides a product."""

from collections.abc import Sequence

import cv2
import numpy as np

from mvhoi.core.types import DEEPEST, WINDOW, Array, Label
from mvhoi.scene.depth import SIDE, Depths
from mvhoi.scene.hands.drawing import DrawnHand, depth_of
from mvhoi.scene.regions import Regions
from mvhoi.scene.tracking.frames import HALF, TrackedFrame, between_keys, smoothed_along_flow
from mvhoi.vision.depth_test import dividing, in_front_of
from mvhoi.vision.image import blur, push_pull, resize, to_bytes
from mvhoi.vision.masks import distance_transform, grow, opening, soft_edged

STEADYING = 0.6  # The share of the frame before that a depth keeps.
SMOOTHING, FINGER = 2, 10  # Pixels of the maps: a sigma, and how far along a finger a correction is carried.
SLIVER = 0.11  # Of the hands' greatest thickness.
CLEARANCE, BEHIND = 0.1, 0.6  # Object units, by which what plainly is before or behind the object is held to be so.


def _key_depths(key: TrackedFrame, regions: Regions, depths: Depths, drawn: list[DrawnHand]) -> Array:
    """(HALF, HALF, 2): the z of the hands, and of what divides the object, each carried on beyond them."""
    assert key.percept
    hand, full = (resize(one.astype(np.float32), SIDE) for one in (regions.hand, regions.full))
    # At a hand's outline the map is mixed with what lies beside it.
    shown = (hand * key.percept.share(Label.HAND, size=SIDE)) ** 4
    over = grow(full > 0.5, -2)
    # The map follows the pixels, and the mesh knows the hand's shape.
    fitted, covered = (resize(one.astype(np.float32), SIDE) for one in depth_of(drawn))
    z = (depths.seen + push_pull(fitted, covered > 0.99)) / 2 if covered.max() > 0.99 else depths.seen
    z = blur(push_pull(z, shown), SMOOTHING)
    # A finger that covers the object is in front of it, and so is the rest of that finger.
    short = np.maximum(depths.front + CLEARANCE - z, 0) * (over & (hand > 0.5))
    z += blur(cv2.dilate(short, np.ones((2 * FINGER + 1,) * 2)), FINGER / 3)
    return resize(np.dstack([z, dividing(depths.front, depths.back)]), HALF)


def hand_depths(
    run: Sequence[TrackedFrame], regions: Sequence[Regions], depths: dict[int, Depths], drawn: Sequence[list[DrawnHand]]
) -> list[Array]:
    keys = {place: _key_depths(run[place], regions[place], its, drawn[place]) for place, its in depths.items()}
    return smoothed_along_flow(run, between_keys(run, keys), STEADYING)


def occluders(regions: Regions, depths: Array, overlay: Array) -> tuple[Array, Array]:
    """uint8 (WINDOW, WINDOW): how much of each pixel is in front of the object, and `Layers.nearness`."""
    z, middle = np.moveaxis(resize(depths, WINDOW), -1, 0)
    others, hands = regions.cover | overlay, regions.hand | regions.hidden
    # The edge between what shows of a hand and what the object hid is sharper than the depths are.
    z = np.where(grow(regions.hidden, 2) & ~grow(regions.hand, 1), np.minimum(z, middle - BEHIND), z)
    # A sliver of hand is the edge of a finger that is behind.
    slivers = regions.hand & ~grow(opening(hands, SLIVER * distance_transform(hands).max()), 2)
    z = np.where(grow(slivers, 2), np.minimum(z, middle - BEHIND), z)
    z = np.where(grow(others, 2), DEEPEST, blur(z, 0.7))
    front = np.maximum(soft_edged(regions.hand) * in_front_of(z, middle), soft_edged(others))
    return to_bytes(front), to_bytes((z / DEEPEST + 1) / 2 * grow(hands | others, 12))
