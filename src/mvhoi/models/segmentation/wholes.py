"""Telling the rest of an object from what merely touches it."""

import numpy as np

from mvhoi.core.types import Array
from mvhoi.models.sam import INSIDE, MaskProposal, Sam
from mvhoi.models.segmentation.candidates import Selection, View, spread_points
from mvhoi.models.segmentation.symmetry import lopsided
from mvhoi.vision.image import blur
from mvhoi.vision.masks import bounds, grow, outline, solidity, touching, without_specks

NEARLY = 0.45  # How much less thingness the whole may have than its best part.
SURELY = 4.3  # The thingness that products reach.
PERSON = 0.03  # The least share of a frame that a presenter takes.


def same_colours(view: View, added: Array, inner: Array) -> bool:
    return bool((view.palette(inner).density()[view.bins[added]] > 5e-4).mean() > 0.5)


def _carries_on(view: View, added: Array, whole: Array) -> bool:
    """Whether a piece is part of something larger outside the mask, as a patch of a sleeve is."""
    own = view.palette(added)
    alike = blur(own.density()[view.bins] > 0.1 * np.median(own.density()[view.bins[added]]), 2) > 0.7
    return bool((touching(alike & (added | ~whole), added) & ~grow(whole, 3)).sum() > 1.5 * added.sum())


def _takes_in(view: View, guess: MaskProposal, sought: Array, whole: Array) -> bool:
    """Whether a guess takes in a part of the whole, and little else."""
    mask = view.mask(guess)
    return bool(mask[sought].mean() > 0.4 and whole[mask].mean() > 0.8)


def _added(whole: Selection, inner: Array, held: float = 0.93) -> Array | None:
    """What a mask has beyond another in the same view, if it holds that one and adds enough to matter."""
    added = grow(grow(whole.mask & ~grow(inner, 2), -2), 2)
    return added if (whole.mask & inner).sum() >= held * inner.sum() and added.sum() >= 0.03 * inner.sum() else None


def cuts_through(part: Selection, whole: Selection) -> bool:
    """Whether a mask ends where nothing shows, within another of its colours, as on black before black."""
    view, inner = whole.view, part.seen_in(whole.view)
    if (added := _added(whole, inner)) is None or added.sum() < 0.15 * inner.sum():
        return False
    across = grow(added, 3) & grow(inner, 2)
    unbroken = across.any() and (view.edges[across] < 0.3).mean() > 0.5
    return bool(unbroken and same_colours(view, added, inner) and whole.flesh[added].mean() < 0.3)


def adds_hand(whole: Selection, part: Selection) -> bool:
    """Whether a mask is another with its hand. Unlike the card round a label, that carries on outside."""
    view, inner = whole.view, part.seen_in(whole.view)
    if (added := _added(whole, inner)) is None or added.sum() > 2 * inner.sum() or view.skin[added].mean() < 0.6:
        return False
    colours, beyond = view.palette(added), grow(added, 25) & ~grow(whole.mask, 2) & (view.skin > 0.5)
    return colours.likeness(view.palette(beyond)) > max(colours.likeness(view.palette(inner)) + 0.2, 0.7)


def is_on_card(found: Selection) -> bool:
    """Whether the skin's colour round a mask is too even for a hand, and so is the card that it is printed on."""
    colours = found.view.picture[found.ring & (found.view.skin > 0.5)]
    if len(colours) <= 0.7 * found.ring.sum():
        return False
    return bool((np.abs(colours - np.median(colours, 0)).max(1) < 14).mean() > 0.88)


def is_holder(whole: Selection, part: Selection, frame_size: tuple[int, int]) -> bool:
    """Whether a mask is the person who holds another. A package with skin in its print is more solid."""
    share = whole.area / np.prod(frame_size)
    if whole.area < 6 * part.area or share < PERSON or skin_round(part) < 0.15 or solidity(whole.mask) > 0.92:
        return False
    hands, bare = part.ring & (part.view.skin > 0.5), whole.view.skin[whole.mask].mean()
    # Beige clothes pass for skin, but so does a package of that colour round one of its letters.
    dressed = bare < 0.55 or (share > 3 * PERSON and whole.area < 30 * part.area and not is_on_card(part))
    return bool(whole.seen_in(part.view)[hands].sum() > 0.7 * hands.sum() and bare > 0.05 and dressed)


def skin_round(found: Selection) -> float:
    """The share of what borders a mask that is skin."""
    return float(found.view.skin[found.ring].sum() / max(found.ring.sum(), 1))


def reaches_hand(whole: Selection, part: Selection) -> bool:
    """Whether a mask joins one that no hand touches, such as a toy's head, to the hand."""
    added = _added(whole, part.seen_in(whole.view), held=0.85)
    if added is None or not 1.5 < whole.area / part.area < 6 or skin_round(part) > 0.05:
        return False
    return skin_round(whole) > 0.15 and bool(whole.view.skin[added].mean() < 0.15)


def _juts_out(whole: Selection, added: Array, inner: Array) -> bool:
    """Whether what is added sticks out on one side only, as a collar behind does, and is no handle."""
    # Where fingers cut deep into a body or right across it, which is mostly low down, its axis is unknown.
    most = 0.25 if bounds(added)[0][1] > bounds(inner)[0][1] else 0.45
    if solidity(inner) < max(0.86, solidity(whole.mask) + 0.05) or added.sum() > most * inner.sum():
        return False
    alone = lopsided(added, inner, whole.view.skin > 0.5)
    if alone.sum() < 0.35 * added.sum():
        return False
    return solidity(without_specks(alone, 1)) > 0.75 or not same_colours(whole.view, alone, inner)


def completes(sam: Sam, whole: Selection, part: Selection) -> bool:
    """Whether a mask adds a cap, a handle or a head to another, and not the hand or a bite of the background."""
    view, inner = whole.view, part.seen_in(whole.view)
    if (added := _added(whole, inner)) is None:
        return False
    joined = touching(whole.mask, inner)[added].mean() > 0.3
    if not joined and solidity(whole.mask) < solidity(inner) - 0.1:
        return False  # A loose piece that fingers do not account for, such as hair beside a black box.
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
    if _carries_on(view, added, whole.mask) or _juts_out(whole, added, inner):
        return False
    if added.sum() > 0.5 * inner.sum() or same_colours(view, added, inner):
        return True
    # A tie behind the object passes all that, but SAM does not think of it when shown the object, nor the reverse.
    for shown, sought in ((inner, added), (added, inner)):
        for points in (spread_points(shown, 1), spread_points(shown)):
            guesses = sam.prompt(view.features, points, [INSIDE] * len(points))
            if any(_takes_in(view, guess, sought, whole.mask) for guess in guesses):
                return True
    return False
