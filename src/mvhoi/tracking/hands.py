"""The hands that hold the object.

Whatever hides part of the object's full outline is probably a finger. Those places teach us the hand's colours,
gloved or bare, and tell SAM where to look, on the features that tracking has already computed. SAM's answers
then teach a probe, which also finds the hand that only touches the object, and tells it from a neck behind.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from mvhoi.imaging import (
    Palette,
    blur,
    colour_bins,
    depth_inside,
    grow,
    resize,
    signed_distance,
    skin_likeness,
    touching,
)
from mvhoi.sam import INSIDE, OUTSIDE, Sam
from mvhoi.tracking.probe import Probe
from mvhoi.tracking.sighting import HALF, Sighting, between_keys
from mvhoi.types import WINDOW, Array

PROMPTS = 3  # The most that one key frame gets.


def _peak(values: Array) -> tuple[int, int]:
    y, x = np.unravel_index(values.argmax(), values.shape)
    return int(x), int(y)


class HandFinder:
    """Works at HALF size."""

    def __init__(self, sam: Sam) -> None:
        self._sam = sam
        self._hiding, self._skin, self._scenery, self._object = Palette(), Palette(), Palette(), Palette()
        self._found = Palette()  # Cleaner than `_hiding`, which takes in whatever SAM missed of the object.
        self._probe = Probe()

    def _learn(self, sighting: Sighting, full: Array) -> None:
        bins, skin = colour_bins(sighting.small), skin_likeness(sighting.small)
        hidden = grow(full, -1) & (sighting.distance < -3)
        self._skin.add(bins[hidden], skin[hidden])
        self._hiding.add(bins[hidden])
        self._scenery.add(bins[sighting.distance < -20])
        self._object.add(bins[sighting.distance > 3])

    def _hand_colours(self) -> Palette:
        """Skin if there is some; otherwise a glove, which is whatever hides the object and is not of its colours."""
        if self._skin.counts.sum() > 0.15 * self._hiding.counts.sum():
            return self._skin
        glove = Palette()
        glove.counts = self._skin.counts + self._hiding.counts * (self._hiding.odds(self._object) > 1)
        return glove

    def _ask_sam(self, sighting: Sighting, handlike: Array, full: Array) -> Array:
        """The hands that have a finger over the object."""
        assert sighting.features is not None
        free = sighting.distance < 0
        solid = depth_inside((handlike > 0.5) & free)
        seeds = np.minimum(solid, 4) * blur(grow(full, -1) & free, 1.5)
        hand, middle = np.zeros_like(free), _peak(sighting.distance)
        for _ in range(PROMPTS):
            if seeds.max() < 0.9:
                break
            x, y = _peak(seeds)
            guesses = self._sam.prompt(sighting.features, 2 * np.array([(x, y), middle]) + 0.5, [INSIDE, OUTSIDE])
            spot = np.zeros_like(free)
            spot[y, x] = True
            masks = [touching((resize(guess.logits, HALF) > 0) & free, grow(spot, 2)) for guess in guesses]
            worth = [
                max(guess.quality, 0) ** 2 * np.cbrt((handlike[mask] - 0.35).sum())
                for guess, mask in zip(guesses, masks, strict=True)
            ]
            if max(worth) > 0:
                hand |= masks[np.argmax(worth)]
            seeds[grow(hand, 2) | grow(spot, 6)] = 0
        return hand

    def find(self, run: Sequence[Sighting], outlines: Sequence[Array]) -> list[Array]:
        """Each sighting's signed distance from its hands, given the object's full outlines."""
        keys = {i: sighting for i, sighting in enumerate(run) if sighting.is_key}
        for i, sighting in keys.items():
            self._learn(sighting, outlines[i])
        colours = expit(1.5 * self._hand_colours().odds(self._scenery) + 0.5)
        handlike = {i: blur(colours[colour_bins(sighting.small)], 1) for i, sighting in keys.items()}
        asked = {i: self._ask_sam(sighting, handlike[i], outlines[i]) for i, sighting in keys.items()}
        for i, sighting in keys.items():
            # Skin beside the object may be a hand that SAM was not asked about.
            doubtful = ~asked[i] & (handlike[i] > 0.5) & (sighting.distance < 0) & grow(asked[i] | outlines[i], 25)
            self._probe.learn(sighting, handlike[i], asked[i], np.where(doubtful, 0.03, 1) * asked[i].any())
        found = {}
        for i, sighting in keys.items():
            belief = self._probe.belief(sighting, handlike[i]) + 0.2 * blur(asked[i], 0.7) + 0.25 * (handlike[i] - 0.5)
            hand = touching((belief > 0.5) & (sighting.distance < 2), (belief > 0.65) & grow(outlines[i], 20))
            found[i] = np.clip(signed_distance(hand) * (WINDOW / HALF), -24, 24)
            self._found.add(colour_bins(sighting.small)[found[i] > 4])
        return between_keys(run, found)

    def over_object(self) -> Array:
        """For each colour bin, the log odds that it is the hand's and not the object's."""
        return self._found.odds(self._object)
