"""From a click to the whole object.

SAM rates a logo or a cap above the thing that bears it, and its masks from one point are ragged. So it is asked many
times, with boxes of several sizes round the click, and the answer most like one whole thing in a hand wins.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Protocol

import cv2
import numpy as np

from mvhoi.crops import LEAST_SIDE, MARGIN, inside_picture, recrop, window_round
from mvhoi.imaging import (
    Palette,
    blur,
    bounds,
    colour_bins,
    depth_inside,
    grow,
    outline,
    ramp,
    resize,
    skin_likeness,
    solidity,
    without_specks,
)
from mvhoi.sam import BOTTOM_RIGHT, INSIDE, TOP_LEFT, Features, Guess, Sam
from mvhoi.types import WINDOW, Array, Box

ZOOMS = (0.33, 0.8)  # Sides of the first windows, over the picture's longer side.
LEAST_THINGNESS = 3.95  # Walls and table tops score below it, and products above 4.3.
LEAST_IN_BOX = 3.0
NEARLY = 0.45  # How much less thingness the whole may have than its best part.


class Picture(Protocol):
    """A video's frame, or a photo."""

    @property
    def size(self) -> tuple[int, int]: ...

    def window(self, box: Box) -> Array: ...


@dataclass(frozen=True, eq=False)
class View:
    """One window of a frame, encoded."""

    box: Box
    picture: Array
    features: Features
    inside: Array  # the part that lies in the frame

    @classmethod
    def of(cls, sam: Sam, frame: Picture, box: Box) -> "View":
        picture = frame.window(box)
        return cls(box, picture, sam.encode(picture), inside_picture(box, frame.size))

    @cached_property
    def skin(self) -> Array:
        return skin_likeness(self.picture)

    @cached_property
    def edges(self) -> Array:
        """From 0 to 1: whether the colour changes within two pixels."""
        soft = blur(self.picture, 1.2)
        slope = np.sqrt((cv2.Sobel(soft, -1, 1, 0) ** 2 + cv2.Sobel(soft, -1, 0, 1) ** 2).sum(-1)) / 8
        return ramp(cv2.dilate(slope, np.ones((5, 5))), 4, 14)

    def mask(self, guess: Guess) -> Array:
        return without_specks((resize(guess.logits, WINDOW) > 0) & self.inside, 0.03)


@dataclass(frozen=True, eq=False)
class Selection:
    view: View
    guess: Guess
    mask: Array

    @cached_property
    def area(self) -> float:
        return float(self.mask.sum() * (self.view.box.width / WINDOW) ** 2)

    def holds(self, clicks: Array) -> bool:
        x, y = np.rint(self.view.box.to_crop(clicks)).astype(int).clip(0, WINDOW - 1).T
        return bool(grow(self.mask, 5)[y, x].all())

    def seen_in(self, view: View) -> Array:
        return recrop(self.mask.astype(np.float32), self.view.box, view.box, WINDOW, outside=0) > 0.5


def _shrunk(mask: Array) -> Array:
    return grow(np.pad(mask, 1), -3)[1:-1, 1:-1]


def _corners(mask: Array) -> Array:
    centre, size = bounds(mask)
    return np.stack([centre - size / 2, centre + size / 2])


def _by_box(sam: Sam, view: View, corners: Array, clicks: Array) -> Selection:
    """The mask in a box of the window."""
    points = np.vstack([corners, view.box.to_crop(clicks)])
    guess = sam.prompt(view.features, points, [TOP_LEFT, BOTTOM_RIGHT] + [INSIDE] * len(clicks), several=False)[0]
    return Selection(view, guess, view.mask(guess))


def _proposals(sam: Sam, view: View, clicks: Array, boxes: list[Array]) -> list[Selection]:
    """The masks that the clicks and some rough boxes suggest, each asked for again by its own box."""
    points = view.box.to_crop(clicks)
    rough = [view.mask(guess) for guess in sam.prompt(view.features, points, [INSIDE] * len(points))]
    rough += [_by_box(sam, view, box.clip(0, WINDOW), clicks).mask for box in boxes]
    tight: list[Array] = []
    for corners in (_corners(mask) for mask in rough if mask.sum() > 30):
        if all(np.abs(corners - other).max() > 4 for other in tight):
            tight.append(corners)
    return [_by_box(sam, view, corners, clicks) for corners in tight]


def _boxes_round(point: Array, side: float) -> list[Array]:
    """Upright boxes that hold a point in their middle, or towards one side or corner."""
    half = side / 2 * np.array([0.75, 1])
    return [point + half * shift + np.outer((-1, 1), half) for shift in product((-0.6, 0, 0.6), repeat=2)]


