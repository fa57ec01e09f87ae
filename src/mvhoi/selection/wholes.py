"""Telling the rest of an object from what merely touches it."""

from dataclasses import replace
from functools import partial

import numpy as np

from mvhoi.devices import together
from mvhoi.imaging import blur, grow, outline, pieces, solidity, touching
from mvhoi.sam import INSIDE, Guess, Sam
from mvhoi.selection.candidates import Selection, View, by_box, corners_of, spread_points, thingness
from mvhoi.types import WINDOW, Array

NEARLY = 0.45  # How much less thingness the whole may have than its best part.
SURELY = 4.3  # The thingness that products reach.


def _same_colours(view: View, added: Array, inner: Array) -> bool:
    return bool((view.palette(inner).density()[view.bins[added]] > 5e-4).mean() > 0.5)


def _carries_on(view: View, added: Array, whole: Array) -> bool:
    """Whether a piece is part of something larger outside the mask, as a patch of a sleeve is."""
    own = view.palette(added)
    alike = blur(own.density()[view.bins] > 0.1 * np.median(own.density()[view.bins[added]]), 2) > 0.7
    return bool((touching(alike & (added | ~whole), added) & ~grow(whole, 3)).sum() > 1.5 * added.sum())


def _takes_in(view: View, guess: Guess, sought: Array, whole: Array) -> bool:
    """Whether a guess takes in a part of the whole, and little else."""
    mask = view.mask(guess)
    return bool(mask[sought].mean() > 0.4 and whole[mask].mean() > 0.8)


def _added(whole: Selection, inner: Array) -> Array | None:
    """What a mask has beyond another in the same view, if it holds that one and adds enough to matter."""
    added = grow(grow(whole.mask & ~grow(inner, 2), -2), 2)
    return added if (whole.mask & inner).sum() >= 0.93 * inner.sum() and added.sum() >= 0.03 * inner.sum() else None


def cuts_through(part: Selection, whole: Selection) -> bool:
    """Whether a mask ends where nothing shows, within another of its colours, as on black before black."""
    view, inner = whole.view, part.seen_in(whole.view)
    if (added := _added(whole, inner)) is None or added.sum() < 0.15 * inner.sum():
        return False
    across = grow(added, 3) & grow(inner, 2)
    unbroken = across.any() and (view.edges[across] < 0.3).mean() > 0.5
    return bool(unbroken and _same_colours(view, added, inner) and whole.flesh[added].mean() < 0.3)


def adds_hand(whole: Selection, part: Selection) -> bool:
    """Whether a mask is another with its hand. Unlike the card round a label, that carries on outside."""
    view, inner = whole.view, part.seen_in(whole.view)
    if (added := _added(whole, inner)) is None or added.sum() > 2 * inner.sum() or view.skin[added].mean() < 0.6:
        return False
    colours, beyond = view.palette(added), grow(added, 25) & ~grow(whole.mask, 2) & (view.skin > 0.5)
    return colours.likeness(view.palette(beyond)) > max(colours.likeness(view.palette(inner)) + 0.2, 0.7)


def completes(sam: Sam, whole: Selection, part: Selection) -> bool:
    """Whether a mask adds a cap, a handle or a head to another, and not the hand or a bite of the background."""
    view, inner = whole.view, part.seen_in(whole.view)
    if (added := _added(whole, inner)) is None:
        return False
    x, y = outline(whole.mask).T
    its_edge = grow(added, 2)[y, x]
    around = grow(added, 12) & ~grow(whole.mask, 3)
    stands_out = view.palette(added).likeness(view.palette(around)) < 0.45
    # An orange mug's handle is no hand. A large piece may be all the skin there is, with none beside it to compare.
    flesh = (view.skin if added.sum() > 0.15 * inner.sum() else whole.flesh)[added].mean()
    if not (stands_out and its_edge.any() and view.edges[y, x][its_edge].mean() > 0.6 and flesh < 0.65):
        return False
    if whole.flesh[added].mean() > 0.3 and view.skin[around].mean() > 0.15 and added.sum() > 0.15 * inner.sum():
        return False  # Fingers, with the rest of the hand beside them.
    if _carries_on(view, added, whole.mask):
        return False
    if added.sum() > 0.5 * inner.sum() or _same_colours(view, added, inner):
        return True
    # A tie behind the object passes all that, but SAM does not think of it when shown the object, nor the reverse.
    for shown, sought in ((inner, added), (added, inner)):
        for points in (spread_points(shown, 1), spread_points(shown)):
            guesses = sam.prompt(view.features, points, [INSIDE] * len(points))
            if any(_takes_in(view, guess, sought, whole.mask) for guess in guesses):
                return True
    return False


