"""Where the hands touch the object."""

from collections.abc import Sequence

import numpy as np

from mvhoi.core.types import GRIP_BANDS, Array, Poses, upright_axes
from mvhoi.scene.occlusion import Regions
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder
from mvhoi.vision.image import ramp, sample_points
from mvhoi.vision.masks import grow, outline


def _borne(hand: Array, pose: Poses, cylinder: GeneralisedCylinder) -> float:
    """From 0 to 1: whether a palm lies under the base. It shows little contact there, yet it bears the weight."""

    def on_hand(level: float) -> float:
        row = np.c_[np.linspace(-0.6, 0.6, 9), np.full(9, level)] * cylinder.extent[:2] * pose.scale
        return float(
            sample_points(hand.astype(np.float32), pose.centre + row @ upright_axes(pose.rotation)[0], 0).mean()
        )

    # A hand that also hides the base is in front of it.
    return float(ramp(on_hand(-1.22), 0.45, 0.75) * ramp(on_hand(-0.88), 0.8, 0.5))


def measure_grip(
    run: Sequence[TrackedFrame], regions: Sequence[Regions], poses: Poses, cylinder: GeneralisedCylinder
) -> tuple[Array, Array]:
    """The length of contact in each band of the object's height, and in each frame its side, from -1 (left) to 1."""
    bands, sides = np.zeros(GRIP_BANDS), np.zeros(len(run))
    for i, (tracked, one) in enumerate(zip(run, regions, strict=True)):
        edge = outline(one.mask)
        met = edge[grow(one.hand, 3)[edge[:, 1], edge[:, 0]]]
        if len(met):
            pose = poses[i].in_crop(tracked.box).of_part(cylinder.rotation, cylinder.origin)
            across, along = upright_axes(pose.rotation)[0] @ (met - pose.centre).T / pose.scale
            # A finger that lies over an end does not bear on it, so it counts towards the next band.
            furthest = np.where(grow(one.full, -3)[met[:, 1], met[:, 0]], 1 - 3 / GRIP_BANDS, 1)
            bands += np.histogram((along / cylinder.extent[1]).clip(-furthest, furthest), GRIP_BANDS, (-1, 1))[0]
            bands[0] += 0.45 * len(met) * _borne(one.hand, pose, cylinder)
            sides[i] = np.clip(3 * across / cylinder.extent[0], -1, 1).sum() / (len(met) + 10)
    return bands, sides