def _stretched(corners: Array) -> list[Array]:
    """A box with each side in turn pushed out, then its top and bottom, then all four."""
    pushes = np.vstack([np.diag([-1, -1, 1, 1]), (0, -0.8, 0, 0.8), (-0.4, -0.8, 0.4, 0.8)]).reshape(-1, 2, 2)
    return [corners + reach * np.ptp(corners, axis=0).max() * push for push in pushes for reach in (0.35, 0.8)]


def _spread_points(mask: Array, count: int = 4) -> Array:
    """Points well inside a mask and far from each other."""
    depth = depth_inside(mask[::2, ::2])
    inner = np.argwhere(depth >= 0.4 * depth.max())
    chosen = [inner[depth[tuple(inner.T)].argmax()]]
    while len(chosen) < count:
        chosen.append(inner[np.linalg.norm(inner[:, None] - chosen, axis=2).min(1).argmax()])
    return 2.0 * np.array(chosen)[:, ::-1]


def _thingness(sam: Sam, found: Selection) -> float:
    """Up to 5: how surely a mask is one whole thing, and not a cut through several."""
    view, mask, logits = found.view, found.mask, found.guess.logits
    # A box makes SAM sure of any cut; only a real thing comes back from points alone.
    points = _spread_points(mask)
    echoes = [(view.mask(guess), guess.quality) for guess in sam.prompt(view.features, points, [INSIDE] * len(points))]
    overlap, quality = max(((mask & echo).sum() / (mask | echo).sum(), quality) for echo, quality in echoes)
    crispness = (logits > 1).sum() / (logits > -1).sum()
    x, y = outline(mask).T
    rim = mask & ~_shrunk(mask)
    cut_off = (rim & ~_shrunk(view.inside)).sum() / rim.sum()
    return float((found.guess.quality + quality) / 2 + crispness + 2 * overlap + view.edges[y, x].mean() - 2 * cut_off)


def _heldness(found: Selection, click: Array) -> float:
    """Higher for a mask that is large, has a hand round it and has none in it."""
    skin, ring = found.view.skin, grow(found.mask, 6) & ~grow(found.mask, 2)
    flesh = skin[found.mask].mean()
    y, x = np.nonzero(found.mask & (skin > 0.5))
    offsets = np.c_[x, y] - found.view.box.to_crop(click)
    sectors = np.histogram(np.arctan2(*offsets.T), 12, (-np.pi, np.pi))[0]
    # A hand comes from one side. Skin colour on every side of the click is the package's own, such as brown card.
    if (sectors > 0.15 * sectors.mean()).all():
        flesh = min(flesh, 0.25)
    return float(0.25 * np.log(found.area) + 1.2 * min(skin[ring].mean(), 0.4) - 1.5 * flesh)


def _completes(sam: Sam, whole: Selection, part: Selection) -> bool:
    """Whether a mask adds a cap, a handle or a head to another, and not the hand or a bite of the background."""
    view, inner = whole.view, part.seen_in(whole.view)
    added = grow(grow(whole.mask & ~grow(inner, 2), -2), 2)
    if (whole.mask & inner).sum() < 0.93 * inner.sum() or added.sum() < 0.03 * inner.sum():
        return False
    x, y = outline(whole.mask).T
    its_edge = grow(added, 2)[y, x]
    picture, around = colour_bins(view.picture), grow(added, 12) & ~grow(whole.mask, 3)
    stands_out = Palette().add(picture[added]).likeness(Palette().add(picture[around])) < 0.45
    if not (
        stands_out and its_edge.any() and view.edges[y, x][its_edge].mean() > 0.6 and view.skin[added].mean() < 0.65
    ):
        return False
    if view.skin[added].mean() > 0.3 and view.skin[around].mean() > 0.15 and added.sum() > 0.15 * inner.sum():
        return False  # Fingers, with the rest of the hand beside them.
    if added.sum() > 0.5 * inner.sum() or (Palette().add(picture[inner]).density()[picture[added]] > 5e-4).mean() > 0.5:
        return True
    # A tie behind the object passes all that, but SAM does not think of it when shown the object, nor the reverse.
    for shown, sought in ((inner, added), (added, inner)):
        for points in (_spread_points(shown, 1), _spread_points(shown)):
            guesses = sam.prompt(view.features, points, [INSIDE] * len(points))
            if any(_takes_in(view, guess, sought, whole.mask) for guess in guesses):
                return True
    return False


def _takes_in(view: View, guess: Guess, sought: Array, whole: Array) -> bool:
    """Whether a guess takes in a part of the whole, and little else."""
    mask = view.mask(guess)
    return bool(mask[sought].mean() > 0.4 and whole[mask].mean() > 0.8)


