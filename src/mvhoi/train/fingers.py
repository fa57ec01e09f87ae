"""Crude fingers over a mask, as augmentation."""

import cv2
import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array
from mvhoi.vision.masks import bounds

HELD_SHARE = 0.8  # Of objects, with fingers over them.


def random_fingers(rng: Generator, mask: Array) -> Array:
    """Capsules (F, 5) over a mask: the two ends, and a thickness. Some objects have none."""
    centre, size = bounds(mask)
    angle = rng.choice([0, np.pi, np.pi / 2]) + rng.normal(0, 0.3)
    out, across = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    thickness, reach, edge = size.max() * rng.uniform(0.08, 0.15), rng.uniform(0.2, 1.2), np.abs(out) @ size / 2
    offsets = (np.arange(rng.integers(1, 5)) - rng.uniform(0, 3)) * thickness * rng.uniform(1, 1.6)
    tips = centre + np.outer(1 - reach * rng.uniform(0.7, 1.1, len(offsets)), edge * out) + np.outer(offsets, across)
    tips = np.vstack([tips, centre - edge * out * rng.uniform(0.6, 1.3) + across * rng.normal(0, 0.2 * size.max())])
    roots = tips + np.outer([*np.ones(len(offsets)), -1], size.max() * out)
    return np.c_[tips, roots, np.full(len(tips), thickness)][: len(tips) * (rng.random() < HELD_SHARE)]


def covered(fingers: Array, size: int) -> Array:
    cover = np.zeros((size, size), np.uint8)
    for x0, y0, x1, y1, thickness in np.rint(fingers).astype(int).tolist():
        cv2.line(cover, (x0, y0), (x1, y1), 1, max(thickness, 1))
    return cover.astype(np.float32)
