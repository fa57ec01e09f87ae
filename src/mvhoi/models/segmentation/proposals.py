"""Asking SAM for masks in one view, and scoring them against the learnt classes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mvhoi.core.types import WINDOW, Array, Label
from mvhoi.models.perception.view import View
from mvhoi.models.sam import BOTTOM_RIGHT, INSIDE, OUTSIDE, TOP_LEFT, MaskProposal, Sam
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import resize
from mvhoi.vision.masks import bounds, distance_transform, grow, opening, touching, without_specks

NO_POINTS = np.empty((0, 2))
SPECK = 0.02  # Of a mask's largest piece.
REACH = 5  # Pixels of the window: the gap across which two regions touch, and by which a click may miss.
NEIGHBOURS = 0.5  # What an unheld product counts for beside a mask, since it may be another that stands there.
QUALITY = 0.6  # The weight of SAM's own predicted IoU, beside the agreement with the learnt classes.
SURELY_HAND = 0.9  # The learnt share from which a pixel is in no object's mask.
CONTAINS = 0.8  # The share of a selection that its completion keeps.
WIDE = 0.7  # The weight of that agreement in the view of the whole picture.


@dataclass(frozen=True, eq=False)
class Points:
    """Pixels (N, 2) of the picture that are, and are not, on the object."""

    clicks: Array
    excluded: Array


@dataclass(frozen=True, eq=False)
class Selection:
    view: View
    proposal: MaskProposal
    mask: Array  # (WINDOW, WINDOW) bool, not empty

    def share(self, *labels: Label) -> float:
        return float(self.view.percept.share(*labels)[self.mask].mean())

    @cached_property
    def missing(self) -> Array:
        """(WINDOW, WINDOW) in 0..1: what the learnt classes say is the rest of this object."""
        percept, near = self.view.percept, grow(self.mask, REACH)
        held, unheld = (percept.share(label) * self.view.inside for label in (Label.HELD, Label.OBJECT))
        # A held object goes on beyond the fingers that cross it.
        carried = touching((held + percept.share(Label.HAND) > 0.5) | near, near) * held
        beside = touching((held + unheld > 0.5) | near, near) * unheld
        is_held = held[self.mask].sum() / ((held + unheld)[self.mask].sum() + 1e-6)
        return (is_held * carried + (1 - is_held) * NEIGHBOURS * np.maximum(beside, carried * near)) * ~self.mask

    @cached_property
    def agreement(self) -> float:
        """The soft IoU with the product that the learnt classes see there."""
        area = self.mask.sum()
        return float(self.share(Label.HELD, Label.OBJECT) * area / (area + self.missing.sum()))

    @cached_property
    def stability(self) -> float:
        """SAM's stability score: a mask that joins two things is ragged, and shrinks as its threshold rises."""
        return float((self.proposal.logits > 1).sum() / max((self.proposal.logits > -1).sum(), 1))

    @property
    def score(self) -> float:
        return self.agreement + QUALITY * self.proposal.quality * self.stability

    def covers(self, points: Array, reach: float = 0) -> Array:
        """For each of the picture's pixels (N, 2)."""
        x, y = np.rint(self.view.box.to_crop(points)).astype(int).T
        within = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < WINDOW)
        return within & grow(self.mask, reach)[y.clip(0, WINDOW - 1), x.clip(0, WINDOW - 1)]

    def seen_in(self, view: View) -> Array:
        return recrop(self.mask.astype(np.float32), self.view.box, view.box, WINDOW, outside=0) > 0.5


def selections(view: View, proposals: Iterable[MaskProposal]) -> list[Selection]:
    free = view.inside & (view.percept.share(Label.HAND) < SURELY_HAND)
    masks = ((one, without_specks((resize(one.logits, WINDOW) > 0) & free, SPECK)) for one in proposals)
    return [Selection(view, proposal, mask) for proposal, mask in masks if mask.any()]


def corners_of(mask: Array) -> Array:
    centre, size = bounds(mask)
    return np.stack([centre - size / 2, centre + size / 2])


def ask(sam: Sam, view: View, points: Points, corners: Array = NO_POINTS) -> list[Selection]:
    """SAM's masks for the points and, if it is given, a box in the window."""
    places = np.vstack([corners, view.box.to_crop(np.vstack([points.clicks, points.excluded]))])
    labels = [TOP_LEFT, BOTTOM_RIGHT][: len(corners)] + [INSIDE] * len(points.clicks) + [OUTSIDE] * len(points.excluded)
    return selections(view, sam.prompt(view.features, places, labels, several=not len(corners)))


def spread_points(mask: Array, count: int) -> Array:
    """Pixels well inside a mask and far from each other, by farthest-point sampling."""
    depth = distance_transform(mask)
    inner = np.argwhere(depth >= min(0.4 * depth.max(), REACH))[::7]
    chosen = [inner[depth[tuple(inner.T)].argmax()]]
    while len(chosen) < count:
        chosen.append(inner[np.linalg.norm(inner[:, None] - chosen, axis=2).min(1).argmax()])
    return np.array(chosen, float)[:, ::-1]


def completions(sam: Sam, found: Selection, points: Points) -> list[Selection]:
    """Masks that may have what a selection lacks, since SAM prefers a label to its bottle.

    SAM is shown points on the selection, on the missing part and on both, and then the box round both.
    """
    lacking = without_specks(opening(found.missing > NEIGHBOURS / 2, 1), 0.25)
    parts = (found.mask, 3), (lacking, 1), ((found.mask | lacking) * lacking.any(), 6)
    prompts = (spread_points(part, count) for part, count in parts if part.any())
    wider = [
        one
        for clicks in prompts
        for one in ask(sam, found.view, replace(points, clicks=found.view.box.from_crop(clicks)))
    ]
    own = found.mask & (found.view.percept.share(Label.HELD, Label.OBJECT) > 0.5)
    own = without_specks(own, 0.25) if own.any() else found.mask
    wider += ask(sam, found.view, points, corners_of(own | lacking))
    return [one for one in wider if one.mask[own].mean() > CONTAINS]


def best_of(candidates: Sequence[Selection], points: Points, wide: View | None = None) -> Selection | None:
    """The best that the user's points allow. A part can fill a close view, so a `wide` one has a say too."""

    def score(one: Selection) -> float:
        afar = one.seen_in(wide) if wide else one.mask
        return one.score + (WIDE * Selection(wide, one.proposal, afar).agreement if wide and afar.any() else 0)

    allowed = (
        one for one in candidates if one.covers(points.clicks, REACH).all() and not one.covers(points.excluded).any()
    )
    return max(allowed, key=score, default=None)
