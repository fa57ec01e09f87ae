"""A box of the frame without the old object and its shadow, and with the hands in their new grip."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from mvhoi.core.types import DEEPEST, NO_SHADOW, SHADOW_STEP, WINDOW, Array, Box, Layers
from mvhoi.render.hands import HandMotion
from mvhoi.vision.crops import recrop
from mvhoi.vision.depth_test import in_front_of
from mvhoi.vision.edges import matted
from mvhoi.vision.image import blur, mix, sample, to_float
from mvhoi.vision.masks import components, grow

MATTED_FROM = 1.3  # Pixels of the picture to one of the window, from which the hands' edges are matted again.
SCRAP = 0.008  # Of the product's area. A larger piece is a finger that comes round from behind.
MATTING_RADIUS, GHOST = 1.5, 2.5  # Pixels of the window: of that matting, and of the rim that a moved hand leaves.


@dataclass(frozen=True, eq=False)
class Cleared:
    """All are float32, of one size."""

    plate: Array
    new: Array  # the share of it that the frame did not have
    occluders: Array  # their alpha
    z: Array  # of those
    shadow: Array  # the log gain on each channel, that was taken out

    @classmethod
    def of(cls, layers: Layers, window: Box, before: Array, box: Box, motion: HandMotion | None = None) -> Self:
        """`before` is the frame in that box. With a `motion`, it must have the frame's own pixels."""
        size = before.shape[1::-1]
        planes = cv2.merge([layers.hole, layers.whole_hand, layers.front, layers.nearness])
        hole, hand, front, z = cv2.split(to_float(recrop(planes, window, box, size, outside=0)))
        shadow = recrop((layers.shadow.astype(np.float32) - NO_SHADOW) * SHADOW_STEP, window, box, size, outside=0)
        plate = mix(before * cv2.exp(-shadow), to_float(recrop(layers.fill, window, box, size, cubic=True)), hole)
        z, others = DEEPEST * (2 * z - 1), np.where(front > hand + 0.02, front, 0)
        if (zoom := window.width / WINDOW * size[0] / box.width) > MATTED_FROM:
            hand = matted(hand, plate, round(MATTING_RADIUS * zoom))
        if motion is None:
            return cls(plate, hole, np.maximum(hand, others), z, shadow)
        places, nearer, moving = motion.within(box)
        vacated = blur(grow(hand > 0.1, GHOST * zoom), max(zoom, 0.7)) * moving * (1 - others)
        behind = mix(plate, to_float(recrop(layers.backdrop, window, box, size)), vacated)
        hand, z = sample(hand, places), np.where(others > 0, z, sample(z, places) + nearer)
        moved = hand * (moving > 0) * (1 - others)
        plate = mix(behind, sample(plate, places, cubic=True), moved)
        return cls(plate, np.maximum.reduce([hole, vacated, moved]), np.maximum(hand, others), z, shadow)

    def before(self, divide: Array, silhouette: Array) -> Array:
        """The share of each pixel that hides a product which this z divides.

        A finger in front comes in from outside the silhouette. A scrap of one that does not would float on the label.
        """
        front = self.occluders * in_front_of(self.z, divide)
        labels, areas = components(front > 0.1)
        fixed = np.bincount(labels[(silhouette < 0.99) | (self.z > 0.99 * DEEPEST)], minlength=len(areas)) > 0
        return front * ~grow((~fixed & (areas > 0) & (areas < SCRAP * silhouette.sum())).take(labels), 2)
