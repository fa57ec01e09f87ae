"""What a cut-out's silhouette says about the product."""

import cv2
import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.masks import distance_transform, grow, touching, without_specks

# Telling limbs from the body
OPENING = 0.36  # Half the side of the opening's square, over the radius of the largest inscribed disc.
LIMB_ROOT, LIMB_TIP = 0.2, 0.45  # Sides of that square from the opened mask: where a limb starts, and what it reaches.
LIMB_MARGIN = 0.25  # Sides of that square by which a limb is dilated, to take its root in.
SPECK = 0.05  # Share of the largest component's area, under which another is dropped.


def runs_per_row(mask: Array) -> Array:
    return (np.diff(mask.astype(np.int8), axis=1, prepend=0) > 0).sum(1)


def row_ends(mask: Array) -> tuple[Array, Array, Array]:
    """The rows that a mask fills, and its left and right edge in each."""
    rows = np.flatnonzero(mask.any(1))
    return rows, mask[rows].argmax(1) - 0.5, mask.shape[1] - 0.5 - mask[rows, ::-1].argmax(1)


def upright(mask: Array, roll: float) -> Array:
    """A square mask, turned about its middle so that a product with this roll stands upright."""
    turn = cv2.getRotationMatrix2D(((len(mask) - 1) / 2,) * 2, -np.degrees(roll), 1)
    return cv2.warpAffine(mask.astype(np.uint8), turn, mask.shape, flags=cv2.INTER_NEAREST) > 0


def inflated(depth: Array) -> Array:
    """Half the thickness of the union of balls on a plane, given the radius that fits at each of its pixels."""
    squares = [
        radius**2 - distance_transform(depth < radius) ** 2 for radius in np.linspace(0.15, 0.99, 7) * depth.max()
    ]
    return np.sqrt(np.max(squares, 0).clip(0))


def body_of(mask: Array, roll: float) -> Array:
    """A mask without its limbs (handles, horns, tails), which a morphological opening finds.

    A neck or a straw, which is alone at its height, stays.
    """
    margin = len(mask) // 4  # Room for the corners as it turns.
    turned = upright(np.pad(mask, margin), roll)
    limbs = upright(turned & ~_upright_body(turned), -roll)[margin:-margin, margin:-margin]
    body = without_specks(mask & ~grow(limbs, 1), SPECK)
    return body if body.any() else mask


def _upright_body(mask: Array) -> Array:
    side = max(2, round(OPENING * distance_transform(mask).max())) * 2 + 1
    opened = without_specks(cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((side, side))) > 0, SPECK)
    beyond, runs = distance_transform(~opened), runs_per_row(mask)
    limbs = touching(mask & (beyond > LIMB_ROOT * side), beyond > LIMB_TIP * side)
    limbs[~opened.any(1) & (runs == 1)] = False
    shared_rows = opened.any(1) | (runs > 1)
    return without_specks(mask & ~(grow(limbs, LIMB_MARGIN * side) & ~opened & shared_rows[:, None]), SPECK)
