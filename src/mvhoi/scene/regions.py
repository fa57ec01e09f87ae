"""Sharing one window's pixels among the object, the hands and whatever else hides it."""

from dataclasses import dataclass

import numpy as np

from mvhoi.core.types import WINDOW, Array
from mvhoi.scene.hands.gaps import gaps_in
from mvhoi.scene.hands.masks import object_and_hands
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.histogram import ColourHistogram, colour_bins
from mvhoi.vision.image import blur, resize
from mvhoi.vision.masks import closing, components, grow, touching, without_holes, without_specks

SEAM = 9  # Pixels of the window: half the gap that a fitted hand may leave to the real one.
GAP = 0.06  # Of the hands' area. A smaller hole in what the object hid of them is the fit's fault.
LETTERS = 14  # Pixels of the window: half the height of a caption that cuts the mask.
TOUCHING = 20  # Pixels of the window, within which a hand counts as the object's.


@dataclass(frozen=True, eq=False)
class Regions:
    """The masks are (WINDOW, WINDOW) bool."""

    mask: Array
    hand: Array  # the hands at the object
    cover: Array  # something other than a hand that hides part of the object
    handlike: Array  # every hand
    hidden: Array  # the parts of the hands that are behind the object
    full: Array  # the object's amodal silhouette
    clean: Array  # uint8 RGB: the window without the object's tint on the fingers

    @property
    def foreground(self) -> Array:
        """What is neither the object nor the scene behind it."""
        return self.hand | self.cover

    @property
    def printable(self) -> Array:
        """Where a caption would be over the object. A silhouette may take in background, which stays put too."""
        return self.full & closing(self.mask | self.cover, LETTERS)

    def misfit(self, tracked: TrackedFrame, body: Array) -> float:
        """What of the fitted mask sticks out of the silhouette, and what is unexplained inside, as a share of it."""
        wrong = body & ~self.full | self.full & ~(tracked.mask | self.foreground)
        return float(grow(wrong, -2).sum() / max(self.full.sum(), 1)) * tracked.in_full_view


def _covers(tracked: TrackedFrame, unexplained: Array, full: Array, bins: Array) -> Array:
    """The thick unexplained pieces whose colours carry on past the outline, as those of a thing in front do."""
    cover, thick = np.zeros_like(full), grow(unexplained, -7)
    if not thick.any():
        return cover
    labels, areas = components(grow(thick, 7))
    for label in range(1, len(areas)):
        piece = labels == label
        beyond = grow(piece, 14) & ~grow(full, 3)
        colours = ColourHistogram().add(bins[piece])
        like_beyond, like_object = (
            colours.likeness(ColourHistogram().add(bins[region])) for region in (beyond, tracked.mask)
        )
        if like_beyond > max(0.55, like_object + 0.2):
            # A larger product must go behind the rest of that thing too.
            rest = grow(grow(colours.odds(ColourHistogram().add(bins))[bins] > -1.5, 2), -2) & (
                colours.density()[bins] > 1e-3
            )
            thing = (grow(piece, 8) & grow(full, 1) | touching(rest, piece)) & ~tracked.mask
            # What lies all round an object that is nearly whole is the wall behind it.
            if thing[grow(full, 8) & ~grow(full, 3)].mean() < 0.12 + 1.5 * piece.sum() / full.sum():
                cover |= thing
    return cover


def regions_of(
    tracked: TrackedFrame, hand_distance: Array, behind: Array, full: Array, scraps: Array, odds: Array, regular: bool
) -> Regions:
    """`behind` is where the fitted hands are farther off than the object.

    `odds` are the colour model's. `regular` says that the fitted silhouettes follow the object closely."""
    mask, hands = object_and_hands(tracked, hand_distance, full, odds)
    # An arm leads out of the object's outline, so what lies wholly within it is print.
    printed = hands & ~touching(hands, ~grow(full | tracked.mask, 1) | ~grow(tracked.inside, -2))
    mask, hands = mask | printed, hands & ~printed
    hand, within = touching(hands, grow(mask, TOUCHING)), grow(full, -1) & tracked.inside
    mask, cover = without_specks(mask, 0.001), np.zeros_like(mask)
    if regular:  # What else is inside the silhouette is the object too, such as a box's top seen edge on.
        cover = _covers(tracked, within & ~mask & ~hand, full, colour_bins(tracked.picture))
        mask = mask | touching(within & ~grow(hand | cover, 2), grow(mask, 2))
    gaps, clean = gaps_in(tracked.picture, hand & within, mask)
    mask, hand, hands = mask | scraps, hand & ~scraps, hands & ~scraps
    fitted = blur(resize(behind, WINDOW), 1.5) > 0.45
    whole = without_holes(closing(fitted | hand, SEAM) & grow(fitted, 2 * SEAM) | hand, GAP) if fitted.any() else hand
    hidden = touching(whole & grow(mask, 3) | closing(hand, SEAM) & scraps | hand, hand) & ~hand
    return Regions(mask | gaps, hand & ~gaps, cover & ~mask, hands, hidden, full, clean)
