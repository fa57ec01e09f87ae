"""Silhouette inflation for limbs: the handles, horns and tails that the body does not cover.

Each gets a round cross-section about its medial axis, on the one plane on which it stays within the visual hull.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from mvhoi.core.types import Array, Poses
from mvhoi.product.mesh.volume import ISO_LEVEL, SLACK, VOXEL, Volume
from mvhoi.vision.image import sample_points
from mvhoi.vision.masks import bounds, components, distance_transform, grow

STEEP = 0.8  # The sine of the elevation from which a camera sees an end and not a side.
LEAST_LENGTH = 0.07  # Product units by which a limb must stick out of the volume.
LEAST_RADIUS = 1.6 * VOXEL  # The grid cannot hold a much thinner one.
RADIUS_WINDOW = 9  # Pixels, beyond the limb's greatest thickness, of the window in which its local radius is taken.
ROOT = 0.18  # Product units by which a limb carries on into the body, so that no gap opens between them.
MEDIAL = 0.7  # Pixels further from the edge than this share of the local radius stand for the medial axis.
MEDIAL_SAMPLES = 40  # About as many of them are tested.
# The upright planes on which a limb is tried: product units from the axis, and the gain in that for each unit across.
PLANES = np.stack(np.meshgrid(np.linspace(-1.2, 1.2, 41), np.linspace(-1, 1, 9)), -1).reshape(-1, 2)
WELL_INSIDE = 0.5  # Limb radii inside every silhouette, beyond which a depth scores no better.
PLANE_COSTS = 0.015, 0.004  # For each unit of those, so that a tie goes to a plane through the axis.


def _axis_depth(pose: Poses, rows: Array) -> Array:
    """The depth of the product's axis at rows of a photo. Limbs stand upright like it, however high the camera is."""
    _, rise, lean = pose.rotation[0, :, 1]
    return (pose.centre[0, 1] - rows) / pose.scale[0] * (lean / rise if abs(lean) < STEEP else 0)


def _across(pose: Poses, pixels: Array) -> Array:
    """(2, M): what a plane's two numbers multiply."""
    return np.stack([np.ones(len(pixels)), (pixels[:, 0] - pose.centre[0, 0]) / pose.scale[0]])


def _limb_plane(medial: Array, radii: Array, view: int, poses: Poses, distances: Sequence[Array]) -> Array | None:
    """The depth and slant at which one view's medial pixels (M, 2) project inside every silhouette, if any."""
    z = PLANES @ _across(poses[view], medial) + _axis_depth(poses[view], medial[:, 1])
    points = poses[view].lift(np.tile(medial, (len(PLANES), 1))[None], z.reshape(1, -1))[0]
    inside = [
        sample_points(distance, at[:, :2], -1) for distance, at in zip(distances, poses.project(points), strict=True)
    ]
    scores = np.minimum(np.min(inside, 0).reshape(len(PLANES), -1), WELL_INSIDE * radii).mean(1)
    best = np.argmax(scores - np.abs(PLANES) @ PLANE_COSTS)
    return PLANES[best] if scores[best] > -SLACK else None


def add_limbs(volume: Volume, view: int, poses: Poses, distances: Sequence[Array]) -> None:
    """Inflate what the volume does not cover of one view. `distances` are each view's, signed, in product units."""
    distance, scale = distances[view], poses.scale[view]
    beyond = distance_transform(~volume.silhouette(poses[view], distance.shape)) / scale
    labels, _ = components((distance > 0) & (beyond > SLACK))
    limbs = np.unique(labels[(distance > 0) & (beyond > LEAST_LENGTH)])
    if not len(limbs):
        return
    pixels, depths = volume.projected(poses[view])
    for number in limbs:
        limb = labels == number
        widest = distance[limb].max()
        window = np.ones((round(2 * widest * scale) + RADIUS_WINDOW,) * 2)
        radii = cv2.dilate(np.where(limb, distance, 0), window)
        medial = np.argwhere(limb & (distance > MEDIAL * radii))
        medial = medial[:: max(1, len(medial) // MEDIAL_SAMPLES)]
        radii = np.maximum(radii, np.median(radii[limb]) * ~limb)  # For its root.
        fattened, radii = distance + np.maximum(LEAST_RADIUS - radii, 0), np.maximum(radii, LEAST_RADIUS)
        plane = _limb_plane(medial[:, ::-1].astype(float), radii[tuple(medial.T)], view, poses, distances)
        if plane is None:
            continue
        rooted = grow(limb, scale * ROOT)
        (centre, size), maps = bounds(rooted), cv2.merge([np.where(rooted, fattened, -1), radii]).astype(np.float32)
        near = (np.abs(pixels[..., 0] - centre[0]) < size[0] / 2) & (np.abs(pixels[..., 1] - centre[1]) < size[1] / 2)
        inside, radius = sample_points(maps, pixels[near]).T
        along_ray = (
            depths[near] - _axis_depth(poses[view], pixels[near][:, 1]) - plane @ _across(poses[view], pixels[near])
        )
        from_medial = np.hypot(radius - np.minimum(inside, radius), along_ray)
        volume.field[near] = np.maximum(volume.field[near], radius + ISO_LEVEL - from_medial)