def _without_fingers(found: Selection) -> Selection:
    """SAM takes fingers that lie flat on a face for print. Unlike print, their colour carries on outside the object."""
    mask, view = found.mask, found.view
    skin = grow(grow(found.flesh > 0.5, -3), 3)
    labels, areas = pieces(skin & grow(mask, -2))
    for label in np.flatnonzero((areas > 0.025 * mask.sum()) & (areas < 0.5 * mask.sum())):
        piece = labels == label
        beyond = touching(skin, piece) & grow(piece, 25) & ~grow(found.mask, 2)
        unbroken = (view.edges[grow(piece, 4) & grow(beyond, 4)] < 0.3).sum() > 12  # Print beside a finger is not.
        if beyond.sum() > 100 and unbroken and view.palette(piece).likeness(view.palette(beyond)) > 0.75:
            mask = mask & ~(grow(piece, 4) & (found.flesh > 0.3))
    return replace(found, mask=mask)


def _by_echoes(sam: Sam, found: Selection, points: Array) -> list[Selection]:
    view = found.view
    echoes = [view.mask(guess) for guess in sam.prompt(view.features, points, [INSIDE] * len(points))]
    larger = [echo for echo in echoes if 1.05 < echo.sum() / found.mask.sum() < 3]
    return [by_box(sam, view, corners_of(echo), view.box.from_crop(points)) for echo in larger]


def _by_wider_box(sam: Sam, found: Selection, points: Array) -> list[Selection]:
    corners = corners_of(found.mask)
    wider = corners + np.ptp(corners, axis=0).max() * np.array([[-0.3, -0.1], [0.3, 0.1]])
    return [by_box(sam, found.view, wider.clip(0, WINDOW), found.view.box.from_crop(points))]


def _by_colour(sam: Sam, found: Selection, points: Array) -> list[Selection]:
    view = found.view
    own = view.palette(found.mask).odds(view.palette(~found.mask))[view.bins] > 1.5
    attached = touching(grow(grow(own & ~grow(found.mask, 1), -2), 2), grow(found.mask, 4))
    if not 0.04 < attached.sum() / found.mask.sum() < 0.5:
        return []
    both = np.vstack([points, spread_points(attached, 2)])
    return [by_box(sam, view, corners_of(found.mask | attached), view.box.from_crop(both))]


def _without_added_hand(whole: Selection, part: Selection) -> list[Selection]:
    """SAM may give a handle only with the fingers that go through it. This leaves what has the part's colours."""
    view, added = whole.view, whole.mask & ~part.mask
    if part.flesh[added].mean() < 0.5:
        return []
    own = view.palette(part.mask).odds(view.palette(~part.mask))[view.bins] > 1
    rest = grow(grow(added & own & ~grow(part.mask, 2), -2), 4) & added
    return [replace(whole, mask=part.mask | rest)] if rest.any() else []


def completed(sam: Sam, found: Selection) -> Selection:
    """Take in a handle, or a face that has turned into view. Shown only a box's front, SAM follows that alone."""
    view, points = found.view, spread_points(found.mask)
    ways = (partial(way, sam, found, points) for way in (_by_wider_box, _by_echoes, _by_colour))
    *proposed, as_it_is = together(*ways, partial(_without_fingers, found))
    wholes = [whole for some in proposed for whole in some]
    for asked in sorted(wholes, key=lambda one: one.area):
        if not 1.05 < asked.area / found.area < 3:
            continue
        for whole in (asked, *_without_added_hand(asked, found)):
            # A new face keeps the outline solid. A handle does not, but it has the object's colours.
            solid = solidity(whole.mask) > solidity(found.mask) - 0.08
            belongs = solid or _same_colours(view, whole.mask & ~found.mask, found.mask)
            if belongs and completes(sam, whole, found):
                if thingness(sam, asked) > max(thingness(sam, found) - NEARLY, SURELY):
                    return _without_fingers(whole)
                break
    return as_it_is