def _best(sam: Sam, candidates: list[Selection], clicks: Array) -> tuple[Selection, float] | None:
    """The candidate most like a whole held object, and its thingness."""
    rated = [(one, _thingness(sam, one)) for one in candidates if one.mask.sum() > 60 and one.holds(clicks)]
    best = max(rated, key=lambda pair: pair[1] + _heldness(pair[0], clicks[0]), default=None)
    if best is None:
        return None
    rated = [pair for pair in rated if pair[1] > best[1] - NEARLY]
    while wholes := [pair for pair in rated if pair[0].area > best[0].area and _completes(sam, pair[0], best[0])]:
        best = max(wholes, key=lambda pair: pair[1] + np.log(pair[0].area))
    return best


def with_new_sides(sam: Sam, found: Selection) -> Selection:
    """Take in a face that has turned into view. Shown only a box's front, SAM would follow that alone."""
    view, points = found.view, _spread_points(found.mask)
    corners = _corners(found.mask)
    wider = corners + np.ptp(corners, axis=0).max() * np.array([[-0.3, -0.1], [0.3, 0.1]])
    guesses = sam.prompt(view.features, points, [INSIDE] * len(points))
    wholes = [Selection(view, guess, view.mask(guess)) for guess in guesses]
    wholes.append(_by_box(sam, view, wider.clip(0, WINDOW), view.box.from_crop(points)))
    for whole in sorted(wholes, key=lambda one: one.area):
        if (
            1.08 < whole.area / found.area < 3
            and solidity(whole.mask) > solidity(found.mask) - 0.08
            and _completes(sam, whole, found)
        ):
            whole = _by_box(sam, view, _corners(whole.mask), view.box.from_crop(points))
            if _completes(sam, whole, found) and _thingness(sam, whole) > max(_thingness(sam, found) - 0.2, 4.3):
                return whole
    return found


def _refitted(sam: Sam, frame: Picture, found: Selection, clicks: Array) -> Selection:
    """The same object in its own window, with sharper edges if it was found from afar."""
    view = View.of(sam, frame, window_round(found.mask, found.view.box))
    mask = found.seen_in(view)
    again = _by_box(sam, view, _corners(mask), clicks)
    same = not grow(again.mask ^ mask, -max(2, 1.5 * found.view.box.width / view.box.width)).any()
    return again if same else Selection(view, again.guess, mask)


def select_by_clicks(sam: Sam, frame: Picture, clicks: Array, zooms: tuple[float, ...] = ZOOMS) -> Selection | None:
    """The object at these pixels, in a window that fits it, if there is one."""
    candidates = []
    for zoom in zooms:
        side = max(zoom * max(frame.size), MARGIN * np.ptp(clicks, axis=0).max())
        view = View.of(sam, frame, Box.square(clicks.mean(0), side))
        candidates += _proposals(sam, view, clicks, _boxes_round(np.full(2, WINDOW / 2), 0.42 * WINDOW))
    best = _best(sam, candidates, clicks)
    for _ in range(3):
        if best is None:
            break
        # Look again from the right distance, where the edges are sharp and a missed cap or side shows.
        found = best[0]
        fitting = window_round(found.mask, found.view.box)
        view = View.of(sam, frame, Box.square(fitting.centre, 1.3 * fitting.width))
        corners = _corners(found.seen_in(view))
        best = _best(sam, [found, *_proposals(sam, view, clicks, [corners, *_stretched(corners)])], clicks)
        if best and best[0].area < 1.15 * found.area:
            break
    return _refitted(sam, frame, best[0], clicks) if best and best[1] > LEAST_THINGNESS else None


def select_by_box(sam: Sam, frame: Picture, corners: Array) -> Selection | None:
    view, no_clicks = (
        View.of(sam, frame, Box.square(corners.mean(0), max(MARGIN * np.ptp(corners, axis=0).max(), LEAST_SIDE))),
        np.empty((0, 2)),
    )
    found = _by_box(sam, view, view.box.to_crop(corners), no_clicks)
    if found.mask.sum() < 200 or _thingness(sam, found) < LEAST_IN_BOX:
        return None
    fits = 0.8 < window_round(found.mask, view.box).width / view.box.width < 1.1
    return found if fits else _refitted(sam, frame, found, no_clicks)


def select_by_mask(sam: Sam, frame: Picture, mask: Array) -> Selection | None:
    """`mask` spans the whole picture, at any size."""
    whole = Box(0, 0, *frame.size)
    view = View.of(sam, frame, window_round(mask, whole))
    mask = recrop(mask.astype(np.float32), whole, view.box, WINDOW, outside=0) > 0.5
    return (
        Selection(view, _by_box(sam, view, _corners(mask), np.empty((0, 2))).guess, mask) if mask.sum() > 30 else None
    )
