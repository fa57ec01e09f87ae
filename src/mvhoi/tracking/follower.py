"""What is remembered of the object, and how it is recognised in another frame."""

from collections import deque

import cv2
import numpy as np

from mvhoi.crops import LEAST_SIDE, MARGIN, inside_picture, window_round
from mvhoi.imaging import Palette, bounds, colour_bins, grow, resize, signed_distance, to_bytes, without_specks
from mvhoi.media.frame import Frame
from mvhoi.sam import Features, Guess, Memory, Sam
from mvhoi.selection.candidates import Selection, View
from mvhoi.selection.completion import completed
from mvhoi.tracking.prompts import Prompt
from mvhoi.tracking.sighting import HALF, Sighting
from mvhoi.types import WINDOW, Array, Box

LEAST_AREA = 120  # Pixels of the window.
SEARCH_SIDE = 192


def distance_map(mask: Array) -> Array:
    return resize(np.clip(signed_distance(mask), -24, 24), HALF)


def look_at(frame: Frame, box: Box) -> Sighting:
    """A sighting whose mask is still empty."""
    return Sighting(
        frame.index, box, frame.window(box), inside_picture(box, frame.size), np.full((HALF, HALF), -24, np.float32)
    )


class Follower:
    def __init__(self, sam: Sam) -> None:
        self._sam = sam
        self._prompted: list[Memory] = []
        self._recent: deque[Memory] = deque(maxlen=2)
        self._palette, self._latest_palette = Palette(), Palette()
        self._latest: tuple[Array, Array] | None = None  # the last key frame's colours, and where its object is not
        self.size = 0.0  # The object's longer side in pixels. It falls slowly, as fingers hide only for a while.

    @property
    def least_side(self) -> float:
        return max(MARGIN * self.size, LEAST_SIDE)

    def forget_recent(self) -> None:
        self._recent.clear()

    def window_for(self, sighting: Sighting, step: Array) -> Box:
        """The window in the next frame, if the object moves by `step` pixels."""
        moved = Box.square(sighting.box.centre + step, sighting.box.width)
        return window_round(sighting.mask, moved, sighting.box, self.least_side)

    def _measure(self, sighting: Sighting) -> None:
        size = bounds(sighting.mask)[1].max() * sighting.box.width / WINDOW
        self.size = max(size, self.size * (0.97 if sighting.whole else 1))

    def _keep(self, sighting: Sighting, features: Features, mask: Array, guess: Guess) -> Memory:
        sighting.distance, sighting.features = distance_map(mask), features
        bins = colour_bins(sighting.picture)
        self._latest_palette, self._latest = Palette().add(bins[mask]), (bins, ~grow(mask, 6))
        self._palette.counts += self._latest_palette.counts
        self._measure(sighting)
        return self._sam.remember(features, mask, guess)

    def prompted(self, frame: Frame, prompt: Prompt) -> Sighting:
        found = prompt.select(self._sam, frame)
        sighting = look_at(frame, found.view.box)
        self._prompted = [*self._prompted[:1], self._keep(sighting, found.view.features, found.mask, found.guess)]
        self.forget_recent()
        return sighting

    def encode(self, sighting: Sighting) -> None:
        """Make a key frame of a sighting whose mask is known."""
        sighting.features = self._sam.encode(sighting.picture)
        self._measure(sighting)

    def segment(self, sighting: Sighting, strict: bool = False) -> bool:
        """Make a key frame of a sighting, if the object is in it. Be strict where it did not get there by moving."""
        features = self._sam.encode(sighting.picture)
        carried = sighting.distance > 0
        guess = self._sam.follow(features, self._prompted, self._recent, carried | ~carried.any())
        mask = (cv2.resize(guess.logits, (WINDOW, WINDOW), interpolation=cv2.INTER_CUBIC) > 0) & sighting.inside
        if guess.presence < 0 or mask.sum() < LEAST_AREA:
            return False
        mask = without_specks(mask, 0.02)
        colours = Palette().add(colour_bins(sighting.picture)[mask])
        likeness = max(colours.likeness(self._palette), colours.likeness(self._latest_palette))
        if likeness < (0.6 if strict else 0.25) or (strict and guess.quality < 0.55):
            return False
        view = View(sighting.box, sighting.picture, features, sighting.inside)
        followed = Selection(view, guess, mask)
        found = completed(self._sam, followed)
        found = followed if self._was_scenery(view, found.mask & ~grow(mask, 2)) else found
        self._recent.appendleft(self._keep(sighting, features, found.mask, found.guess))
        return True

    def _was_scenery(self, view: View, added: Array) -> bool:
        """A face that turns into view is new. A tie that the object has come to touch was there before."""
        if self._latest is None or not self._recent or added.sum() < LEAST_AREA:
            return False
        bins, apart = self._latest
        before, now = Palette().add(bins[apart & grow(added, 20)]), view.palette(added)
        seen = np.minimum(before.density() * before.counts.sum(), now.density() * added.sum())
        return bool(seen[now.odds(self._palette) > 2].sum() > 0.35 * added.sum())

    def likely_windows(self, frame: Frame) -> list[Box]:
        """Where the object's colours gather in a frame, best first. It costs a hundredth of a SAM pass."""
        step = max(frame.size) / SEARCH_SIDE
        size = max(1, round(frame.size[0] / step)), max(1, round(frame.size[1] / step))
        bins = colour_bins(to_bytes(frame.read(frame.whole, size)))
        belongs = (self._palette.odds(Palette().add(bins))[bins] > 0).astype(np.float32)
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
