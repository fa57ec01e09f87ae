"""What the user should know of a swap before trusting it."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import binary_closing, binary_opening

from mvhoi.core.types import Array, Product, TargetPoses, Track, stretches
from mvhoi.product.cameras.sides import SIDES, UNSEEN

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


def advice(track: Track, product: Product, target: TargetPoses, wanted: Array) -> Iterator[str]:
    """`wanted` (T,) marks the frames that were to be swapped."""
    if (unseen := wanted & ~track.seen).any():
        yield f"the object was not seen in frames {_ranges(unseen)}, which are unchanged"
    if (poor := poorly_fitted(track)).any():
        yield (
            f"the fit is poor in frames {_ranges(poor)}: the object may be opened, squeezed or lost there; "
            "check them, and if it was lost, click it again in one of them"
        )
    if target.strain is not None and (loose := _lasting(target.strain > LOOSE) & track.seen).any():
        yield f"no grip fits the product in frames {_ranges(loose)}; check --height, or film an object nearer its size"
    photographed = product.views.rotation[: len(product.photos), 2]
    for name, normal in SIDES.items():
        shown = _lasting(target.poses.rotation[:, 2] @ normal > SHOWN) & track.seen
        if shown.any() and (photographed @ normal).max() < np.cos(UNSEEN):
            yield f"frames {_ranges(shown)} show the product's {name}, which is made up; add a photo named {name}.jpg"
