"""The parts of the old object that its mask lets go of: a cap, a toy's arm, the root of a handle between fingers."""

from collections.abc import Sequence

import cv2
import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.types import WINDOW, Array, Label, Poses, upright_axes
from mvhoi.scene.tracking.frames import FARTHEST, HALF, TrackedFrame, between_keys
from mvhoi.vision.histogram import ColourHistogram, colour_bins
from mvhoi.vision.image import blur, resize
from mvhoi.vision.masks import components, distance_transform, grow, touching

# Lengths are in pixels of the window.
LARGEST, SMALLEST = 0.15, 12  # Of a scrap: as a share of the mask, and in pixels.
REACH, GAP = 70, 5  # From the mask, within which it lies wholly; and from the mask or a hand, which it touches.
SURE, LIKELY = 3, 1.2  # Log odds of the object's colours over the background's and the hands', in its core and its rim.
USUALLY, NOW = (
    0.27,
    0.15,
)  # The chance of being a product: in the mean at that place beside the object, and in one frame.
UNITS = 3.2  # Of the object, across the map in which that mean is taken.


def _attached(candidates: Array, mask: Array, seeds: Array) -> Array:
    """The small pieces that hold a seed and keep near the mask. What goes on beyond it is the background's."""
    labels, areas = components(candidates & ~mask)
    far, seeded = (
        np.bincount(labels[it], minlength=len(areas)) > 0 for it in (distance_transform(~mask) > REACH, seeds)
    )
    return (seeded & ~far & (areas >= SMALLEST) & (areas < LARGEST * mask.sum())).take(labels)


def _colour_odds(run: Sequence[TrackedFrame], hand_odds: Array) -> Array:
    own, around = ColourHistogram(), ColourHistogram()
    for key in (one for one in run if one.is_key):
        bins = colour_bins(key.small)
        own.add(bins[key.distance > 4])
        around.add(bins[(key.distance <= -FARTHEST + 1) & key.inside[::2, ::2]])
    return np.minimum(own.odds(around), -hand_odds)


def _fixtures(run: Sequence[TrackedFrame], poses: Poses) -> list[Array]:
    """(HALF, HALF) for each frame, positive on what looks like a product and is nearly always beside the object."""

    def to_window(place: int) -> Array:
        pose = poses[place].in_crop(run[place].box, HALF)
        axes = upright_axes(pose.rotation)[0].T * pose.scale[0] * UNITS / HALF
        return np.c_[axes, pose.centre[0] - axes.sum(1) * HALF / 2]

    shares = {i: one.percept.share(Label.HELD, Label.OBJECT, size=HALF) for i, one in enumerate(run) if one.percept}
    size, back = (HALF, HALF), cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    beside = [cv2.warpAffine(its * (run[i].distance < 0), to_window(i), size, flags=back) for i, its in shares.items()]
    usual = cv2.dilate(np.percentile(beside, 30, axis=0).astype(np.float32), np.ones((7, 7)))
    keys = {i: np.minimum(cv2.warpAffine(usual, to_window(i), size) - USUALLY, its - NOW) for i, its in shares.items()}
    return between_keys(run, keys)


def find_scraps(run: Sequence[TrackedFrame], poses: Poses, hands: Sequence[Array], hand_odds: Array) -> list[Array]:
    """(WINDOW, WINDOW) bool for each frame, given the hands' signed distances and their colours' odds."""
    odds = _colour_odds(run, hand_odds)

    def scraps(tracked: TrackedFrame, hand: Array, fixture: Array) -> Array:
        mask, hand = grow(tracked.mask, 2), resize(hand, WINDOW) > 0
        by_colour = blur(odds.take(colour_bins(tracked.picture)), 1) * tracked.inside
        coloured = _attached(by_colour > LIKELY, mask, by_colour > SURE)
        fixed = _attached(grow((resize(fixture, WINDOW) > 0) & ~hand & ~grow(mask, 3), 1), mask, grow(mask, 2 * GAP))
        return grow(touching(coloured, grow(mask | hand, GAP)), 1) | grow(fixed, 3) & ~hand

    return list(mapped(scraps, run, hands, _fixtures(run, poses)))
