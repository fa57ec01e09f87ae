"""From a click, a box or a mask to the whole object, in a window that fits it."""

from collections.abc import Iterator

import numpy as np

from mvhoi.core.types import WINDOW, Array, Box, Label
from mvhoi.models.perception.view import Perception, Picture, View
from mvhoi.models.segmentation.proposals import (
    NO_POINTS,
    REACH,
    Points,
    Selection,
    ask,
    best_of,
    completions,
    corners_of,
)
from mvhoi.vision.crops import LEAST_SIDE, MARGIN, recrop, window_round
from mvhoi.vision.masks import components, grow

SMALL = 0.01  # Of the whole picture's view. A smaller mask is too coarse there to fit a window to.
CLOSE_UP = 0.35  # Of the picture's longer side: the view in which such an object is sought next.
LOOKS = 3  # The most times that the window is fitted again.
FITS = 0.2  # In log side: a window this near the wanted one serves.
LEAST_HELD = 20  # Pixels of a whole picture's view.
PRODUCT, PERSON = 0.3, 0.5  # The share of a mask's learnt classes from which it is one.
DISTINCT = 0.8  # SAM's predicted IoU for a thing with an outline of its own, which a patch of wall lacks.


def refusal(found: Selection | None) -> str | None:
    """Why a selection is no object to swap."""
    if found is None:
        return "there is no object to track"
    if found.share(Label.HELD, Label.OBJECT) > max(PRODUCT, found.share(Label.BACKGROUND)):
        return None
    if found.share(Label.HAND, Label.SKIN, Label.CLOTHING) > PERSON:
        return "there is a person, and no object to track,"
    enclosed = grow(np.pad(found.view.inside, 1), -3)[1:-1, 1:-1][found.mask].all()
    return None if enclosed and found.proposal.quality > DISTINCT else "there is no object to track"


def _best_in(
    perception: Perception, view: View, points: Points, earlier: Array | None = None, wide: View | None = None
) -> Selection | None:
    """`earlier` is the object's mask as another view gave it, and `wide` the view of the whole picture."""
    sam = perception.sam
    candidates = ask(sam, view, points) if len(points.clicks) else []
    candidates += ask(sam, view, points, corners_of(earlier)) if earlier is not None and earlier.any() else []
    if (best := best_of(candidates, points, wide)) is None:
        return None
    return best_of([best, *completions(sam, best, points)], points, wide)


def _closer(
    perception: Perception, picture: Picture, found: Selection, points: Points, wide: View
) -> Iterator[Selection]:
    """Look again from the distance at which edges are sharp and a missed cap or side shows."""
    for _ in range(LOOKS):
        wanted, box = window_round(found.mask, found.view.box), found.view.box
        if max(abs(np.log(wanted.width / box.width)), 2 * np.abs(wanted.centre - box.centre).max() / box.width) < FITS:
            return
        view = perception.view(picture, wanted)
        if (again := _best_in(perception, view, points, found.seen_in(view), wide)) is None:
            return
        yield (found := again)


def search_by_points(perception: Perception, picture: Picture, points: Points) -> Iterator[Selection]:
    """Better and better masks of the object at some clicks."""
    wide = perception.view(picture)
    x, y = np.rint(wide.box.to_crop(points.clicks)).astype(int).clip(0, WINDOW - 1).T
    held = next((mask for mask in held_objects(wide) if grow(mask, REACH)[y, x].all()), None)
    if found := _best_in(perception, wide, points, held):
        yield found
    if found is None or found.mask.mean() < SMALL:
        side = max(CLOSE_UP * max(picture.size), MARGIN * np.ptp(points.clicks, axis=0).max())
        view = perception.view(picture, Box.square(points.clicks.mean(0), side))
        if found := _best_in(perception, view, points, found.seen_in(view) if found else None, wide) or found:
            yield found
    if found:
        yield from _closer(perception, picture, found, points, wide)


def select_by_points(perception: Perception, picture: Picture, points: Points) -> Selection | None:
    return [None, *search_by_points(perception, picture, points)][-1]


def held_objects(view: View) -> list[Array]:
    """The mask of each thing that hands hold, by the learnt classes alone and the surest first."""
    held = view.percept.share(Label.HELD) * view.inside
    labels, areas = components(grow(held > 0.5, 2))
    masks = [(labels == label) & (held > 0.5) for label in np.flatnonzero(areas > LEAST_HELD)]
    return sorted(masks, key=lambda mask: -np.square(held[mask]).mean() * mask.sum() ** 0.25)


def select_held(
    perception: Perception, picture: Picture, view: View, mask: Array, excluded: Array = NO_POINTS
) -> Selection | None:
    """The object that one of a view's `held_objects` marks."""
    points = Points(NO_POINTS, excluded)
    found = _best_in(perception, view, points, mask)
    return found and [found, *_closer(perception, picture, found, points, view)][-1]


def select_by_box(perception: Perception, picture: Picture, corners: Array, excluded: Array) -> Selection | None:
    view = perception.view(
        picture, Box.square(corners.mean(0), max(MARGIN * np.ptp(corners, axis=0).max(), LEAST_SIDE))
    )
    return next(iter(ask(perception.sam, view, Points(NO_POINTS, excluded), view.box.to_crop(corners))), None)


def select_by_mask(perception: Perception, picture: Picture, mask: Array) -> Selection | None:
    """`mask` spans the whole picture, at any size."""
    whole = Box(0, 0, *picture.size)
    view = perception.view(picture, window_round(mask, whole))
    mask = recrop(mask.astype(np.float32), whole, view.box, WINDOW, outside=0) > 0.5
    asked = ask(perception.sam, view, Points(NO_POINTS, NO_POINTS), corners_of(mask)) if mask.any() else []
    return Selection(view, asked[0].proposal, mask) if asked else None
