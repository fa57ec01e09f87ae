"""What a cut-out's silhouette says about the product."""

import cv2
import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.masks import bounds, distance_transform, grow, outline, solidity, touching, without_specks

# Telling limbs from the body
OPENING = 0.36  # Half the side of the opening's square, over the radius of the largest inscribed disc.
LIMB_ROOT, LIMB_TIP = 0.2, 0.45  # Sides of that square from the opened mask: where a limb starts, and what it reaches.
LIMB_MARGIN = 0.25  # Sides of that square by which a limb is dilated, to take its root in.
SPECK = 0.05  # Share of the largest component's area, under which another is dropped.

# The limits of a package. Beyond any of them a product is irregular.
WAIST = 0.04  # The mean narrowing between wider rows, as a share of the greatest width.
GAP, SPLIT_ROWS = 0.04, 0.05  # A row is split if its gaps exceed this share of that width; the share of such rows.
LEAST_SOLIDITY = 0.8  # Area over that of the convex hull.

EDGE_MIDDLE = 0.75  # The share of an edge to which a parabola is fitted, which leaves the corners out.


def runs_per_row(mask: Array) -> Array:
    return (np.diff(mask.astype(np.int8), axis=1, prepend=0) > 0).sum(1)


def row_ends(mask: Array) -> tuple[Array, Array, Array]:
    """The rows that a mask fills, and its left and right edge in each."""
    rows = np.flatnonzero(mask.any(1))
    return rows, mask[rows].argmax(1) - 0.5, mask.shape[1] - 0.5 - mask[rows, ::-1].argmax(1)


def body_of(mask: Array) -> Array:
    """A mask without its limbs (handles, horns, tails), which a morphological opening finds.

    A neck or a straw, which is alone in its rows, stays.
    """
    side = max(2, round(OPENING * distance_transform(mask).max())) * 2 + 1
    opened = without_specks(cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((side, side))) > 0, SPECK)
    beyond, runs = distance_transform(~opened), runs_per_row(mask)
    limbs = touching(mask & (beyond > LIMB_ROOT * side), beyond > LIMB_TIP * side)
    limbs[~opened.any(1) & (runs == 1)] = False
    shared_rows = opened.any(1) | (runs > 1)
    return without_specks(mask & ~(grow(limbs, LIMB_MARGIN * side) & ~opened & shared_rows[:, None]), SPECK)


def is_irregular(body: Array) -> bool:
    """Whether it is a toy or the like: no package has a waist, legs, or a ragged silhouette."""
    rows, left, right = row_ends(body)
    widths = body[rows].sum(1)
    waist = np.minimum(np.maximum.accumulate(widths), np.maximum.accumulate(widths[::-1])[::-1]) - widths
    split = (right - left - widths > GAP * widths.max()).mean()
    return bool(waist.mean() > WAIST * widths.max() or split > SPLIT_ROWS or solidity(body) < LEAST_SOLIDITY)


def _sagittas(mask: Array) -> float:
    """In pixels, summed over the left and the right edge: how far a parabola through each bows from its chord."""
    rows, *edges = row_ends(mask)
    along = np.interp(rows, rows[[0, -1]], (-1, 1))
    middle = np.abs(along) < EDGE_MIDDLE
    if middle.sum() <= 3:  # Any three points lie on a parabola.
        return 0
    return float(sum(abs(np.polyfit(along[middle], edge[middle], 2)[0]) for edge in edges))


def bulges(body: Array) -> tuple[float, float]:
    """How far the top and bottom, and how far the walls, are from straight, as shares of the width.

    A box's face has neither; a can's ends curve, since no camera is level with both.
    """
    centre, _, angle = cv2.minAreaRect(outline(body))
    deskew = cv2.getRotationMatrix2D(centre, (angle + 45) % 90 - 45, 1)
    body = cv2.warpAffine(body.astype(np.uint8), deskew, body.shape[::-1], flags=cv2.INTER_NEAREST) > 0
    width = bounds(body)[1][0]
    return _sagittas(body.T) / width, _sagittas(body) / width
