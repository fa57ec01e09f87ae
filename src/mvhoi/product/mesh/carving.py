"""Space carving. The visual hull of a few photos is angular, so ours carves a stack of fitted cross-sections."""

from collections.abc import Sequence

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array, Mesh
from mvhoi.product.cameras.fit import Cameras
from mvhoi.product.mesh.limbs import add_limbs
from mvhoi.product.mesh.sections import fit_sections
from mvhoi.product.mesh.volume import SLACK, VOXEL, Volume
from mvhoi.vision.fitting.cylinder import section_norm
from mvhoi.vision.image import sample_points
from mvhoi.vision.masks import signed_distance

BOX_SLACK = 2 * SLACK  # Product units by which a box may stick out of a silhouette uncarved.
LEAST_CORE = 2 * VOXEL  # The radius of a ball that must fit in what carving leaves, or the photos are refused.
THIN = 0.1  # Product units of half thickness, under which that radius shrinks in proportion.
SMOOTHING, IRREGULAR_SMOOTHING = 0.7, 1.2  # Voxels: the sigma for a package, and for a toy or the like.


def _stacked_sections(cameras: Cameras, bodies: Sequence[Array], axes: Sequence[Array]) -> Array:
    """The signed distance field of the uncarved body, on a grid with these x, y and z."""
    cylinder, (x, y, z) = cameras.fit.cylinder, axes
    width, depth, centre_x, centre_z = (column[None, :, None] for column in fit_sections(cameras, bodies, y).T)
    across, along = (x[:, None, None] - centre_x) / width, (z - centre_z) / depth
    norm = section_norm(across, along, cylinder.roundness)
    radius = np.hypot(across * width, along * depth) / norm
    to_wall = (1 - norm) * np.minimum(radius + 1e-3, np.maximum(width, depth))
    return np.minimum(to_wall, cylinder.extent[1] - np.abs(y)[:, None]).astype(np.float32)


def _signed_distances(masks: Sequence[Array], scales: Array) -> list[Array]:
    """In product units."""
    return [signed_distance(mask) / np.float32(scale) for mask, scale in zip(masks, scales, strict=True)]


def build_mesh(cameras: Cameras, masks: Sequence[Array], bodies: Sequence[Array]) -> Mesh:
    """A closed surface that fills every photo's silhouette. `bodies` are the masks without their limbs."""
    cylinder, poses = cameras.fit.cylinder, cameras.fit.poses
    volume = Volume(poses, masks, cylinder.vertices)
    volume.field = _stacked_sections(cameras, bodies, volume.axes)
    for i, distance in enumerate(_signed_distances(bodies, poses.scale)):
        inside = sample_points(distance, volume.projected(poses[i])[..., :2], -1)
        volume.field = np.minimum(volume.field, inside + (SLACK if cameras.is_round else BOX_SLACK))
    if volume.field.max() < LEAST_CORE * min(1, cylinder.extent.min() / THIN):
        raise InputError("the photos' outlines do not fit one product; they must all show it upright, from the side")
    distances = _signed_distances(masks, poses.scale)
    for i, body in enumerate(bodies):
        add_limbs(volume, i, poses, distances, body)
    volume.drop_loose_parts()
    return volume.mesh(IRREGULAR_SMOOTHING if cameras.irregular else SMOOTHING)
