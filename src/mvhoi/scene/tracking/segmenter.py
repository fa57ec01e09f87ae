"""What is remembered of the object, and how it is recognised in another frame."""

from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.media.frame import Frame
from mvhoi.models.sam import Memory, Sam
from mvhoi.models.segmentation.candidates import Selection, View
from mvhoi.models.segmentation.completion import completed
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.scene.tracking.prompts import Prompt
from mvhoi.vision.crops import LEAST_SIDE, MARGIN, window_round
from mvhoi.vision.histogram import ColourHistogram, colour_bins
from mvhoi.vision.image import to_bytes
from mvhoi.vision.masks import bounds, grow, without_specks

LEAST_AREA = 120  # Pixels of the window.
SEARCH_SIDE = 192


class Segmenter:
    def __init__(self, sam: Sam) -> None:
        self._sam = sam
        self._prompted: list[Memory] = []
        self._recent: deque[Memory] = deque(maxlen=2)
        self._palette, self._latest_palette = ColourHistogram(), ColourHistogram()
        self._latest: tuple[Array, Array] | None = None  # the last key frame's colours, and where its object is not
        self.size = 0.0  # The object's longer side in pixels. It falls slowly, as fingers hide only for a while.

    @property
    def least_side(self) -> float:
        return max(MARGIN * self.size, LEAST_SIDE)

    def forget_recent(self) -> None:
        self._recent.clear()

    def window_for(self, tracked: TrackedFrame, step: Array) -> Box:
        """The window in the next frame, if the object moves by `step` pixels."""
        moved = Box.square(tracked.box.centre + step, tracked.box.width)
        return window_round(tracked.mask, moved, tracked.box, self.least_side)

    def _measure(self, tracked: TrackedFrame) -> None:
        size = bounds(tracked.mask)[1].max() * tracked.box.width / WINDOW
        self.size = max(size, self.size * (0.97 if tracked.whole else 1))

    def _keep(self, tracked: TrackedFrame, found: Selection) -> tuple[TrackedFrame, Memory]:
        features, mask = found.view.features, found.mask
        tracked = replace(tracked.with_mask(mask), features=features)
        bins = colour_bins(tracked.picture)
        self._latest_palette, self._latest = ColourHistogram().add(bins[mask]), (bins, ~grow(mask, 6))
        self._palette.counts += self._latest_palette.counts
        self._measure(tracked)
        return tracked, self._sam.remember(features, mask, found.guess)

    def prompted(self, frame: Frame, prompt: Prompt) -> TrackedFrame:
        found = prompt.select(self._sam, frame)
        tracked, memory = self._keep(TrackedFrame.of(frame, found.view.box), found)
        self._prompted = [*self._prompted[:1], memory]
        self.forget_recent()
        return tracked

    def encode(self, tracked: TrackedFrame) -> TrackedFrame:
        """Make a key frame of a sighting whose mask is known."""
        self._measure(tracked)
        return replace(tracked, features=self._sam.encode(tracked.picture))

    def segment(self, tracked: TrackedFrame, strict: bool = False) -> TrackedFrame | None:
        """Make a key frame of a sighting, if the object is in it. Be strict where it did not get there by moving."""
        features = self._sam.encode(tracked.picture)
        carried = tracked.distance > 0
        guess = self._sam.follow(features, self._prompted, self._recent, carried | ~carried.any())
        mask = (cv2.resize(guess.logits, (WINDOW, WINDOW), interpolation=cv2.INTER_CUBIC) > 0) & tracked.inside
        if guess.presence < 0 or mask.sum() < LEAST_AREA:
            return None
        mask = without_specks(mask, 0.02)
        colours = ColourHistogram().add(colour_bins(tracked.picture)[mask])
        likeness = max(colours.likeness(self._palette), colours.likeness(self._latest_palette))
        if likeness < (0.6 if strict else 0.25) or (strict and guess.quality < 0.55):
            return None
        view = View(tracked.box, tracked.picture, features, tracked.inside)
        followed = Selection(view, guess, mask)
        found = completed(self._sam, followed)
        found = followed if self._was_scenery(view, found.mask & ~grow(mask, 2)) else found
        tracked, memory = self._keep(tracked, found)
        self._recent.appendleft(memory)
        return tracked

    def _was_scenery(self, view: View, added: Array) -> bool:
        """A face that turns into view is new. A tie that the object has come to touch was there before."""
        if self._latest is None or not self._recent or added.sum() < LEAST_AREA:
            return False
        bins, apart = self._latest
        before, now = ColourHistogram().add(bins[apart & grow(added, 20)]), view.palette(added)
        seen = np.minimum(before.density() * before.counts.sum(), now.density() * added.sum())
        return bool(seen[now.odds(self._palette) > 2].sum() > 0.35 * added.sum())

    def likely_windows(self, frame: Frame) -> list[Box]:
        """Where the object's colours gather in a frame, best first. It costs a hundredth of a SAM pass."""
        step = max(frame.size) / SEARCH_SIDE
        size = max(1, round(frame.size[0] / step)), max(1, round(frame.size[1] / step))
        bins = colour_bins(to_bytes(frame.read(frame.whole, size)))
        belongs = (self._palette.odds(ColourHistogram().add(bins))[bins] > 0).astype(np.float32)
        found = []
        for zoom in (1, 0.55, 1.8):
            reach = max(2, round(0.6 * zoom * self.size / step))
            inner, outer = (
                cv2.blur(belongs, (side, side), borderType=cv2.BORDER_CONSTANT) for side in (reach, 3 * reach)
            )
            _, peak, _, at = cv2.minMaxLoc(inner - outer)
            if peak > 0.2:
                found.append(
                    (peak + 0.15 * (zoom == 1), Box.square((np.array(at) + 0.5) * step, MARGIN * zoom * self.size))
                )
        return [box for _, box in sorted(found, key=lambda pair: -pair[0])]
