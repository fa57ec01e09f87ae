"""The hands' pixels: the learnt class on key frames, propagated by flow, and settled against the object's by colour."""

from collections.abc import Sequence

import numpy as np

from mvhoi.core.types import WINDOW, Array, Label
from mvhoi.scene.tracking.frames import FARTHEST, HALF, TrackedFrame, between_keys
from mvhoi.vision.edges import snap
from mvhoi.vision.histogram import ColourHistogram, colour_bins
from mvhoi.vision.image import blur, resize
from mvhoi.vision.masks import grow, signed_distance, touching

DOUBT = 2.5  # Pixels of the window by which a network's outline is usually off.
INTERIOR = 4  # Pixels from a mask's edge, from which its colours are its own.
MOST_ODDS = 4  # No colour is surer than this, in log odds.
DEPTH_PER_ODDS = 2  # Pixels further inside one mask than the other, that count as one unit of those.


def hand_distances(run: Sequence[TrackedFrame]) -> list[Array]:
    """(HALF, HALF) for each frame: the signed distance from every hand in its window, in pixels of the window."""
    keys = {
        place: np.clip(
            signed_distance(tracked.percept.share(Label.HAND, size=HALF) > 0.5) * (WINDOW / HALF), -FARTHEST, FARTHEST
        )
        for place, tracked in enumerate(run)
        if tracked.percept
    }
    return between_keys(run, keys)


class ColourModel:
    """The colours of this clip's hands and object, whatever the skin or the glove."""

    def __init__(self) -> None:
        self._hand, self._object = ColourHistogram(), ColourHistogram()

    def learn(self, run: Sequence[TrackedFrame], hands: Sequence[Array]) -> Array:
        """Take in a run, and give each colour bin's log odds of being the hand's and not the object's."""
        for tracked, hand in zip(run, hands, strict=True):
            if tracked.is_key:
                bins = colour_bins(tracked.small)
                self._hand.add(bins[(hand > INTERIOR) & (tracked.distance < 0)])
                self._object.add(bins[(tracked.distance > INTERIOR) & (hand < 0)])
        return self._hand.odds(self._object).clip(-MOST_ODDS, MOST_ODDS)


def object_and_hands(
    tracked: TrackedFrame, hand_distance: Array, silhouette: Array, odds: Array
) -> tuple[Array, Array]:
    """Two disjoint masks. The networks miss slivers of the object between fingers, and swallow fingertips."""
    from_object, from_hand = resize(tracked.distance, WINDOW), resize(hand_distance, WINDOW)
    mask, hands = (snap(tracked.picture, distance, DOUBT) & tracked.inside for distance in (from_object, from_hand))
    by_colour = blur(odds.take(colour_bins(tracked.picture)), 1)
    # Where the two meet within the object's silhouette, each pixel is one or the other.
    contested = (grow(silhouette, -1) | mask) & (from_hand > -2 * DOUBT) & (from_object > -4 * DOUBT) & tracked.inside
    for_hand = by_colour + (from_hand - from_object) / DEPTH_PER_ODDS > 0
    hands = touching(np.where(contested, for_hand, hands & ~mask), from_hand > 0)
    return (mask | contested & (by_colour < 0)) & ~hands, hands
