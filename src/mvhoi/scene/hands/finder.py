"""The hands that hold the object.

Whatever hides part of the object's full outline is probably a finger. Those places teach us the hand's colours,
gloved or bare, and tell SAM where to look, on the features that tracking has already computed. SAM's answers
then teach a probe, which also finds the hand that only touches the object, and tells it from a neck behind.
Where nothing hides the outline, skin that touches the object serves instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from scipy.special import expit

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array
from mvhoi.models.sam import INSIDE, OUTSIDE, Sam
from mvhoi.models.segmentation.candidates import spread_points
from mvhoi.scene.hands.bystanders import FINGERTIP, head_above, left_behind
from mvhoi.scene.hands.probe import Probe, belief
from mvhoi.scene.tracking.frames import HALF, TrackedFrame, between_keys, smoothed_along_flow
from mvhoi.vision.histogram import ColourHistogram, colour_bins, skin_likeness
from mvhoi.vision.image import blur, pixel_grid, ramp, resize
from mvhoi.vision.masks import bounds, components, distance_transform, grow, hull, signed_distance, touching

PROMPTS = 3  # The most that one key frame gets.
CONVINCING = 1.55  # Of 2.2, for a mask that SAM is sure of, that holds what it was shown and has the hand's colours.
DEEP = 3  # Nearer the outline than this, what shows is often the scene behind a shape that is not quite the loft's.
NEAR = 3  # The gap within which skin touches the object.


@dataclass(frozen=True, eq=False)
class Colours:
    """For each colour bin, the log odds that it is one thing's and not another's."""

    hand_over_object: Array
    hand_over_scenery: Array
    object_over_others: Array


def _peak(values: Array) -> tuple[int, int]:
    y, x = np.unravel_index(values.argmax(), values.shape)
    return int(x), int(y)


def _reaching_in(hands: Array, full: Array) -> Array:
    """Without what lies along the inside of the outline and nowhere else, as the top of a cardboard box does."""
    labels, areas = components(hands)
    outside = np.bincount(labels[~grow(full, 2)], minlength=len(areas))
    return (outside > 0.08 * areas)[labels] & hands


def _well_inside(tracked: TrackedFrame, full: Array) -> Array:
    """More is asked near the top, where a product narrows more than its loft, and a face or hair is often behind."""
    (_, middle), (_, height) = bounds(full)
    above, notched = middle - pixel_grid(HALF)[..., 1], hull(tracked.distance > 0)
    return (distance_transform(full) > DEEP * (1 + ramp(above, 0, 0.2 * height + 1))) & (notched | (above < 0))


@dataclass(frozen=True, eq=False)
class _Key:
    tracked: TrackedFrame
    full: Array  # the object's outline, hidden parts included
    handlike: Array  # from 0 to 1, by colour
    head: Array
    bystander: Array  # that, and other skin that is no hand


class HandFinder:
    """Works at HALF size."""

    def __init__(self, sam: Sam) -> None:
        self._sam = sam
        self._hiding, self._skin, self._scenery, self._object = (
            ColourHistogram(),
            ColourHistogram(),
            ColourHistogram(),
            ColourHistogram(),
        )
        self._found = ColourHistogram()  # Cleaner than `_hiding`, which takes in whatever SAM missed of the object.
        self._rough_probe, self._probe = Probe(), Probe()
        self._fingered: list[bool] = []  # by key frame

    @property
    def _only_touched(self) -> bool:
        """Whether the hands stay off the object's face, as they do on a handle."""
        return bool(np.mean(self._fingered) < 0.2)

    def _telling(self, tracked: TrackedFrame, full: Array) -> Array:
        """Where something that is not the object is probably a finger."""
        if not self._only_touched:
            return _well_inside(tracked, full)
        body = full | (tracked.distance > 0)
        ring = grow(body, NEAR) & ~body
        # Skin's colour on most sides is a wall's or a table's.
        return grow(body, NEAR) & (2 * skin_likeness(tracked.small)[ring].sum() < ring.sum())

    def _learn(self, tracked: TrackedFrame, full: Array) -> None:
        bins, skin = colour_bins(tracked.small), skin_likeness(tracked.small)
        hidden = self._telling(tracked, full) & (tracked.distance < -3)
        self._skin.add(bins[hidden], skin[hidden])
        if not self._only_touched:
            self._hiding.add(bins[hidden])
        self._scenery.add(bins[tracked.distance < -20])
        self._object.add(bins[(tracked.distance > 3) & grow(full, -2)])  # Its mask may have swallowed a fingertip.

    def _hand_colours(self) -> ColourHistogram:
        """Skin if there is some; otherwise a glove, which is whatever hides the object and is not of its colours."""
        if self._skin.counts.sum() > 0.15 * self._hiding.counts.sum():
            return self._skin
        glove = ColourHistogram()
        glove.counts = self._skin.counts + self._hiding.counts * (self._hiding.odds(self._object) > 1)
        return glove

    def _ask_sam(self, tracked: TrackedFrame, handlike: Array, full: Array) -> Array:
        """The hands that have a finger over the object."""
        assert tracked.features is not None
        free = tracked.distance < 0
        solid = distance_transform((handlike > 0.5) & free)
        seeds = np.minimum(solid, 4) * blur(self._telling(tracked, full) & free, 1.5)
        hand, middle = np.zeros_like(free), _peak(tracked.distance)
        for _ in range(PROMPTS):
            if seeds.max() < 0.9:
                break
            x, y = _peak(seeds)
            guesses = self._sam.prompt(tracked.features, 2 * np.array([(x, y), middle]) + 0.5, [INSIDE, OUTSIDE])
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
        return _reaching_in(hand, full)

    def _whole_hands(self, tracked: TrackedFrame, rough: Array, handlike: Array, full: Array) -> Array:
        """SAM draws a hand far better when it is shown points all over it than from one fingertip."""
        assert tracked.features is not None
        labels, areas = components(grow(grow(rough, -1), 1))
        areas *= np.bincount(labels[grow(full, 10)], minlength=len(areas)) > 0
        hands, free = np.zeros_like(rough), tracked.distance < 2
        for label in [label for label in np.argsort(-areas)[:PROMPTS] if areas[label] > 40]:
            piece = labels == label
            if hands[piece].mean() > 0.7:
                continue
            points = np.vstack([spread_points(piece, 4, step=1), _peak(tracked.distance)])
            guesses = self._sam.prompt(tracked.features, 2 * points + 0.5, [INSIDE] * 4 + [OUTSIDE])
            masks = [touching((resize(guess.logits, HALF) > 0) & free, piece) for guess in guesses]
            worth = [
                guess.quality + 0.5 * mask[piece].mean() + min(handlike[mask].mean(), 0.7) if mask.any() else 0
                for guess, mask in zip(guesses, masks, strict=True)
            ]
            if max(worth) > CONVINCING:
                hands |= masks[np.argmax(worth)]
        return hands

    def _beliefs(self, keys: Sequence[_Key], answers: Sequence[Array], probe: Probe) -> list[Array]:
        for key, answer in zip(keys, answers, strict=True):
            # Skin beside the object may be a hand that SAM was not asked about.
            doubtful = ~answer & (key.handlike > 0.5) & (key.tracked.distance < 0) & grow(answer | key.full, 25)
            weight = np.where(doubtful & ~key.bystander, 0.03, 1) * answer.any()
            probe.learn(key.tracked, key.handlike, answer, weight)
        weights = probe.solved()
        return [belief(weights, key.tracked, key.handlike) + 0.25 * (key.handlike - 0.5) for key in keys]

    def _answer(self, key: _Key, asked: Array, hint: Array) -> Array:
        rough = ((hint > 0.42) & ~key.bystander | asked) & (key.tracked.distance < 0)
        return _reaching_in(self._whole_hands(key.tracked, rough, key.handlike, key.full), key.full)

    def _keys(self, run: Sequence[TrackedFrame], outlines: dict[int, Array]) -> tuple[list[_Key], list[Array]]:
        """The key frames, given their outlines by place, and SAM's first answer in each."""
        tracked_frames, fulls = [run[i] for i in outlines], list(outlines.values())
        colours = expit(1.5 * self._hand_colours().odds(self._scenery) + 0.5)
        handlike = [blur(colours[colour_bins(one.small)], 1) for one in tracked_frames]
        heads = [
            head_above((like > 0.5) & (one.distance < 0), full, _well_inside(one, full))
            for one, like, full in zip(tracked_frames, handlike, fulls, strict=True)
        ]
        asked = list(
            mapped(self._ask_sam, tracked_frames, map(np.where, heads, repeat(np.float32(0)), handlike), fulls)
        )
        if not self._only_touched and np.mean([one.any() for one in asked]) < 0.5:
            # Something must hold it, so what comes from above is a hand after all.
            heads, asked = list(np.zeros_like(heads)), list(mapped(self._ask_sam, tracked_frames, handlike, fulls))
        # What has had a finger over the object a moment before or after is no neck, however it moves.
        gripping = smoothed_along_flow(
            run, between_keys(run, dict(zip(outlines, np.array(asked, np.float32), strict=True))), 0.85
        )
        keys = [
            _Key(run[i], outlines[i], like, head, head | left_behind(run, i, like > 0.5, gripping[i] > 0.15))
            for i, like, head in zip(outlines, handlike, heads, strict=True)
        ]
        return keys, asked

    def _settled(self, key: _Key, answer: Array, odds: Array) -> Array:
        """The signed distance from the hands, whose colours it also learns."""
        odds = odds + 0.35 * blur(answer, 0.7) - 0.2 * key.bystander
        hand = touching((odds > 0.5) & (key.tracked.distance < 2), (odds > 0.65) & grow(key.full, 20))
        distance = np.clip(signed_distance(_reaching_in(hand, key.full)) * (WINDOW / HALF), -24, 24)
        # Print between fingers gets into a hand's mask, and must not pass for one of its colours.
        surely = (distance > 4) & (~key.full | (key.handlike > 0.5) & (skin_likeness(key.tracked.small) > 0.5))
        self._found.add(colour_bins(key.tracked.small)[surely])
        return distance

    def find(self, run: Sequence[TrackedFrame], outlines: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """Each sighting's signed distance from its hands, and its share of head, given the object's full outlines."""
        places = {i: outlines[i] for i, tracked in enumerate(run) if tracked.is_key}
        self._fingered += [
            (_well_inside(run[i], full) & (run[i].distance < -3)).sum() > FINGERTIP for i, full in places.items()
        ]
        for i, full in places.items():
            self._learn(run[i], full)
        keys, asked = self._keys(run, places)
        first = dict(zip(places, self._beliefs(keys, asked, self._rough_probe), strict=True))
        # A hand that one key frame misses is usually found in those beside it.
        hinted = smoothed_along_flow(run, between_keys(run, first), 0.8)
        answers = list(mapped(self._answer, keys, asked, [np.maximum(first[i], hinted[i]) for i in places]))
        found = map(self._settled, keys, answers, self._beliefs(keys, answers, self._probe))
        heads = {i: key.head.astype(np.float32) for i, key in zip(places, keys, strict=True)}
        return between_keys(run, dict(zip(places, found, strict=True))), between_keys(run, heads)

    def colours(self) -> Colours:
        others = ColourHistogram()
        for one in (self._scenery, self._found):
            others.counts += one.counts / max(one.counts.sum(), 1)
        return Colours(self._found.odds(self._object), self._found.odds(self._scenery), self._object.odds(others))
