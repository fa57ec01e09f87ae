"""Which side each photo shows, as far as its name, its place in the list and its silhouette tell."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from mvhoi.core.types import Array, Product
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
END_ELEVATION = 1  # Radians, from which a photo shows the top or the bottom.
NOT_FRONT = 0.5  # Cosine of the azimuth, under which a named photo cannot stand for the front.

# Checking the sides against the silhouettes
COLLINEAR = 0.1  # Sine of the angle between two cameras, under which they lie on one line through the product.
ASPECT_SLACK = 0.3  # In log width over height: how far such cameras' silhouettes differ for a careless aim.
SAME_SIDE = 0.99  # Cosine of the angle between two azimuths, above which they are the same.
NAMED_COST, FRONT_COST = 3, 3  # Factors on the cost of changing the side of a named photo, and of the front.


def is_side_view(angles: Array) -> Array:
    """(N,) bool, from azimuths and elevations (N, 2)."""
    return np.abs(angles[:, 1]) < END_ELEVATION


def _directions(names: Sequence[str]) -> tuple[Array, Array]:
    """(N, 3) towards each camera, zero where the name does not tell, and (N,) whether it says only "side"."""
    words = sides_named(names)
    directions = np.array([np.sum([SIDES[word] for word in its if word != SIDE] or [(0, 0, 0)], 0) for its in words])
    return directions, np.array([its == [SIDE] for its in words])


def guess_angles(names: Sequence[str]) -> tuple[Array, Array]:
    """(N, 2) azimuth and elevation in radians, and (N,) whether each came from a name.

    Photos that name no side are taken to go round the product in the order given, in even steps.
    """
    directions, sideways = _directions(names)
    for photo in np.flatnonzero(sideways):
        free = [side for side in (SIDES["right"], SIDES["left"]) if not (directions == side).all(1).any()]
        directions[photo] = free[0] if free else 0
    named = np.abs(directions).sum(1) > 0
    x, y, z = directions.T
    angles = np.c_[np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))]
    level = is_side_view(angles)
    if not level.any():  # With no side view there is no up, so the first photo is taken for the front.
        return guess_angles([""] * len(names))
    steps = list(np.arange(level.sum()) * 2 * np.pi / level.sum())
    for azimuth in angles[named & level, 0]:
        # A named photo takes the nearest step. The front's is kept for an unnamed one, as in "main" beside "left".
        kept = [step == 0 and np.cos(azimuth) < NOT_FRONT for step in steps]
        steps.pop(int(np.argmax(np.cos(np.array(steps) - azimuth) - 2 * np.array(kept))))
    angles[~named, 0] = steps
    return angles, named


def _contradictions(azimuths: Array, aspects: Array) -> int:
    """The pairs of photos that lie on one line through the product and yet have different aspect ratios."""
    in_line = np.abs(np.sin(azimuths[:, None] - azimuths)) < COLLINEAR
    return int((in_line & (np.abs(np.log(aspects[:, None] / aspects)) > ASPECT_SLACK)).sum())


def checked_angles(angles: Array, named: Array, aspects: Array) -> Array:
    """The cheapest sides that the photos' widths over heights (N,) allow: a back is as wide as its front."""
    angles, level = angles.copy(), np.flatnonzero(is_side_view(angles))
    azimuths, aspects = angles[level, 0], aspects[level]
    if len(level) > len(QUARTERS) or not _contradictions(azimuths, aspects):
        return angles
    costs = np.where(named[level], NAMED_COST, 1) * np.where(np.cos(azimuths) > SAME_SIDE, FRONT_COST, 1)
    choices = (np.array(choice) for choice in permutations(QUARTERS, len(level)))
    sound = [choice for choice in choices if not _contradictions(choice, aspects)]
    angles[level, 0] = min(sound, key=lambda choice: costs @ (np.cos(choice - azimuths) < SAME_SIDE), default=azimuths)
    return angles


def side_name(azimuth: float, count: int = 4) -> str:
    """The nearest of four or of eight."""
    return AROUND[:: 8 // count][round(azimuth / (2 * np.pi / count)) % count]


def view_name(azimuth: float, elevation: float) -> str:
    """One of eight sides, or an end."""
    return side_name(azimuth, 8) if abs(elevation) < END_ELEVATION else "top" if elevation > 0 else "bottom"


def unphotographed(product: Product) -> list[str]:
    """The sides that are made up. A mesh with a texture of its own has none."""
    cameras = product.views.rotation[: len(product.photos), 2]
    return [
        name for name, normal in SIDES.items() if (cameras @ normal).max() < np.cos(UNSEEN) and not product.atlas.size
    ]
