"""Giving a mask the parts of its object that it lacks, and taking fingers out of it."""

from dataclasses import replace
from functools import partial

import numpy as np

from mvhoi.core.parallel import together
from mvhoi.core.types import WINDOW, Array
from mvhoi.models.sam import INSIDE, Sam
from mvhoi.models.segmentation.candidates import Selection, by_box, corners_of, spread_points, thingness
from mvhoi.models.segmentation.wholes import NEARLY, SURELY, completes, same_colours
from mvhoi.vision.masks import components, grow, solidity, touching


def _without_fingers(found: Selection) -> Selection:
    """SAM takes fingers that lie flat on a face for print. Unlike print, their colour carries on outside the object."""
    mask, view = found.mask, found.view
    skin = grow(grow(found.flesh > 0.5, -3), 3)
    labels, areas = components(skin & grow(mask, -2))
    for label in np.flatnonzero((areas > 0.025 * mask.sum()) & (areas < 0.5 * mask.sum())):
        piece = labels == label
        beyond = touching(skin, piece) & grow(piece, 25) & ~grow(found.mask, 2)
        unbroken = (view.edges[grow(piece, 4) & grow(beyond, 4)] < 0.3).sum() > 12  # Print beside a finger is not.
        if beyond.sum() > 100 and unbroken and view.palette(piece).likeness(view.palette(beyond)) > 0.75:
            mask = mask & ~(grow(piece, 4) & (found.flesh > 0.3))
    return replace(found, mask=mask)


def _own_odds(found: Selection) -> Array:
    """For each pixel, the log odds that its colour is the mask's and not the rest's."""
    view = found.view
    return view.palette(found.mask).odds(view.palette(~found.mask))[view.bins]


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
    own = _own_odds(found) > 1.5
    attached = touching(grow(grow(own & ~grow(found.mask, 1), -2), 2), grow(found.mask, 4))
    if not 0.04 < attached.sum() / found.mask.sum() < 0.5:
        return []
    both = np.vstack([points, spread_points(attached, 2)])
    return [by_box(sam, view, corners_of(found.mask | attached), view.box.from_crop(both))]


def _without_added_hand(whole: Selection, part: Selection) -> list[Selection]:
    """SAM may give a handle only with the fingers that go through it. This leaves what has the part's colours."""
    added = whole.mask & ~part.mask
    if part.flesh[added].mean() < 0.5:
        return []
    own = _own_odds(part) > 1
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
            belongs = solid or same_colours(view, whole.mask & ~found.mask, found.mask)
            if belongs and completes(sam, whole, found):
                if thingness(sam, asked) > max(thingness(sam, found) - NEARLY, SURELY):
                    return _without_fingers(whole)
                break
    return as_it_is
