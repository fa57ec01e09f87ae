"""Which side each photo shows, as far as its name, its place in the list and its outline tell."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from mvhoi.core.types import Array
from mvhoi.product.cameras.side_words import SIDE, sides_named

# The direction from the product to the camera.
SIDES = {
    "front": (0, 0, 1),
    "right": (1, 0, 0),
    "back": (0, 0, -1),
    "left": (-1, 0, 0),
    "top": (0, 1, 0),
    "bottom": (0, -1, 0),
}
AROUND = "front", "front-right", "right", "back-right", "back", "back-left", "left", "front-left"
UNSEEN = np.radians(70)  # A side further than this from every photo has none.
QUARTERS = np.arange(4) * np.pi / 2
ASPECT_SLACK = 0.3  # In log width over height: how far opposite sides' outlines differ for a careless aim.


def _directions(names: Sequence[str]) -> tuple[Array, Array]:
    """(N, 3) towards each camera, zero where the name does not tell, and (N,) whether it says only "side"."""
    words = sides_named(names)
    ways = np.array([np.sum([SIDES[word] for word in its if word != SIDE] or [(0, 0, 0)], 0) for its in words])
    return ways, np.array([its == [SIDE] for its in words])


def guess_angles(names: Sequence[str]) -> tuple[Array, Array]:
    """(N, 2) azimuth and elevation in radians, and (N,) whether each came from a name.

    Photos that name no side are taken to go round the product in the order given, in even steps.
    """
    ways, sideways = _directions(names)
    for photo in np.flatnonzero(sideways):
        free = [way for way in (SIDES["right"], SIDES["left"]) if not (ways == way).all(1).any()]
        ways[photo] = free[0] if free else 0
    named = np.abs(ways).sum(1) > 0
    angles = np.c_[np.arctan2(ways[:, 0], ways[:, 2]), np.arctan2(ways[:, 1], np.hypot(ways[:, 0], ways[:, 2]))]
    level = np.abs(angles[:, 1]) < 1
    if not level.any():  # With no side view there is no up, so the first photo is taken for the front.
        return guess_angles([""] * len(names))
    steps = list(np.arange(level.sum()) * 2 * np.pi / level.sum())
    for azimuth in angles[named & level, 0]:
        # The front's step is kept for a photo that names no side, as in "main" beside "left".
        kept = [step == 0 and np.cos(azimuth) < 0.5 for step in steps]
        steps.pop(int(np.argmax(np.cos(np.array(steps) - azimuth) - 2 * np.array(kept))))
    angles[~named, 0] = steps
    return angles, named


def _contradictions(azimuths: Array, aspects: Array) -> int:
    """The pairs of photos that lie on one line through the product and yet show outlines of other proportions."""
    in_line = np.abs(np.sin(azimuths[:, None] - azimuths)) < 0.1
    return int((in_line & (np.abs(np.log(aspects[:, None] / aspects)) > ASPECT_SLACK)).sum())


def checked_angles(angles: Array, named: Array, aspects: Array) -> Array:
    """Angles that the photos' widths over heights (N,) bear out. A back is as wide as its front."""
    angles, level = angles.copy(), np.flatnonzero(np.abs(angles[:, 1]) < 1)
    azimuths, aspects = angles[level, 0], aspects[level]
    if len(level) > len(QUARTERS) or not _contradictions(azimuths, aspects):
        return angles
    # A name counts for more than a place in the list, and the front for more than another side.
    weights = (1 + 2 * named[level]) * (1 + 2 * (np.cos(azimuths) > 0.99))
    choices = (np.array(choice) for choice in permutations(QUARTERS, len(level)))
    sound = [choice for choice in choices if not _contradictions(choice, aspects)]
    angles[level, 0] = min(sound, key=lambda choice: weights @ (np.cos(choice - azimuths) < 0.99), default=azimuths)
    return angles


def side_name(azimuth: float, count: int = 4) -> str:
    """The nearest of four or of eight."""
    return AROUND[:: 8 // count][round(azimuth / (2 * np.pi / count)) % count]


def view_name(azimuth: float, elevation: float) -> str:
    """One of eight sides, or an end."""
    return side_name(azimuth, 8) if abs(elevation) < 1 else "top" if elevation > 0 else "bottom"
