"""Silhouette inflation for limbs: the handles, horns and tails that the body does not cover.

Each gets a round cross-section about its medial axis, at the one depth at which it stays within the visual hull.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from mvhoi.core.types import Array, Poses
from mvhoi.product.cameras.fit import STEEP
from mvhoi.product.mesh.volume import ISO_LEVEL, SLACK, VOXEL, Volume
from mvhoi.vision.image import sample_points
from mvhoi.vision.masks import components, distance_transform, grow
from mvhoi.vision.raster import rasterise

LEAST_LENGTH = 0.08  # Product units by which a limb must stick out of the volume.
LEAST_RADIUS = 1.2 * VOXEL  # The grid cannot hold a much thinner one.
RADIUS_WINDOW = 9  # Pixels, beyond the limb's greatest thickness, of the window in which its local radius is taken.
ROOT = 0.07  # Product units by which a limb carries on into the body, so that no gap opens between them.
MEDIAL = 0.7  # Pixels further from the edge than this share of the local radius stand for the medial axis.
MEDIAL_SAMPLES = 100  # About as many of them are tested.
DEPTHS = np.linspace(-1.2, 1.2, 61)  # Product units from the product's axis, at which a limb is tried.
WELL_INSIDE = 0.5  # Limb radii inside every silhouette, beyond which a depth scores no better.
DEPTH_COST = 0.01  # Per unit of depth, so that a tie goes to the depth nearest the axis.


def _axis_depth(pose: Poses, rows: Array) -> Array:
    """The depth of the product's axis at rows of a photo. Limbs stand upright like it, however high the camera is."""
    _, rise, lean = pose.rotation[0, :, 1]
    return (pose.centre[0, 1] - rows) / pose.scale[0] * (lean / rise if abs(lean) < STEEP else 0)


def _limb_depth(medial: Array, radii: Array, view: int, poses: Poses, distances: Sequence[Array]) -> float | None:
    """The depth from the axis at which one view's medial pixels (M, 2) project inside every silhouette, if any."""
    z = (DEPTHS[:, None] + _axis_depth(poses[view], medial[:, 1])).ravel()
    points = poses[view].lift(np.tile(medial, (len(DEPTHS), 1))[None], z[None])[0]
    inside = [
        sample_points(distance, at[:, :2], -1) for distance, at in zip(distances, poses.project(points), strict=True)
    ]
    scores = np.minimum(np.min(inside, 0).reshape(len(DEPTHS), -1), WELL_INSIDE * radii).mean(1)
    best = np.argmax(scores - DEPTH_COST * np.abs(DEPTHS))
    return float(DEPTHS[best]) if scores[best] > -SLACK else None


def add_limbs(volume: Volume, view: int, poses: Poses, distances: Sequence[Array], body: Array) -> None:
    """Inflate what the volume does not cover of one view. `distances` are each view's, signed, in product units."""
    distance, scale = distances[view], poses.scale[view]
    if not (distance[~body] > SLACK).any():
        return
    mesh = volume.mesh(0)
    covered = rasterise(mesh.vertices, mesh.faces, poses[view], distance.shape[::-1]).covered
    beyond = distance_transform(~covered) / scale
    labels, _ = components((distance > 0) & (beyond > SLACK))
    limbs = np.unique(labels[(distance > 0) & (beyond > LEAST_LENGTH) & ~body])
    voxels = volume.projected(poses[view]) if len(limbs) else np.empty(0)
    for number in limbs:
        limb = labels == number
        widest = distance[limb].max()
        window = np.ones((round(2 * widest * scale) + RADIUS_WINDOW,) * 2)
        radii = np.clip(cv2.dilate(np.where(limb, distance, 0), window), LEAST_RADIUS, None)
        medial = np.argwhere(limb & (distance > MEDIAL * np.minimum(radii, widest)))
        medial = medial[:: max(1, len(medial) // MEDIAL_SAMPLES)]
        depth = _limb_depth(medial[:, ::-1].astype(float), radii[tuple(medial.T)], view, poses, distances)
        if depth is None:
            continue
        rooted = np.where(grow(limb, scale * ROOT), distance, -1)
        at_voxels = sample_points(cv2.merge([rooted, radii]).astype(np.float32), voxels[..., :2])
        inside, radius = at_voxels[..., 0], at_voxels[..., 1]
        along_ray = voxels[..., 2] - _axis_depth(poses[view], voxels[..., 1]) - depth
        from_medial = np.hypot(radius - np.minimum(inside, radius), along_ray)
        volume.field = np.maximum(volume.field, radius + ISO_LEVEL - from_medial)
