"""Which side each photo shows, as far as its name and its place in the list tell."""

import re
from collections.abc import Sequence

import numpy as np

from mvhoi.types import Array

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


def _words(name: str) -> list[str]:
    words = map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.rpartition(".")[0] or name))
    return ["back" if word == "rear" else word for word in words]


def guess_angles(names: Sequence[str]) -> tuple[Array, Array]:
    """(N, 2) azimuth and elevation in radians, and (N,) whether each came from a name.

    Photos that name no side are taken to go round the product in the order given, in even steps.
    """
    words = [[word for word in _words(name) if word in SIDES] for name in names]
    # A word in every name is part of the product's, as in "tank_top_front".
    if len(names) > 1 and min(map(len, words)) > 1:
        shared = set.intersection(*map(set, words))
        words = [[word for word in its if word not in shared] for its in words]
    ways = np.array([np.sum([SIDES[word] for word in its] or [(0, 0, 0)], 0) for its in words])
    named = (np.abs(ways).sum(1) > 0) & (len(names) > 1)
    angles = (
        np.c_[np.arctan2(ways[:, 0], ways[:, 2]), np.arctan2(ways[:, 1], np.hypot(ways[:, 0], ways[:, 2]))]
        * named[:, None]
    )
    level = np.abs(angles[:, 1]) < 1
    if not level.any():  # With no side view there is no up, so the first photo is taken for the front.
        return guess_angles([""] * len(names))
    free = list(np.arange(level.sum()) * 2 * np.pi / level.sum())
    for azimuth in angles[named & level, 0]:
        free.pop(int(np.argmax(np.cos(np.array(free) - azimuth))))
    angles[~named, 0] = free
    return angles, named


def side_name(azimuth: float, count: int = 4) -> str:
    """The nearest of four or of eight."""
    return AROUND[:: 8 // count][round(azimuth / (2 * np.pi / count)) % count]
