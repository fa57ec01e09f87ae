"""Video object segmentation on key frames: SAM's memory proposes; colours and the learnt classes keep identity."""

from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Box, Label
from mvhoi.media.frame import Frame
from mvhoi.models.perception.view import Perception, View
from mvhoi.models.sam import Memory
from mvhoi.models.segmentation.proposals import NO_POINTS, Points, Selection, completions, selections
from mvhoi.models.segmentation.selection import held_objects
from mvhoi.scene.tracking.frames import TrackedFrame, agree, moves_with
from mvhoi.vision.crops import LEAST_SIDE, MARGIN, window_round
from mvhoi.vision.histogram import ColourHistogram, colour_bins
from mvhoi.vision.image import to_bytes
from mvhoi.vision.masks import bounds, grow

LEAST_AREA = 120  # Pixels of the window.
SHRINKING = 0.97  # A key frame, of the object's known size: fingers hide part of it only for a while.
INCOMPLETE = 0.04  # Of a mask's area: when this much is missing, SAM is asked again.
TRUSTED = 0.7  # The agreement of the user's selection with the learnt classes, from which those may correct SAM.
# Bhattacharyya coefficients of colour histograms: to stay the object, to be worth a look, and to be it again.
LIKE_TRACKED, LIKE_CANDIDATE, LIKE_REDETECTED = 0.25, 0.35, 0.6
# After a cut to other people or another room, it takes more: many products are white boxes.
LIKE_SETTING, LIKE_ELSEWHERE = (0.5, 0.8), 0.85
SURE = 0.55  # SAM's predicted IoU, for a re-detection.
CONTINUOUS = 0.2  # The share of a mask that optical flow must have foreseen, or else it is a re-detection.
PERSON = 0.7  # The share of skin and clothing from which a mask has slipped onto the presenter.
SEARCH_SIDE = 192  # At which a frame is searched for the object's colours.


def _is_held(found: Selection) -> bool:
    return found.share(Label.HELD) > found.share(Label.OBJECT)


def _setting_of(found: Selection) -> ColourHistogram:
    return ColourHistogram().add(colour_bins(found.view.picture)[found.view.inside & ~found.mask])


class Segmenter:
    def __init__(self, perception: Perception) -> None:
        self.perception = perception
        self._prompted: list[Memory] = []
        self._recent: deque[Memory] = deque(maxlen=2)
        self._colours, self._latest_colours = ColourHistogram(), ColourHistogram()
        self._setting, self._after_cut = ColourHistogram(), False  # The colours round the object.
        self._latest: Selection | None = None
        self._latest_index = -1
        self._trusts_classes = True
        self._stays_put = False  # It was last seen whole and at rest, in this shot.
        self._carried = False  # It has not come to rest since it was seen in a hand, which may be out of view.
        self.size = 0.0  # The object's longer side in pixels.

    @property
    def least_side(self) -> float:
        return max(MARGIN * self.size, LEAST_SIDE)

    def forget_recent(self) -> None:
        self._recent.clear()

    def cut(self) -> None:
        """A new shot begins, in which the object may be anywhere."""
        self._stays_put, self._after_cut = False, True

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
        self._latest_colours = ColourHistogram().add(colour_bins(tracked.picture)[found.mask])
        self._colours.counts += self._latest_colours.counts
        self._setting.counts += _setting_of(found).counts
        self._after_cut = False
        before = found.mask if self._latest is None else self._latest.seen_in(found.view)
        unmoved = agree(before, found.mask)
        at_rest = unmoved and not _is_held(found) and (not self._carried or tracked.index != self._latest_index)
        self._latest_index = tracked.index
        self._carried = _is_held(found) or (self._carried and not at_rest)
        self._latest, self._stays_put = found, tracked.whole and at_rest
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

    def _likeness(self, picture: Array, mask: Array) -> float:
        colours = ColourHistogram().add(colour_bins(picture)[mask])
        return max(colours.likeness(self._colours), colours.likeness(self._latest_colours))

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

    def _is_same_again(self, found: Selection) -> bool:
        """Re-identification. A twin looks the same, but what was carried off comes back in a hand."""
        assert self._latest is not None
        setting = _setting_of(found).likeness(self._setting) if self._after_cut else 1
        needed = np.interp(setting, LIKE_SETTING, (LIKE_ELSEWHERE, LIKE_REDETECTED))
        if found.proposal.quality < SURE or self._likeness(found.view.picture, found.mask) < needed:
            return False
        in_place = self._latest.seen_in(found.view)[found.mask].mean() > 0.5
        return bool(_is_held(found) or in_place or not (self._carried or self._stays_put))

    def segment(self, tracked: TrackedFrame, near: Array | None = None) -> TrackedFrame | None:
        """Make a key frame, if the object is in it. `near` is where it is expected, by default the propagated mask."""
        view = self.perception.see(tracked.box, tracked.picture, tracked.inside)
        if (found := self._recalled(view, tracked)) is None:
            return None
        if self._trusts_classes and found.share(Label.HAND, Label.SKIN, Label.CLOTHING) > PERSON:
            return None
        near = tracked.mask if near is None else near
        if (grow(near, 8) & found.mask).sum() > CONTINUOUS * min(found.mask.sum(), near.sum()):
            if self._likeness(view.picture, found.mask) < LIKE_TRACKED:
                return None
        elif self._is_same_again(found):
            self.size = 0  # It may have come back at any size.
        else:
            return None
        tracked, memory = self._keep(tracked, found)
        self._recent.appendleft(memory)
        return tracked

    def _by_colour(self, frame: Frame) -> list[Box]:
        """The window in which the object's colours gather most, by histogram back-projection."""
        step = max(frame.size) / SEARCH_SIDE
        size = max(1, round(frame.size[0] / step)), max(1, round(frame.size[1] / step))
        bins = colour_bins(to_bytes(frame.read(frame.whole, size)))
        belongs, found = (self._colours.odds(ColourHistogram().add(bins))[bins] > 0).astype(np.float32), []
        for zoom in (1, 0.55, 1.8):
            reach = max(2, round(0.6 * zoom * self.size / step))
            inner, outer = (
                cv2.blur(belongs, (side, side), borderType=cv2.BORDER_CONSTANT) for side in (reach, 3 * reach)
            )
            _, peak, _, at = cv2.minMaxLoc(inner - outer)
            found.append(
                (peak + 0.15 * (zoom == 1), peak, Box.square((np.array(at) + 0.5) * step, MARGIN * zoom * self.size))
            )
        _, peak, box = max(found, key=lambda one: one[0])
        return [box] if peak > 0.2 else []

    def likely_windows(self, frame: Frame) -> list[Box]:
        """Where to look for the lost object: at held things of its colours, at any size, and where it was."""
        assert self._latest is not None
        view = self.perception.view(frame)
        held = [mask for mask in held_objects(view)[:2] if self._likeness(view.picture, mask) > LIKE_CANDIDATE]
        windows = [window_round(mask, view.box) for mask in held]
        return [*windows, self._latest.view.box] if self._stays_put else windows or self._by_colour(frame)
