"""Hand-object contact, from where the object's visible mask borders on the hands'."""

from collections.abc import Sequence

import numpy as np

from mvhoi.core.types import GRIP_BANDS, Array, Poses, upright_axes
from mvhoi.scene.regions import Regions
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder
from mvhoi.vision.image import ramp, sample_points
from mvhoi.vision.masks import grow, outline

# A level is a height on the object, from -1 at its base to 1 at its top.
CONTACT = 3  # Pixels of the window from the hand, within which the mask's edge is in contact.
INTERIOR = 3  # Pixels of the window inside the amodal silhouette, from which a finger is over the object.
INTERIOR_LEVEL = 1 - 3 / GRIP_BANDS  # Such a finger does not bear on an end, so it never counts in an end's band.
SIDE_GAIN = 3  # Contact counts wholly for one side beyond a half width over this from the axis.
SIDE_PRIOR = 10  # Pixels of contact in the middle that are always added, so that a slight touch names no side.

# A palm under the base shows little contact, yet it bears the weight.
PALM_ROW = np.linspace(-0.6, 0.6, 9)  # Half widths: the points across the object at which the hand's mask is read.
BELOW_BASE, PALM_BELOW = -1.22, (0.45, 0.75)  # A level, and the hand's shares of that row over which it is a palm.
ABOVE_BASE, PALM_ABOVE = -0.88, (0.8, 0.5)  # Likewise. A hand that also occludes the base is in front, not underneath.
PALM_CONTACT = 0.45  # What a palm adds to the lowest band, as a share of the frame's contact.


def _palm_support(hand: Array, pose: Poses, cylinder: GeneralisedCylinder) -> float:
    """From 0 to 1: whether the object stands on a palm."""

    def on_hand(level: float) -> float:
        row = np.c_[PALM_ROW, np.full(len(PALM_ROW), level)] * cylinder.extent[:2] * pose.scale
        pixels = pose.centre + row @ upright_axes(pose.rotation)[0]
        return float(sample_points(hand.astype(np.float32), pixels, 0).mean())

    return float(ramp(on_hand(BELOW_BASE), *PALM_BELOW) * ramp(on_hand(ABOVE_BASE), *PALM_ABOVE))


def measure_grip(
    run: Sequence[TrackedFrame], regions: Sequence[Regions], poses: Poses, cylinder: GeneralisedCylinder
) -> tuple[Array, Array]:
    """The length of contact in each band of the object's height, and in each frame its side, from -1 (left) to 1."""
    bands, sides = np.zeros(GRIP_BANDS), np.zeros(len(run))
    for i, (tracked, one) in enumerate(zip(run, regions, strict=True)):
        edge = outline(one.mask)
        contact = edge[grow(one.hand, CONTACT)[edge[:, 1], edge[:, 0]]]
        if len(contact):
            pose = poses[i].in_crop(tracked.box).of_part(cylinder.rotation, cylinder.origin)
            across, along = upright_axes(pose.rotation)[0] @ (contact - pose.centre).T / pose.scale
            limit = np.where(grow(one.full, -INTERIOR)[contact[:, 1], contact[:, 0]], INTERIOR_LEVEL, 1)
            bands += np.histogram((along / cylinder.extent[1]).clip(-limit, limit), GRIP_BANDS, (-1, 1))[0]
            bands[0] += PALM_CONTACT * len(contact) * _palm_support(one.hand, pose, cylinder)
            sides[i] = np.clip(SIDE_GAIN * across / cylinder.extent[0], -1, 1).sum() / (len(contact) + SIDE_PRIOR)
    return bands, sides
