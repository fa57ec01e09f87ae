"""What the user should know of a swap before trusting it."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import binary_closing, binary_opening

from mvhoi.core.types import Array, Product, TargetPoses, Track, stretches
from mvhoi.product.cameras.sides import SIDES, UNSEEN

POOR = 0.03  # Of the outline, beyond the clip's usual misfit, which is large for a toy or a cup.
SHOWN = 0.55  # The cosine from which a side takes up much of the picture.
MOST_RANGES = 12


def _ranges(flags: Array) -> str:
    found = stretches(flags)
    return ", ".join(f"{first}-{last}" for first, last in found[:MOST_RANGES]) + ", ..." * (len(found) > MOST_RANGES)


def _lasting(flags: Array) -> Array:
    return binary_opening(binary_closing(np.pad(flags, 4, "edge"), np.ones(5)), np.ones(3))[4:-4]


def poorly_fitted(track: Track) -> Array:
    """(T,) bool"""
    return _lasting(track.misfit > np.percentile(track.misfit[track.seen], 30) + POOR) & track.seen


def advice(track: Track, product: Product, target: TargetPoses, wanted: Array) -> Iterator[str]:
    """`wanted` (T,) marks the frames that were to be swapped."""
    if (unseen := wanted & ~track.seen).any():
        yield f"the object was not seen in frames {_ranges(unseen)}, which are unchanged"
    if (poor := poorly_fitted(track)).any():
        yield (
            f"the fit is poor in frames {_ranges(poor)}: the object may be opened, squeezed or lost there; "
            "check them, and if it was lost, click it again in one of them"
        )
    photographed = product.views.rotation[: len(product.photos), 2]
    for name, way in SIDES.items():
        shown = _lasting(target.poses.rotation[:, 2] @ way > SHOWN) & track.seen
        if shown.any() and (photographed @ way).max() < np.cos(UNSEEN):
            yield f"frames {_ranges(shown)} show the product's {name}, which is made up; add a photo named {name}.jpg"
