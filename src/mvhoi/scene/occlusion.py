"""Sharing out the pixels round the object, and saying which of them are in front of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array
from mvhoi.scene.hands.finder import Colours
from mvhoi.scene.hands.fingers import FINGER, hidden_fingers, tips_from_behind, top_band, with_stray_fingers
from mvhoi.scene.hands.gaps import gaps_in
from mvhoi.scene.tracking.frames import HALF, TrackedFrame, smoothed_along_flow
from mvhoi.vision.edges import snap
from mvhoi.vision.histogram import ColourHistogram, colour_bins
from mvhoi.vision.image import blur, ramp, resize
from mvhoi.vision.masks import (
    components,
    distance_transform,
    grow,
    signed_distance,
    soft_edged,
    touching,
    without_specks,
)

DOUBT = 2.5  # How far SAM's outline is usually off, in pixels of the window.
LID = 13  # Room for a top of skin's colour that is seen nearly edge on, which SAM often misses.
CARRY = 36  # How far along a hand its order is carried, in steps of four pixels.


@dataclass(frozen=True, eq=False)
class Regions:
    """One window's pixels. The masks are (WINDOW, WINDOW) bool."""

    mask: Array
    hand: Array
    cover: Array  # something other than a hand that hides part of the object
    skin: Array  # the hand, and whatever beside the object has its colours
    handlike: Array  # whatever has the hand's colours, anywhere
    objectlike: Array  # likewise the object's
    hidden: Array  # fingers that go round behind the object, made up but for their tips
    full: Array  # the object's outline, hidden parts included
    clean: Array  # uint8 RGB: the window without the object's tint on the fingers

    @property
    def foreground(self) -> Array:
        """What is neither the object nor the scene behind it."""
        return self.skin | self.cover

    def misfit(self, tracked: TrackedFrame, body: Array) -> float:
        """What of SAM's mask sticks out of the outline, and what nothing accounts for inside, as a share of it."""
        # SAM is slow to take in a face that turns into view, which is no fault of the fit.
        explained = tracked.mask | self.foreground | self.mask & self.objectlike
        wrong = body & ~self.full | self.full & ~explained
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


def share_out(
    tracked: TrackedFrame, hand_distance: Array, head: Array, full: Array, up: Array, colours: Colours, regular: bool
) -> Regions:
    """Settle the object's and the hand's edges. `regular` says that the loft fits the object closely."""
    picture, bins = tracked.picture, colour_bins(tracked.picture)
    odds, unlike_scenery, own = (blur(each.take(bins).clip(-4, 4), 1) for each in vars(colours).values())
    from_object, from_hand = resize(tracked.distance, WINDOW), resize(hand_distance, WINDOW)
    mask, hand = (snap(picture, distance, DOUBT) & tracked.inside for distance in (from_object, from_hand))
    within = grow(full, -1) & tracked.inside
    # SAM's masks are coarse: they miss slivers of the object between fingers, and swallow fingertips.
    for_hand = odds + np.clip(from_hand - from_object, -12, 12) / 4 + 1.5 * (hand.astype(np.float32) - mask)
    for_hand += 3 * (ramp(odds, 2.5, 3.8) - ramp(odds, -2.5, -3.8))
    contested = (within | mask) & (from_hand > -20)
    hand = touching(
        np.where(contested, (for_hand > 1.5 * (odds < -1)) & (hand | (odds > -1)), hand & ~mask), hand & ~mask
    )
    # Print of skin's colour hangs on to the fingers by threads.
    hand &= ~within | grow(touching(grow(hand, -2), hand & ~grow(mask, -4) & (from_hand > 0)), 3)
    handlike = (odds > 2) & (unlike_scenery > 0.5)
    hand = with_stray_fingers(hand, handlike, mask, full, up)
    hand = touching(hand, hand & (resize(head, WINDOW) < 0.3))
    mask = without_specks((mask | contested & within & (odds < -1) & grow(hand, 6)) & ~hand, 0.001)
    cover = _covers(tracked, within & ~mask & ~hand, full, bins) if regular else np.zeros_like(mask)
    if regular:  # What else is inside the outline is the object too, such as a box's top seen edge on.
        mask = mask | touching(within & ~grow(hand | cover, 2) & (odds < 1.5), grow(mask, 2))
    # So is what has its colours and nothing else's, such as a handle's far end. Nails and walls are pale.
    vivid = cv2.extractChannel(cv2.cvtColor(picture, cv2.COLOR_RGB2HSV), 1) > 90
    stray = touching(grow((own > 1.5) & vivid, -1), (own > 3) & (from_object > -23)) & tracked.inside & ~mask
    if stray.sum() < 0.1 * mask.sum():
        mask = mask | grow(stray, 1)
        hand = hand & ~mask
    gaps, clean = gaps_in(picture, hand & within, mask)
    skin = hand | grow(grow((odds > 1.5) & ~mask, -2), 3) & grow(mask, 12) & ~mask & ~top_band(mask | full, up, LID)
    hidden = hidden_fingers(tips_from_behind(hand, mask, full), hand, mask, full)
    return Regions(mask | gaps, hand & ~gaps, cover & ~mask, skin & ~gaps, handlike, own > 0, hidden, full, clean)


