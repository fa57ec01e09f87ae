"""Amodal completion of fingers that go round behind the object. Masks are (WINDOW, WINDOW) bool."""

import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.masks import bounds, components, convex_mask, distance_transform, grow, outline

FINGER = 4, 13.5  # The least and the most that half a finger's width is, in pixels.
LOOSE = 3000  # The most pixels of a piece that is less than a hand.
TIP = 700


def _loose_pieces(mask: Array, among: Array) -> list[Array]:
    labels, areas = components(mask)
    met = np.bincount(labels[among], minlength=len(areas)) > 0
    return [labels == label for label in np.flatnonzero(met & (areas > 0) & (areas < LOOSE))]


def _slenderness(piece: Array) -> float:
    """About 3 for a disc, and four times its length over its width for a strip."""
    return float(piece.sum() / distance_transform(piece).max() ** 2)


def tips_from_behind(hand: Array, mask: Array, full: Array) -> list[Array]:
    """The fingertips that show beside the object, with no finger to be seen."""
    small = [piece for piece in _loose_pieces(hand, grow(mask, 3)) if 40 < piece.sum() < TIP]
    return [piece for piece in small if full[piece].mean() < 0.5 and _slenderness(piece) < 14]


def hidden_fingers(tips: list[Array], hand: Array, mask: Array, full: Array) -> Array:
    """The rest of those fingers, without which their tips would float beside a narrower product."""
    hidden = np.zeros_like(hand)
    for tip in tips:
        way, edge, palm = bounds(full)[0] - bounds(tip)[0], outline(tip), hand & ~tip & grow(full, 20)
        towards = bounds(palm)[0] - bounds(tip)[0]
        if palm.any() and towards @ way > 0.6 * np.linalg.norm(towards) * np.linalg.norm(way):
            way = towards * np.linalg.norm(way) / np.linalg.norm(towards)
        hidden |= convex_mask(np.vstack([edge, edge + way]), hand.shape) & grow(mask, 3) | tip
    return hidden
