"""The azimuths of a round product's photos from its handle or spout, since its body is the same from all sides."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from mvhoi.core.types import Array, Poses
from mvhoi.vision.image import sample_points
from mvhoi.vision.masks import grow, signed_distance
from mvhoi.vision.rotations import about_up, yaw

LEAST_SHARE, POINTS = 0.015, 80  # Of a photo's mask that its limbs must be; and how many points stand for them.
SLANTS, TURNS = np.radians(np.arange(-50, 51, 10)), np.radians(np.arange(-60, 61, 4))  # Those that are tried.
TURN_SIGMA = 0.45  # Radians, of both.
MISS_SIGMA, FAR_MISS, SPACING = 0.015, 0.12, 0.04  # Product units. The last is about that between the points.


def _points(mask: Array) -> Array:
    pixels = np.argwhere(mask)[:, ::-1].astype(float)
    return np.random.default_rng(0).permutation(pixels)[:POINTS]


def _on_plane(pose: Poses, pixels: Array, azimuth: float) -> Array:
    """Where the rays of some pixels meet the plane through the product's axis that faces this azimuth."""
    near, far = (pose.lift(pixels[None], np.full((1, len(pixels)), z))[0] for z in (1.0, -1.0))
    normal = about_up(azimuth)[:, 2]
    return near + (far - near) * (near @ normal / ((near - far) @ normal + 1e-9))[:, None].clip(-0.5, 1.5)


def by_handles(poses: Poses, masks: Sequence[Array], bodies: Sequence[Array]) -> Poses:
    """The limbs that one photo shows best are put on a plane. Every other photo turns until it sees them right."""
    limbs = [mask & ~grow(body, 2) for mask, body in zip(masks, bodies, strict=True)]
    shares = np.array([limb.sum() / mask.sum() for limb, mask in zip(limbs, masks, strict=True)])
    if shares[best := int(shares.argmax())] < LEAST_SHARE:
        return poses
    pixels, facing = _points(limbs[best]), float(yaw(poses.rotation[best]))
    turned = (
        np.array([_on_plane(poses[best], pixels, facing + slant) for slant in SLANTS])[:, None] @ about_up(TURNS).mT
    )
    costs = np.tile(np.square(TURNS / TURN_SIGMA), (len(poses), len(SLANTS), 1))
    for i in np.delete(np.arange(len(poses)), best).tolist():
        at = poses[i].project(turned.reshape(-1, 3))[0, :, :2].reshape(*turned.shape[:3], 2)
        outside = -sample_points(signed_distance(masks[i]), at) / poses.scale[i]
        costs[i] += np.square(outside.clip(0, FAR_MISS) / MISS_SIGMA).mean(-1)
        if len(own := _points(limbs[i])):
            apart = cdist(own, at.reshape(-1, 2)).reshape(len(own), *at.shape[:3]).min(-1) / poses.scale[i]
            missed = np.square((apart - SPACING).clip(0, FAR_MISS) / MISS_SIGMA).mean(0)
            costs[i] += missed * (shares[i] / shares[best]) ** 0.5
    slant = (costs.min(2).sum(0) + np.square(SLANTS / TURN_SIGMA)).argmin()
    turns = TURNS[costs[:, slant].argmin(1)]
    return replace(poses, rotation=poses.rotation @ about_up(turns - turns[np.cos(yaw(poses.rotation)).argmax()]))
