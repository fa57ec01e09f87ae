"""The slivers of the object that show between fingers. They are too thin for SAM, and too mixed for a palette."""

import cv2
import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.image import LUMA, blur, coarse_push_pull, ramp, times
from mvhoi.vision.masks import grow, slices_round

WIDEST = 5  # Half a gap's width, in pixels of the window. A nail is wider.
SHORTEST = 10
EDGE = 4  # This near a finger's edge, the object's colour is only blur or reflection.
FAINT, PLAIN = 0.2, 0.4  # Shares of the object's colour in a pixel.
NOISE = 18  # Out of 255. Colours nearer than this to some shade of the skin cannot be told from it.


def _dot(first: Array, second: Array) -> Array:
    return cv2.transform(first * second, np.ones((1, 3)))


def gaps_in(picture: Array, fingers: Array, mask: Array) -> tuple[Array, Array]:
    """Where an object plainly shows between the fingers over it, and the picture with its fainter tints gone."""
    found, clean, inner = np.zeros_like(mask), picture.copy(), grow(fingers, -EDGE)
    if inner.sum() < 100 or not mask.any():
        return found, clean
    part = slices_round(fingers, 15)
    colour, skin = blur(picture[part], 0.6), cv2.medianBlur(picture[part], 2 * WIDEST + 3).astype(np.float32) + 1

    def beyond_shade(values: Array) -> Array:
        """A crease is no gap, so only what differs from every shade of the skin counts."""
        return values - times(skin, _dot(values, skin) / _dot(skin, skin))

    usual = np.full_like(colour, np.median(picture[mask][::9], 0))
    own, *inks = map(beyond_shade, (colour, usual, coarse_push_pull(colour, grow(mask[part], -2))))
    share = np.maximum(*(_dot(own, ink) / (_dot(ink, ink) + NOISE**2) for ink in inks))
    lines = (share > FAINT) & inner[part]
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(lines.view(np.uint8))
    sure = np.bincount(labels[lines & (share > PLAIN)], minlength=len(boxes)) > 5
    long = np.hypot(boxes[:, cv2.CC_STAT_WIDTH], boxes[:, cv2.CC_STAT_HEIGHT]) >= SHORTEST
    found[part] = grow((sure & long)[labels], EDGE + 1) & (share > FAINT) & fingers[part]
    # Gaps lie in shadow, so what is brighter than the skin is a nail or a highlight.
    tinted = ramp(share, 0.02, 0.08) * ramp((colour - skin) @ LUMA, 12, 4) * blur(fingers[part], 1)
    clean[part] = cv2.subtract(picture[part], times(own, tinted), dtype=cv2.CV_8U)
    return found, clean