def _steps_from(seeds: Array, region: Array) -> Array:
    """How many steps within a region each pixel is from a seed, up to CARRY."""
    reached, allowed = seeds.astype(np.uint8), (region | seeds).astype(np.uint8)
    steps = np.full(seeds.shape, CARRY, np.uint8)
    for step in range(CARRY):
        steps -= reached
        reached = cv2.dilate(reached, cv2.getStructuringElement(step % 2, (3, 3))) & allowed
    return steps.astype(np.float32)


def _occlusion_score(regions: Regions) -> Array:
    """(HALF, HALF), positive where a hand is nearer a place where it covers the object than one where it is covered."""
    depth = signed_distance(regions.full)
    over = regions.hand & (depth > 3)
    # A whole finger that lies along the edge holds the object; a palm, or a sliver of finger, goes on behind it.
    thickness = cv2.dilate(distance_transform(regions.hand), np.ones((25, 25)))
    fingerlike = (thickness > FINGER[0]) & (thickness < FINGER[1]) & ~regions.hidden
    beside = regions.hand & grow(regions.mask, 3) & (depth < 0.5) & ~grow(over, 7)
    over, under = over | beside & fingerlike, beside & ~fingerlike

    def coarse(mask: Array, share: float) -> Array:
        return resize(mask.astype(np.float32), WINDOW // 4) > share

    hand = coarse(regions.hand, 0.3)
    from_over, from_under = (_steps_from(coarse(seeds, 0.15), hand) for seeds in (over, under))
    # A finger that is wrongly hidden looks worse than one that wrongly shows, so the front reaches further.
    lead = np.clip((1.5 * from_under + 2 - from_over) / 4, -1, 1)
    hand &= touching(hand, coarse(over, 0.15))  # Skin that holds nothing is as likely a neck.
    return resize(cv2.dilate(np.where(hand, lead, -1).astype(np.float32), None), HALF)


def in_front(run: Sequence[TrackedFrame], regions: Sequence[Regions]) -> list[Array]:
    """For each sighting, uint8 (WINDOW, WINDOW): how much of each pixel lies in front of the object."""

    def front(one: Regions, lead: Array) -> Array:
        share = np.maximum(ramp(resize(lead, WINDOW), -0.25, -0.05), blur(grow(one.full, -3), 1))
        return cv2.convertScaleAbs(np.maximum(soft_edged(one.hand) * share, soft_edged(one.cover)), alpha=255)

    return list(mapped(front, regions, smoothed_along_flow(run, list(mapped(_occlusion_score, regions)), 0.6)))
