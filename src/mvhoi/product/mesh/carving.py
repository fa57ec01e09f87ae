"""From the fitted body to a mesh: carved by the outlines, hollowed, given its limbs, and pulled out to the outlines."""

from collections.abc import Sequence

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.form import Form
from mvhoi.core.parallel import mapped
from mvhoi.core.types import Y_UP, Array, Mesh, Poses
from mvhoi.product.mesh.limbs import add_limbs
from mvhoi.product.mesh.volume import SLACK, VOXEL, Volume
from mvhoi.product.shape.fit import Shape
from mvhoi.product.silhouettes import inflated
from mvhoi.vision.image import blur, masked_blur, ramp, sample_points
from mvhoi.vision.masks import signed_distance
from mvhoi.vision.meshes import vertex_normals
from mvhoi.vision.raster import rasterise

LEAST_CORE = VOXEL  # The radius of a ball that must fit in what carving leaves, or the photos are refused.
THIN = 0.1  # Product units of half thickness, under which that radius shrinks in proportion.
SMOOTHING, FREE_SMOOTHING = 0.7, 1.1  # Voxels: the sigma for a package, and for a toy or the like.
WALL, FLOOR = 2.4 * VOXEL, 5 * VOXEL  # An open vessel's thicknesses.
# Product units: the farthest that the surface is pulled, how far inside the outline it follows, and a smoothing sigma.
FARTHEST, REACH, EVENING = 0.06, 0.15, 0.02
PLUMP, FINER = 0.9, 3  # An inflated outline's thickness over that of its balls; and its map's pixels to a voxel.
BOX_NOISE = 0.02  # A box follows only larger departures, so that its faces stay flat.


def _inflated(volume: Volume, pose: Poses, distance: Array) -> Array:
    """The field of the balls that fit in one outline and have their centres on the product's plane of symmetry."""
    x, y = (axis[0] + VOXEL / FINER * np.arange(FINER * len(axis)) for axis in volume.axes[:2])
    plane = np.dstack([*np.meshgrid(x, y, indexing="ij"), np.zeros((len(x), len(y)))])
    radii = sample_points(distance, pose.project(plane.reshape(-1, 3))[0, :, :2], -1).reshape(plane.shape[:2])
    half = blur(inflated(radii * FINER / VOXEL), 1.5)[::FINER, ::FINER, None] * VOXEL / FINER
    # What is too thin for the grid is left to be added as a limb.
    beyond = np.where(half < VOXEL, -VOXEL, np.minimum(radii[::FINER, ::FINER, None], 0))
    return (PLUMP * half + 2 * beyond - np.abs(volume.axes[2])).astype(np.float32)


def _carved(shape: Shape, masks: Sequence[Array], distances: Sequence[Array]) -> Volume:
    solid, poses = shape.solid, shape.poses
    volume = Volume(poses, masks, solid.vertices * (1.4 if shape.relief else 1))
    to_wall, heights = solid.wall_distance(*volume.axes), volume.axes[1][:, None].astype(np.float32)
    stacked = np.minimum(to_wall, np.float32(solid.height) - np.abs(heights))
    volume.field = _inflated(volume, poses[0], distances[0]) if shape.relief else stacked
    for inside in mapped(lambda i: sample_points(distances[i], volume.projected(poses[i])[0], -1), range(len(poses))):
        volume.field = np.minimum(volume.field, inside + SLACK * (1 if shape.form == Form.ROUND else 2))
    if volume.field.max() < LEAST_CORE * min(1, solid.extent.min() / THIN):
        raise InputError("the photos' outlines do not fit one product; they must all show the whole of the same thing")
    for view in np.argsort([body.sum() / mask.sum() for body, mask in zip(shape.bodies, masks, strict=True)]).tolist():
        add_limbs(volume, view, poses, distances)
    if shape.hollow:
        volume.field = np.minimum(volume.field, np.maximum(WALL - to_wall, np.float32(FLOOR - solid.height) - heights))
    return volume


def _pull(mesh: Mesh, pose: Poses, wanted: Array, noise: float) -> tuple[Array, Array]:
    """The shifts (V, 3) that would give the mesh one photo's outline, and how much (V,) each vertex is part of that."""
    scale, at = pose.scale[0], pose.project(mesh.vertices)[0, :, :2]
    depth = signed_distance(rasterise(mesh.vertices, mesh.faces, pose, wanted.shape[::-1]).covered) / scale
    down, across = np.gradient(blur(depth * scale, 2))
    short = np.sign(wanted - depth) * (np.abs(wanted - depth) - noise).clip(0, FARTHEST)
    shifts = np.dstack([across * short, down * short]).astype(np.float32)
    rim = np.exp(-np.abs(depth) / EVENING).astype(np.float32)
    share = ramp(sample_points(depth.astype(np.float32), at), REACH, 0) ** 2
    flat = sample_points(masked_blur(shifts, rim, EVENING * scale), at) * -Y_UP
    return share[:, None] * flat @ pose.rotation[0, :2], share


def build_mesh(shape: Shape, masks: Sequence[Array]) -> Mesh:
    """A closed surface that fills every photo's silhouette."""
    poses, noise = shape.poses, BOX_NOISE * (shape.form == Form.BOX)
    distances = [signed_distance(mask) / np.float32(scale) for mask, scale in zip(masks, poses.scale, strict=True)]
    mesh = _carved(shape, masks, distances).mesh(FREE_SMOOTHING if shape.form == Form.FREE else SMOOTHING)
    shifts, shares = zip(*mapped(lambda i: _pull(mesh, poses[i], distances[i], noise), range(len(poses))), strict=True)
    vertices = (mesh.vertices + np.sum(shifts, 0) / np.maximum(np.sum(shares, 0), 1)[:, None]).astype(np.float32)
    return Mesh(vertices, vertex_normals(vertices, mesh.faces), mesh.faces)
