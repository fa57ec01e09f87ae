"""How high a product of another height sits in the grip, so that it shows and is still held."""

import numpy as np

from mvhoi.core.types import GRIP_BANDS, Array
from mvhoi.vision.image import ramp

# Contact is a share of `Track.grip`. A level is a height, from -1 at an object's base to 1 at its top.
VALLEY, SECOND_GRIP_RISE = 0.3, 0.01  # A second grip: contact falls under this share of its peak, then rises this much.
BASE_CONTACT = 0.15, 0.28  # In the lowest band. Over these, the level that stays in place moves to the base.
NEARLY_AS_TALL = 0.7, 0.78  # New over old height. Over these, the product may rise until the tops are level.
PALM_CONTACT = 0.33, 0.25  # In the lowest band. It may not rise from a palm, whose occluded part would show.
BASE_QUANTILE, BASE_QUANTILE_RISE = 0.3, 0.2  # Of contact: the highest its base goes, and how much more if it may rise.
FINGERTIP_QUANTILE = 0.95  # Of contact: where the fingers end.
COVERED = -0.2  # The level that they may reach on a short product.
RAISED = 0.7  # The most that it is raised to clear them, in its own half heights.


def main_grip(grip: Array) -> Array:
    """The histogram's main mode alone, since a short product between two hands would be held by neither."""
    main, peak = grip.copy(), grip.argmax()
    for slope in (main[peak:], main[peak::-1]):
        rising_again = (np.diff(slope) > SECOND_GRIP_RISE) & (slope[:-1] < VALLEY * slope[0])
        slope[1:] *= rising_again.cumsum() == 0
    return main / max(main.sum(), 1e-9)


def _held_level(grip: Array) -> float:
    """The level at which both objects coincide: the contact's centroid, or the base if a hand bears that."""
    centroid = grip @ ((np.arange(GRIP_BANDS) + 0.5) * 2 / GRIP_BANDS - 1)
    return float(centroid + (-1 - centroid) * ramp(grip[0], *BASE_CONTACT))


def lift(grip: Array, old: float, new: float) -> float:
    """How far up the product's centre goes, given both half heights. A short one must not sink into the fingers."""
    grip = main_grip(grip)
    held = _held_level(grip) * (old - new)
    if not grip.any():
        return held
    # Up at the old object's top, the product hides background that would have to be inpainted.
    may_rise = ramp(new / old, *NEARLY_AS_TALL) * ramp(grip[0], *PALM_CONTACT)
    quantiles = BASE_QUANTILE + BASE_QUANTILE_RISE * may_rise, FINGERTIP_QUANTILE
    base, fingertips = np.interp(quantiles, np.r_[0, grip.cumsum()], np.linspace(-old, old, GRIP_BANDS + 1))
    highest = min((old - new) * may_rise, base + new)  # Its base stays among the fingers.
    return float(held + np.clip(fingertips - held - COVERED * new, 0, max(min(highest - held, RAISED * new), 0)))
