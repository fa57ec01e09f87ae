"""Amodal completion of what a hand hides of a product in its photo, lest it be built with a bite missing."""

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Box, Label
from mvhoi.models.perception.view import load_perception
from mvhoi.vision.crops import crop, inside_picture, recrop
from mvhoi.vision.image import blur, mix
from mvhoi.vision.inpaint import inpaint
from mvhoi.vision.masks import (
    bounds,
    convex_mask,
    distance_transform,
    grow,
    hull,
    outline,
    solidity,
    touching,
    without_specks,
)

FRAMING = 1.7  # The window's side over the product's, which a hand fits in.
FINGERTIP = 3.5  # The least half width of a notch in the outline, in the window's pixels.


def _rectangle(mask: Array) -> Array:
    return convex_mask(cv2.boxPoints(cv2.minAreaRect(outline(mask))), mask.shape)


def _whole(mask: Array, hands: Array) -> Array:
    """A package's outline runs straight on under a hand. Of a toy's, only the notches can be closed."""
    covered = grow(hands, 5) & hull(mask | hands)
    closed = mask | covered & hull(mask)
    if solidity(closed) < 0.88:
        return closed
    return mask | hull(mask | covered & grow(_rectangle(mask), -2)) & grow(covered, 10)


def completed_amodally(device: str, rgba: Array, mask: Array) -> tuple[Array, Array]:
    """A uint8 photo and its product's mask, with what fingers hide of the product made up."""
    centre, size = bounds(mask)
    box, photo = Box.square(centre, FRAMING * size.max()), Box(0, 0, *mask.shape[::-1])
    picture = crop(np.ascontiguousarray(rgba[..., :3]), box, WINDOW)
    seen = crop(mask.astype(np.float32), box, WINDOW, outside=0) > 0.5
    view = load_perception(device).see(box, picture, inside_picture(box, mask.shape[::-1]))
    hands = (view.percept.share(Label.HAND) > 0.5) & view.inside & ~seen
    if not seen.any() or not (hands := touching(hands, grow(hands & _rectangle(seen), -FINGERTIP))).any():
        return rgba, mask
    whole = without_specks(_whole(seen, hands), 1)
    repainted = grow(whole & ~seen | hands, 4) & grow(whole, 3)  # Fingers tint and shade what is beside them.
    known = (distance_transform(seen) > 3) & ~repainted
    paint, share, added = (
        recrop(layer.astype(np.float32), box, photo, mask.shape[::-1], outside=0)
        for layer in (inpaint(picture, known, repainted), blur(repainted, 1), blur(whole, 1) * repainted)
    )
    colour = cv2.convertScaleAbs(mix(rgba[..., :3].astype(np.float32), paint, share))
    return np.dstack([colour, rgba[..., 3]]), mask | (added > 0.5)
