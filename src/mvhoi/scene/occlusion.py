"""Occlusion order: how much of each pixel lies in front of the object."""

from collections.abc import Sequence

import cv2
import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array
from mvhoi.scene.hands.fingers import FINGER
from mvhoi.scene.regions import Regions
from mvhoi.scene.tracking.frames import HALF, TrackedFrame, smoothed_along_flow
from mvhoi.vision.image import blur, ramp, resize
from mvhoi.vision.masks import distance_transform, grow, signed_distance, soft_edged, touching

CARRY = 36  # How far along a hand its order is propagated, in steps of four pixels.


def _steps_from(seeds: Array, region: Array) -> Array:
    """How many steps within a region each pixel is from a seed, up to CARRY."""
    reached, allowed = seeds.astype(np.uint8), (region | seeds).astype(np.uint8)
    steps = np.full(seeds.shape, CARRY, np.uint8)
    for step in range(CARRY):
        steps -= reached
        reached = cv2.dilate(reached, cv2.getStructuringElement(step % 2, (3, 3))) & allowed
    return steps.astype(np.float32)


def _occlusion_score(regions: Regions) -> Array:
    """(HALF, HALF), positive where a hand is nearer a place where it covers the object than one where it is covered."""
    depth = signed_distance(regions.full)
    over = regions.hand & (depth > 3)
    # A whole finger that lies along the edge holds the object; a palm, or a sliver of finger, goes on behind it.
    thickness = cv2.dilate(distance_transform(regions.hand), np.ones((25, 25)))
    fingerlike = (thickness > FINGER[0]) & (thickness < FINGER[1]) & ~regions.hidden
    beside = regions.hand & grow(regions.mask, 3) & (depth < 0.5) & ~grow(over, 7)
    over, under = over | beside & fingerlike, beside & ~fingerlike

    def coarse(mask: Array, share: float) -> Array:
        return resize(mask.astype(np.float32), WINDOW // 4) > share

    hand = coarse(regions.hand, 0.3)
    from_over, from_under = (_steps_from(coarse(seeds, 0.15), hand) for seeds in (over, under))
    # A finger that is wrongly hidden looks worse than one that wrongly shows, so the front reaches further.
    lead = np.clip((1.5 * from_under + 2 - from_over) / 4, -1, 1)
    hand &= touching(hand, coarse(over, 0.15))
    return resize(cv2.dilate(np.where(hand, lead, -1).astype(np.float32), None), HALF)


def in_front(run: Sequence[TrackedFrame], regions: Sequence[Regions]) -> list[Array]:
    """For each sighting, uint8 (WINDOW, WINDOW): how much of each pixel lies in front of the object."""

    def front(one: Regions, lead: Array) -> Array:
        share = np.maximum(ramp(resize(lead, WINDOW), -0.25, -0.05), blur(grow(one.full, -3), 1))
        return cv2.convertScaleAbs(np.maximum(soft_edged(one.hand) * share, soft_edged(one.cover)), alpha=255)

    return list(mapped(front, regions, smoothed_along_flow(run, list(mapped(_occlusion_score, regions)), 0.6)))
