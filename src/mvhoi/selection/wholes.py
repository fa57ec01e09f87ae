"""Telling the rest of an object from what merely touches it."""

from dataclasses import replace

import numpy as np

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


def completes(sam: Sam, whole: Selection, part: Selection) -> bool:
    """Whether a mask adds a cap, a handle or a head to another, and not the hand or a bite of the background."""
    view, inner = whole.view, part.seen_in(whole.view)
    added = grow(grow(whole.mask & ~grow(inner, 2), -2), 2)
    if (whole.mask & inner).sum() < 0.93 * inner.sum() or added.sum() < 0.03 * inner.sum():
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


def completed(sam: Sam, found: Selection) -> Selection:
    """Take in a handle, or a face that has turned into view. Shown only a box's front, SAM follows that alone."""
    view, points = found.view, spread_points(found.mask)
    corners = corners_of(found.mask)
    wider = corners + np.ptp(corners, axis=0).max() * np.array([[-0.3, -0.1], [0.3, 0.1]])
    echoes = [view.mask(guess) for guess in sam.prompt(view.features, points, [INSIDE] * len(points))]
    boxes = [wider.clip(0, WINDOW), *(corners_of(echo) for echo in echoes if 1.05 < echo.sum() / found.mask.sum() < 3)]
    wholes = [by_box(sam, view, box, view.box.from_crop(points)) for box in boxes]
    own = view.palette(found.mask).odds(view.palette(~found.mask))[view.bins] > 1.5
    attached = touching(grow(grow(own & ~grow(found.mask, 1), -2), 2), grow(found.mask, 4))
    if 0.04 < attached.sum() / found.mask.sum() < 0.5:
        both = np.vstack([points, spread_points(attached, 2)])
        wholes.append(by_box(sam, view, corners_of(found.mask | attached), view.box.from_crop(both)))
    for whole in sorted(wholes, key=lambda one: one.area):
        if not 1.05 < whole.area / found.area < 3:
            continue
        # A new face keeps the outline solid. A handle does not, but it has the object's colours.
        belongs = solidity(whole.mask) > solidity(found.mask) - 0.08 or _same_colours(
            view, whole.mask & ~found.mask, found.mask
        )
        if (
            belongs
            and completes(sam, whole, found)
            and thingness(sam, whole) > max(thingness(sam, found) - NEARLY, SURELY)
        ):
            return _without_fingers(whole)
    return _without_fingers(found)
