"""The hand between fingertips that show round the object and the wrist that they belong to."""

import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.masks import components, distance_transform, grow, hull

BESIDE = 4  # Pixels from the object, within which a piece of hand goes on behind it.
FINGERTIP = 0.3  # The most area of a piece that is not a hand of its own, as a share of the largest.
LONGEST = 3  # Of a hand, in thicknesses of the largest piece.
POSSIBLE = 0.15  # The network's chance of a hidden hand. It is too rough to draw one, but can rule one out.


def bridges(hands: Array, mask: Array, amodal: Array) -> Array:
    """Where the object's `mask` must hide a hand, if loose pieces of the `hands` mask are not to float."""
    (labels, areas), beside = components(hands), grow(mask, BESIDE)
    whole = (areas >= FINGERTIP * areas.max()).take(labels) & hands
    loose, spanned = hands & ~whole & beside, np.zeros_like(mask)
    owners = [labels == label for label in np.unique(labels[whole & beside])]
    if not owners or not loose.any():
        return spanned
    distances = np.array([distance_transform(~(own & beside)) for own in owners])
    for own, distance in zip(owners, distances, strict=True):
        its = loose & (distance == distances.min(0)) & (distance < 2 * LONGEST * distance_transform(own).max())
        if its.any():
            spanned |= hull(its | own & beside)
    return spanned & beside & (amodal > POSSIBLE)
