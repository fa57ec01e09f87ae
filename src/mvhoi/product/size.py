"""How large such a product usually is, by the look of it."""

import numpy as np

from mvhoi.core.types import WINDOW, Array, Box, Cutout
from mvhoi.models.perception.view import load_perception
from mvhoi.vision.crops import on_white
from mvhoi.vision.masks import bounds

MARGIN = 1.3  # The view's side over the product's, as in a shop's photo.
PHOTOS = 2  # The most that are looked at.


def usual_length(photos: Array, device: str) -> float:
    """Metres along the longest side of the product in some RGBA cut-outs."""
    lengths, whole = [], Box(0, 0, WINDOW, WINDOW)
    for photo in photos[:PHOTOS]:
        centre, size = bounds(mask := photo[..., 3] > 127)
        shown = on_white(Cutout(photo[..., :3], mask), Box.square(centre, MARGIN * size.max()), WINDOW)
        view = load_perception(device).see(whole, np.ascontiguousarray(shown[..., :3]), np.ones((WINDOW,) * 2, bool))
        box = view.percept.bounding_box(shown[..., 3] > 127)
        lengths.append(2 * box.half.max() * box.metres)
    return float(np.mean(lengths))
