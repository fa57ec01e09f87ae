"""Masks that SAM proposes, and how much each looks like one whole thing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.models.sam import BOTTOM_RIGHT, INSIDE, TOP_LEFT, Features, MaskProposal, Sam
from mvhoi.vision.crops import inside_picture, recrop
from mvhoi.vision.histogram import ColourHistogram, colour_bins, skin_likeness
from mvhoi.vision.image import blur, ramp, resize
from mvhoi.vision.masks import bounds, distance_transform, grow, outline, without_specks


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
    def bins(self) -> Array:
        return colour_bins(self.picture)

    def palette(self, region: Array) -> ColourHistogram:
        return ColourHistogram().add(self.bins[region])

    @cached_property
    def skin(self) -> Array:
        return skin_likeness(self.picture)

    @cached_property
    def edges(self) -> Array:
        """From 0 to 1: whether the colour changes within two pixels."""
        soft = blur(self.picture, 1.2)
        slope = np.sqrt((cv2.Sobel(soft, -1, 1, 0) ** 2 + cv2.Sobel(soft, -1, 0, 1) ** 2).sum(-1)) / 8
        return ramp(cv2.dilate(slope, np.ones((5, 5))), 4, 14)

    def mask(self, guess: MaskProposal) -> Array:
        return without_specks((resize(guess.logits, WINDOW) > 0) & self.inside, 0.03)


@dataclass(frozen=True, eq=False)
class Selection:
    view: View
    guess: MaskProposal
    mask: Array

    @cached_property
    def area(self) -> float:
        return float(self.mask.sum() * (self.view.box.width / WINDOW) ** 2)

    @cached_property
    def ring(self) -> Array:
        """What borders the mask."""
        return grow(self.mask, 6) & ~grow(self.mask, 2)

    @cached_property
    def flesh(self) -> Array:
        """From 0 to 1: whether a pixel has the colour of the skin beside the mask.

        Card, salmon and orange all pass for somebody's skin, but seldom for that of the hand that holds them.
        """
        view, apart = self.view, distance_transform(~self.mask)
        skin = grow(view.skin > 0.5, -2) & view.inside
        beside = skin & (apart > 4) & (apart < 60)
        if (beside & (apart < 20)).sum() < 0.03 * skin[self.mask].sum():
            return view.skin  # The hand is not beside the mask, so it may well be in it.
        share = view.palette(beside).density()
        return view.skin * blur(ramp(np.log10(share + 1e-9), -4.3, -3.3)[view.bins], 1)

    def holds(self, clicks: Array) -> bool:
        x, y = np.rint(self.view.box.to_crop(clicks)).astype(int).clip(0, WINDOW - 1).T
        return bool(grow(self.mask, 5)[y, x].all())

    def seen_in(self, view: View) -> Array:
        return recrop(self.mask.astype(np.float32), self.view.box, view.box, WINDOW, outside=0) > 0.5


def _shrunk(mask: Array) -> Array:
    return grow(np.pad(mask, 1), -3)[1:-1, 1:-1]


def corners_of(mask: Array) -> Array:
    centre, size = bounds(mask)
    return np.stack([centre - size / 2, centre + size / 2])


def by_box(sam: Sam, view: View, corners: Array, clicks: Array) -> Selection:
    """The mask in a box of the window."""
    points = np.vstack([corners, view.box.to_crop(clicks)])
    guess = sam.prompt(view.features, points, [TOP_LEFT, BOTTOM_RIGHT] + [INSIDE] * len(clicks), several=False)[0]
    return Selection(view, guess, view.mask(guess))


def spread_points(mask: Array, count: int = 4, step: int = 2) -> Array:
    """Points well inside a mask and far from each other."""
    depth = distance_transform(mask[::step, ::step])
    inner = np.argwhere(depth >= 0.4 * depth.max())
    chosen = [inner[depth[tuple(inner.T)].argmax()]]
    while len(chosen) < count:
        chosen.append(inner[np.linalg.norm(inner[:, None] - chosen, axis=2).min(1).argmax()])
    return float(step) * np.array(chosen)[:, ::-1]


def thingness(sam: Sam, found: Selection) -> float:
    """Up to 5: how surely a mask is one whole thing, and not a cut through several."""
    view, mask, logits = found.view, found.mask, found.guess.logits
    # A box makes SAM sure of any cut; only a real thing comes back from points alone.
    points = spread_points(mask)
    echoes = [(view.mask(guess), guess.quality) for guess in sam.prompt(view.features, points, [INSIDE] * len(points))]
    overlap, quality = max(((mask & echo).sum() / (mask | echo).sum(), quality) for echo, quality in echoes)
    crispness = (logits > 1).sum() / (logits > -1).sum()
    x, y = outline(mask).T
    rim = mask & ~_shrunk(mask)
    cut_off = (rim & ~_shrunk(view.inside)).sum() / rim.sum()
    return float((found.guess.quality + quality) / 2 + crispness + 2 * overlap + view.edges[y, x].mean() - 2 * cut_off)
