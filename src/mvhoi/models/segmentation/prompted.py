"""From a click to the whole object.

SAM rates a logo or a cap above the thing that bears it, and its masks from one point are ragged. So it is asked many
times, with boxes of several sizes round the click, and the answer most like one whole thing in a hand wins.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.models.sam import INSIDE, Sam
from mvhoi.models.segmentation.candidates import Picture, Selection, View, by_box, corners_of, thingness
from mvhoi.models.segmentation.completion import completed
from mvhoi.models.segmentation.wholes import (
    NEARLY,
    SURELY,
    adds_hand,
    completes,
    cuts_through,
    is_holder,
    is_on_card,
    reaches_hand,
    skin_round,
)
from mvhoi.vision.crops import LEAST_SIDE, MARGIN, recrop, window_round
from mvhoi.vision.masks import grow, solidity

ZOOMS = (0.33, 0.8)  # Sides of the first windows, over the picture's longer side.
LEAST_THINGNESS = 3.95  # Walls score below it.
LEAST_IN_BOX = 3.0
LETTER = 0.04  # Of the picture's longer side.

Rated = list[tuple[Selection, float]]  # each with its thingness


def _proposals(sam: Sam, view: View, clicks: Array, boxes: list[Array]) -> Rated:
    """The masks that the clicks and some rough boxes suggest, each asked for again by its own box."""
    points = view.box.to_crop(clicks)
    rough = [view.mask(guess) for guess in sam.prompt(view.features, points, [INSIDE] * len(points))]
    rough += mapped(lambda box: by_box(sam, view, box.clip(0, WINDOW), clicks).mask, boxes)
    tight: list[Array] = []
    for corners in (corners_of(mask) for mask in rough if mask.sum() > 30):
        if all(np.abs(corners - other).max() > 4 for other in tight):
            tight.append(corners)

    def rated(corners: Array) -> Rated:
        one = by_box(sam, view, corners, clicks)
        return [(one, thingness(sam, one))] if one.mask.sum() > 60 and one.holds(clicks) else []

    return [pair for pairs in mapped(rated, tight) for pair in pairs]


def _boxes_round(point: Array, side: float) -> list[Array]:
    """Upright boxes that hold a point in their middle, or towards one side or corner."""
    half = side / 2 * np.array([0.75, 1])
    return [point + half * shift + np.outer((-1, 1), half) for shift in product((-0.6, 0, 0.6), repeat=2)]


def _stretched(corners: Array) -> list[Array]:
    """A box with each side in turn pushed out, then its top and bottom, then all four."""
    pushes = np.vstack([np.diag([-1, -1, 1, 1]), (0, -0.8, 0, 0.8), (-0.4, -0.8, 0.4, 0.8)]).reshape(-1, 2, 2)
    return [corners + reach * np.ptp(corners, axis=0).max() * push for push in pushes for reach in (0.35, 0.8)]


def _heldness(found: Selection, click: Array) -> float:
    """Higher for a mask that is large and compact, has a hand round it and has none in it."""
    held, flesh = -0.4 if is_on_card(found) else min(skin_round(found), 0.4), found.flesh[found.mask].mean()
    y, x = np.nonzero(found.mask & (found.flesh > 0.5))
    sectors = np.histogram(np.arctan2(*(np.c_[x, y] - found.view.box.to_crop(click)).T), 12, (-np.pi, np.pi))[0]
    if (sectors > 0.15 * sectors.mean()).all():
        flesh = min(flesh, 0.25)  # A hand comes from one side. Its colour on every side of the click is the package's.
    # Fingers only notch a product, but a person has a neck and a wrist.
    compact = min(solidity(found.mask | grow(grow(found.mask, 12), -12)), 0.9)
    return float(0.25 * np.log(found.area) + 1.2 * held - 1.5 * flesh + 3.5 * compact)


def _may_replace(other: Selection, found: Selection, its_thingness: float) -> bool:
    """On a closer look, a thing may shed only skin. If it is a sure one, it may gain anything but skin."""
    before = found.seen_in(other.view)
    if its_thingness < (LEAST_THINGNESS if other.area < found.area else SURELY):
        return True
    if other.area < found.area:
        shed = before & ~other.mask
        is_label = shed[other.ring].sum() > 0.85 * other.ring.sum()  # What lies all round it is a pink cup, not a hand.
        return bool(not is_label and other.flesh[shed].sum() > 0.5 * shed.sum())
    gained = other.mask & ~grow(before, 3)
    fills_out = solidity(other.mask) > max(solidity(found.mask) + 0.05, 0.93)  # Such skin is fingers that lie on it.
    return bool(fills_out or other.view.skin[gained].sum() < max(0.35 * gained.sum(), 0.1 * before.sum()))


def _is_whole_of(sam: Sam, whole: Selection, its_thingness: float, part: Selection) -> bool:
    return completes(sam, whole, part) or (its_thingness > SURELY and cuts_through(part, whole))


def _has_hand(found: Selection, parts: list[Selection], frame_size: tuple[int, int]) -> bool:
    return any(adds_hand(found, part) or is_holder(found, part, frame_size) for part in parts)


def _best(sam: Sam, rated: Rated, clicks: Array, frame_size: tuple[int, int]) -> tuple[Selection, float] | None:
    """The candidate most like a whole held object, and its thingness."""
    ranked = sorted(rated, key=lambda pair: -pair[1] - _heldness(pair[0], clicks[0]))
    sure = [one for one, its in rated if its > SURELY]
    best = next((pair for pair in ranked if not _has_hand(pair[0], sure, frame_size)), None)
    if best is None:
        return None
    held = [pair for pair in ranked if pair[1] > LEAST_THINGNESS and reaches_hand(pair[0], best[0])]
    best = held[0] if held else best
    rated = [pair for pair in rated if pair[1] > min(best[1] - NEARLY, SURELY)]
    while wholes := [pair for pair in rated if pair[0].area > best[0].area and _is_whole_of(sam, *pair, best[0])]:
        best = max(wholes, key=lambda pair: pair[1] + np.log(pair[0].area))
    return best


def _refitted(sam: Sam, frame: Picture, found: Selection, clicks: Array) -> Selection:
    """The same object in its own window, with sharper edges if it was found from afar."""
    view = View.of(sam, frame, window_round(found.mask, found.view.box))
    mask = found.seen_in(view)
    again = by_box(sam, view, corners_of(mask), clicks)
    same = not grow(again.mask ^ mask, -max(2, 1.5 * found.view.box.width / view.box.width)).any()
    return again if same else Selection(view, again.guess, mask)


def search_by_clicks(
    sam: Sam, frame: Picture, clicks: Array, zooms: tuple[float, ...] = ZOOMS
) -> Iterator[Selection | None]:
    """Better and better guesses at the object at these pixels. The last is in a window that fits it, or is None."""
    rated, best = Rated(), None
    for number, zoom in enumerate([*zooms, np.sqrt(zooms[0] * zooms[-1]), 1.3 * zooms[-1]]):
        # The last two are for hard cases, where nothing convinces or only a letter does.
        if number >= len(zooms) and best and best[1] > SURELY and best[0].area > (LETTER * max(frame.size)) ** 2:
            break
        side = max(zoom * max(frame.size), MARGIN * np.ptp(clicks, axis=0).max())
        view = View.of(sam, frame, Box.square(clicks.mean(0), side))
        rated += _proposals(sam, view, clicks, _boxes_round(np.full(2, WINDOW / 2), 0.42 * WINDOW))
        if best := _best(sam, rated, clicks, frame.size):
            yield best[0]
    for _ in range(3):
        if best is None:
            break
        # Look again from the right distance, where the edges are sharp and a missed cap or side shows.
        found = best[0]
        fitting = window_round(found.mask, found.view.box)
        view = View.of(sam, frame, Box.square(fitting.centre, 1.3 * fitting.width))
        corners = corners_of(found.seen_in(view))
        again = _proposals(sam, view, clicks, [corners, *_stretched(corners)])
        again = [pair for pair in again if _may_replace(pair[0], *best)]
        best = _best(sam, [best, *again], clicks, frame.size)
        if best and best[0].area < 1.15 * found.area:
            break
    yield completed(sam, _refitted(sam, frame, best[0], clicks)) if best and best[1] >= LEAST_THINGNESS else None


def select_by_clicks(sam: Sam, frame: Picture, clicks: Array, zooms: tuple[float, ...] = ZOOMS) -> Selection | None:
    return [*search_by_clicks(sam, frame, clicks, zooms)][-1]


def select_by_box(sam: Sam, frame: Picture, corners: Array) -> Selection | None:
    view, no_clicks = (
        View.of(sam, frame, Box.square(corners.mean(0), max(MARGIN * np.ptp(corners, axis=0).max(), LEAST_SIDE))),
        np.empty((0, 2)),
    )
    found = by_box(sam, view, view.box.to_crop(corners), no_clicks)
    if found.mask.sum() < 200 or thingness(sam, found) < LEAST_IN_BOX:
        return None
    fits = 0.8 < window_round(found.mask, view.box).width / view.box.width < 1.1
    return found if fits else _refitted(sam, frame, found, no_clicks)


def select_by_mask(sam: Sam, frame: Picture, mask: Array) -> Selection | None:
    """`mask` spans the whole picture, at any size."""
    whole = Box(0, 0, *frame.size)
    view = View.of(sam, frame, window_round(mask, whole))
    mask = recrop(mask.astype(np.float32), whole, view.box, WINDOW, outside=0) > 0.5
    return (
        Selection(view, by_box(sam, view, corners_of(mask), np.empty((0, 2))).guess, mask) if mask.sum() > 30 else None
    )
