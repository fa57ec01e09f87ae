"""Video object segmentation on key frames: SAM's memory proposes; colours and the learnt classes keep identity."""

from collections import deque
from dataclasses import replace

from mvhoi.core.types import WINDOW, Array, Box, Label
from mvhoi.media.frame import Frame
from mvhoi.models.perception.view import Perception, View
from mvhoi.models.sam import Memory
from mvhoi.models.segmentation.proposals import NO_POINTS, Points, Selection, completions, selections
from mvhoi.scene.tracking.frames import TrackedFrame, moves_with
from mvhoi.scene.tracking.identity import Identity
from mvhoi.vision.crops import LEAST_SIDE, MARGIN, window_round
from mvhoi.vision.masks import bounds, grow

LEAST_AREA = 120  # Pixels of the window.
SHRINKING = 0.97  # A key frame, of the object's known size: fingers hide part of it only for a while.
INCOMPLETE = 0.04  # Of a mask's area: when this much is missing, SAM is asked again.
TRUSTED = 0.7  # The agreement of the user's selection with the learnt classes, from which those may correct SAM.
CONTINUOUS = 0.2  # The share of a mask that optical flow must have foreseen, or else it is a re-detection.
PERSON = 0.7  # The share of skin and clothing from which a mask has slipped onto the presenter.


class Segmenter:
    def __init__(self, perception: Perception) -> None:
        self.perception = perception
        self._prompted: list[Memory] = []
        self._recent: deque[Memory] = deque(maxlen=2)
        self.identity, self._trusts_classes = Identity(), True
        self.size = 0.0  # The object's longer side in pixels.

    @property
    def least_side(self) -> float:
        return max(MARGIN * self.size, LEAST_SIDE)

    def forget_recent(self) -> None:
        self._recent.clear()

    def window_for(self, tracked: TrackedFrame, step: Array) -> Box:
        """The window in the next frame, if the object moves by `step` pixels."""
        moved = Box.square(tracked.box.centre + step, tracked.box.width)
        return window_round(tracked.mask, moved, tracked.box, self.least_side)

    def _as_key(self, tracked: TrackedFrame, view: View) -> TrackedFrame:
        size = bounds(tracked.mask)[1].max() * tracked.box.width / WINDOW
        self.size = max(size, self.size * (SHRINKING if tracked.whole else 1))
        return replace(tracked, percept=view.percept)

    def _keep(self, tracked: TrackedFrame, found: Selection) -> tuple[TrackedFrame, Memory]:
        tracked = self._as_key(tracked.with_mask(found.mask), found.view)
        self.identity.learn(found, tracked.index, tracked.whole)
        return tracked, self.perception.sam.remember(found.view.features, found.mask, found.proposal)

    def prompted(self, frame: Frame, found: Selection) -> TrackedFrame:
        self.size, self._trusts_classes = 0, found.agreement > TRUSTED
        tracked, memory = self._keep(TrackedFrame.of(frame, found.view.box), found)
        self._prompted = [*self._prompted[:1], memory]
        self.forget_recent()
        return tracked

    def encode(self, tracked: TrackedFrame) -> TrackedFrame:
        """Make a key frame of one whose mask is known."""
        return self._as_key(tracked, self.perception.see(tracked.box, tracked.picture, tracked.inside))

    def _recalled(self, view: View, tracked: TrackedFrame) -> Selection | None:
        """SAM's mask from its memory, with a side that has turned into view or a part that it has let go of."""
        sam, predicted = self.perception.sam, tracked.distance > 0
        proposals = sam.follow(view.features, self._prompted, self._recent, predicted | ~predicted.any())
        candidates = [one for one in selections(view, proposals) if one.mask.sum() >= LEAST_AREA]
        if proposals[0].presence < 0 or not candidates:
            return None
        if not self._trusts_classes:
            return max(candidates, key=lambda one: one.proposal.quality)
        found = max(candidates, key=lambda one: one.score)
        if found.missing.sum() > INCOMPLETE * found.mask.sum():
            wholes = completions(sam, found, Points(NO_POINTS, NO_POINTS))
            rigid = [one for one in wholes if moves_with(tracked, one.mask & ~found.mask, found.mask)]
            found = max([found, *rigid], key=lambda one: one.score)
        return found

    def segment(self, tracked: TrackedFrame, near: Array | None = None) -> TrackedFrame | None:
        """Make a key frame, if the object is in it. `near` is where it is expected, by default the propagated mask."""
        view = self.perception.see(tracked.box, tracked.picture, tracked.inside)
        if (found := self._recalled(view, tracked)) is None:
            return None
        if self._trusts_classes and found.share(Label.HAND, Label.SKIN, Label.CLOTHING) > PERSON:
            return None
        near = tracked.mask if near is None else near
        if (grow(near, 8) & found.mask).sum() > CONTINUOUS * min(found.mask.sum(), near.sum()):
            if not self.identity.is_still(found):
                return None
        elif self.identity.is_again(found):
            self.size = 0  # It may have come back at any size.
        else:
            return None
        tracked, memory = self._keep(tracked, found)
        self._recent.appendleft(memory)
        return tracked

    def likely_windows(self, frame: Frame) -> list[Box]:
        return self.identity.likely_windows(frame, self.perception.view(frame), self.size)
