"""Making up what a hand hides of a product in its photo, which would otherwise be built with a bite missing."""

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.models.sam import INSIDE, OUTSIDE, Sam
from mvhoi.models.segmentation.candidates import View, spread_points
from mvhoi.vision.crops import crop, inside_picture, recrop
from mvhoi.vision.histogram import skin_likeness
from mvhoi.vision.image import blur, mix
from mvhoi.vision.inpaint import inpaint
from mvhoi.vision.masks import (
    bounds,
    components,
    convex_mask,
    distance_transform,
    grow,
    hull,
    outline,
    solidity,
    touching,
    without_specks,
)

FRAMING = 1.7  # The window's side over the product's. A hand fits in it, and a table runs right across.
FINGERTIP = 3.5  # The least half width of a notch, in the window's pixels.
MOST_NOTCHES = 4


def _rectangle(mask: Array) -> Array:
    return convex_mask(cv2.boxPoints(cv2.minAreaRect(outline(mask))), mask.shape)


def _notches(mask: Array, skin: Array) -> list[Array]:
    """The largest pieces of skin in a mask's outline. Near its top it narrows by itself, often before a face."""
    (_, middle), (_, height) = bounds(mask)
    below, convex = np.arange(WINDOW)[:, None] - middle, hull(mask)
    low_round = grow(convex, 40) & ~grow(convex, 8) & (below > 0.15 * height)
    if skin[low_round].sum() > 0.88 * low_round.sum():  # On wood, a shadow would pass for a hand.
        return []
    outlined = convex & (below > -0.25 * height) | _rectangle(mask) & (below > 0)
    labels, areas = components(grow(outlined & ~mask & skin, -FINGERTIP))
    return [labels == label for label in np.argsort(-areas)[:MOST_NOTCHES] if areas[label]]


def _is_hand(thing: Array, mask: Array, view: View) -> bool:
    """A wall or a table of the skin's colour is larger, and what shows through a handle stays within the outline."""
    leads_out = touching((view.skin > 0.5) & ~mask, thing) & ~grow(hull(mask), 6)
    if not leads_out.any() or view.skin[thing].mean() < 0.6:
        return False
    return bool(thing.sum() < 0.25 * view.inside.sum() and bounds(thing)[1][0] < 0.85 * bounds(view.inside)[1][0])


def _hands(sam: Sam, view: View, mask: Array, notches: list[Array]) -> Array:
    hands = np.zeros_like(mask)
    for notch in notches:
        points = np.vstack([spread_points(notch, 1, step=1), spread_points(mask, 1)])
        guesses = [one for one in sam.prompt(view.features, points, [INSIDE, OUTSIDE]) if one.quality > 0.5]
        things = [touching(view.mask(one) & ~mask, notch) for one in guesses]
        hands |= max((one for one in things if _is_hand(one, mask, view)), key=np.sum, default=False)
    return hands | touching((view.skin > 0.5) & hull(mask) & ~mask, hands)  # SAM may give one finger of several.


def _whole(mask: Array, hands: Array) -> Array:
    """A package's outline runs straight on under a hand. Of a toy's, only the notches can be closed."""
    covered = grow(hands, 5) & hull(mask | hands)
    closed = mask | covered & hull(mask)
    if solidity(closed) < 0.88:
        return closed
    return mask | hull(mask | covered & grow(_rectangle(mask), -2)) & grow(covered, 10)


def completed_amodally(sam: Sam, rgba: Array, mask: Array) -> tuple[Array, Array]:
    """A uint8 photo and its product's mask, with what fingers hide of the product made up."""
    if not mask.any() or (rgba[..., 3] < 255).any():
        return rgba, mask
    centre, size = bounds(mask)
    box, photo = Box.square(centre, FRAMING * size.max()), Box(0, 0, *mask.shape[::-1])
    picture = crop(np.ascontiguousarray(rgba[..., :3]), box, WINDOW)
    seen = crop(mask.astype(np.float32), box, WINDOW, outside=0) > 0.5
    if not seen.any() or not (notches := _notches(seen, skin_likeness(picture) > 0.5)):
        return rgba, mask
    view = View(box, picture, sam.encode(picture), inside_picture(box, mask.shape[::-1]))
    if not (hands := _hands(sam, view, seen, notches)).any():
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
