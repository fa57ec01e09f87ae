"""What the user should know of a swap before trusting it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_closing, binary_opening

from mvhoi.core.edits import Edits
from mvhoi.core.types import Array, Product, TargetPoses, Track, stretches

VERDICTS = "good", "check", "bad"
USUAL_PERCENTILE = 30  # Of a clip's misfits: its baseline, which is high where the fitted solid is too simple.
POOR = 0.03  # The share of the silhouette, over that baseline, from which a frame's fit is reported.
SHOWN = 0.55  # The cosine between a side's normal and the line of sight, from which that side is prominent.
LOOSE = 0.012  # The mean metres by which gripping fingers may still miss the product.
MOST_RANGES = 12  # In one message.


def _ranges(flags: Array) -> str:
    found = stretches(flags)
    return ", ".join(f"{first}-{last}" for first, last in found[:MOST_RANGES]) + ", ..." * (len(found) > MOST_RANGES)


def _lasting(flags: Array) -> Array:
    """With gaps of up to four frames closed, and runs of fewer than three removed."""
    return binary_opening(binary_closing(np.pad(flags, 4, "edge"), np.ones(5)), np.ones(3))[4:-4]


def poorly_fitted(track: Track) -> Array:
    """(T,) bool: the frames in which a rigid object explains the silhouette worse than is usual for the clip."""
    return _lasting(track.misfit > np.percentile(track.misfit[track.seen], USUAL_PERCENTILE) + POOR) & track.seen


@dataclass(frozen=True)
class Problem:
    frames: list[tuple[int, int]]  # the first and last frame of each stretch
    kind: str
    message: str


def problems_in(track: Track, product: Product, target: TargetPoses, edits: Edits, wanted: Array) -> list[Problem]:
    found = [
        ("lost", wanted & ~track.seen, "the object was not seen"),
        ("fit", poorly_fitted(track), "the fit is poor"),
    ]
    return [
        Problem(stretches(flags), kind, f"{text} in frames {_ranges(flags)}")
        for kind, flags, text in found
        if flags.any()
    ]


def verdict_on(problems: list[Problem]) -> str:
    return "check" if problems else "good"
