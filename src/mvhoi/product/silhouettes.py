"""What a cut-out's outline says about the product."""

import cv2
import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.masks import bounds, distance_transform, grow, outline, solidity, touching, without_specks


def runs_per_row(mask: Array) -> Array:
    return (np.diff(mask.astype(np.int8), axis=1, prepend=0) > 0).sum(1)


def row_ends(mask: Array) -> tuple[Array, Array, Array]:
    """The rows that a mask fills, and its left and right edge in each."""
    rows = np.flatnonzero(mask.any(1))
    return rows, mask[rows].argmax(1) - 0.5, mask.shape[1] - 0.5 - mask[rows, ::-1].argmax(1)


def body_of(mask: Array) -> Array:
    """A mask without its handles, horns and tails. A neck or a straw, which is alone in its rows, stays."""
    side = max(2, round(0.36 * distance_transform(mask).max())) * 2 + 1
    thick = without_specks(cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((side, side))) > 0, 0.05)
    beyond = distance_transform(~thick)
    limbs = touching(mask & (beyond > 0.2 * side), beyond > 0.45 * side)
    limbs[~thick.any(1) & (runs_per_row(mask) == 1)] = False
    beside = thick.any(1) | (runs_per_row(mask) > 1)
    return without_specks(mask & ~(grow(limbs, 0.25 * side) & ~thick & beside[:, None]), 0.05)


def is_irregular(body: Array) -> bool:
    """Whether it is a toy or the like: no package has a waist, legs, or a ragged outline."""
    rows, left, right = row_ends(body)
    widths = body[rows].sum(1)
    waist = np.minimum(np.maximum.accumulate(widths), np.maximum.accumulate(widths[::-1])[::-1]) - widths
    split = (right - left - widths > 0.04 * widths.max()).mean()
    return bool(waist.mean() > 0.04 * widths.max() or split > 0.05 or solidity(body) < 0.8)


def bulges(body: Array) -> tuple[float, float]:
    """How far the ends, and how far the walls, are from straight, as shares of the width.

    A box's face has neither; a can's ends curve, since no camera is level with both.
    """

    def bulge(mask: Array) -> float:
        rows, *edges = row_ends(mask)
        along = np.interp(rows, rows[[0, -1]], (-1, 1))
        middle = np.abs(along) < 0.75
        return (
            float(sum(abs(np.polyfit(along[middle], edge[middle], 2)[0]) for edge in edges)) if middle.sum() > 3 else 0
        )

    centre, _, angle = cv2.minAreaRect(outline(body))
    level = cv2.getRotationMatrix2D(centre, (angle + 45) % 90 - 45, 1)
    body = cv2.warpAffine(body.astype(np.uint8), level, body.shape[::-1], flags=cv2.INTER_NEAREST) > 0
    width = bounds(body)[1][0]
    return bulge(body.T) / width, bulge(body) / width
