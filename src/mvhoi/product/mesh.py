"""A closed surface that fills every photo's outline: a stack of slices, carved, with limbs added."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d, label, median_filter
from skimage.measure import marching_cubes

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array, Poses
from mvhoi.product.cameras.fit import Cameras
from mvhoi.product.silhouettes import row_ends
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import section_norm
from mvhoi.vision.image import sample_points
from mvhoi.vision.masks import bounds, components, distance_transform, grow, signed_distance
from mvhoi.vision.raster import rasterise

VOXEL = 0.022  # In the product's units, of which it is about two long.
SLACK = 0.02  # How far photos may disagree without carving the body.
TRIM = 0.006  # Taken off all round, with the fringe.


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Array
    normals: Array
    faces: Array


def _slices(views: Cameras, bodies: Sequence[Array], heights: Array) -> Array:
    """(len(heights), 4): each slice's half width, half depth, and centre x and z, to touch the outlines' sides."""
    cylinder, poses = views.fit.cylinder, views.fit.poses
    rings = [
        np.interp(heights / cylinder.extent[1], cylinders.LEVELS, cylinder.parameters[which])
        for which in (cylinders.WIDTHS, cylinders.DEPTHS)
    ]
    usual = np.stack([*rings, 0 * heights, 0 * heights], 1)
    turn = np.arange(cylinders.AROUND) * 2 * np.pi / cylinders.AROUND
    unit = np.c_[np.sin(turn), np.cos(turn)] / section_norm(np.sin(turn), np.cos(turn), cylinder.roundness)[:, None]
    ratio = cylinder.extent[2] / cylinder.extent[0]
    # What no photo shows keeps the body's proportions and its axis.
    rules = np.array([[-ratio, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]) * 0.1
    slices, every = usual.copy(), np.arange(len(heights))
    for _ in range(4):
        flat = slices[:, None, :2] * unit + slices[:, None, 2:]
        points = np.dstack([flat[..., 0], np.outer(heights, np.ones(len(unit))), flat[..., 1]])
        hessian, pull = np.tile(rules.T @ rules + 1e-3 * np.eye(4), (len(heights), 1, 1)), -slices @ rules.T @ rules
        for i in np.flatnonzero(np.abs(poses.rotation[:, 2, 1]) < 0.8).tolist():
            pixels = poses[i].project(points.reshape(-1, 3))[0].reshape(len(heights), -1, 3)
            rows, *edges = row_ends(bodies[i])
            for edge, farthest in zip(edges, (pixels[..., 0].argmin(1), pixels[..., 0].argmax(1)), strict=True):
                x, y, _ = pixels[every, farthest].T
                slope = np.c_[unit[farthest], np.ones((len(heights), 2))] * poses.rotation[i, 0, [0, 2, 0, 2]]
                hessian += slope[:, :, None] * slope[:, None]
                pull += slope * ((np.interp(y, rows, edge) - x) / poses.scale[i])[:, None]
        slices += np.linalg.solve(hessian, pull[..., None])[..., 0]
        slices[:, :2] = np.maximum(slices[:, :2], VOXEL)
    change = gaussian_filter1d(median_filter(slices, (5, 1), mode="nearest"), 1, axis=0, mode="nearest") - usual
    if cylinder.roundness < 0.5:  # A box's faces are flat, whatever the noise in its outlines.
        change *= np.abs(change) > 0.06
    return usual + change


class _Volume:
    """A field on a grid, positive inside the product and about the distance from its surface."""

    def __init__(self, poses: Poses, masks: Sequence[Array], body: Array) -> None:
        corners = [
            centre + np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]]) * size / 2 for centre, size in map(bounds, masks)
        ]
        reach = np.vstack([poses.lift(np.array(corners), np.zeros((len(masks), 4))).reshape(-1, 3), body])
        self._low = reach.min(0) - 4 * VOXEL
        self.axes = [np.arange(low, high + 4 * VOXEL, VOXEL) for low, high in zip(self._low, reach.max(0), strict=True)]
        self.points = np.stack(np.meshgrid(*self.axes, indexing="ij"), -1)
        self.field = np.zeros(self.points.shape[:3], np.float32)

    def seen_from(self, pose: Poses) -> Array:
        return pose.project(self.points.reshape(-1, 3)).astype(np.float32).reshape(self.points.shape)

    def mesh(self, smoothing: float) -> Mesh:
        field = np.pad(gaussian_filter(np.clip(self.field, -3 * VOXEL, 3 * VOXEL), smoothing), 1, constant_values=-1)
        vertices, faces, normals, _ = marching_cubes(
            field, min(TRIM, field.max() / 2), spacing=(VOXEL,) * 3, allow_degenerate=False
        )
        return Mesh(
            (vertices + self._low - VOXEL).astype(np.float32), normals, np.ascontiguousarray(faces[:, ::-1], np.int32)
        )


def _axis_depth(pose: Poses, rows: Array) -> Array:
    """The depth of the product's axis at rows of a photo. Limbs stand upright like it, however high the camera is."""
    _, rise, lean = pose.rotation[0, :, 1]
    return (pose.centre[0, 1] - rows) / pose.scale[0] * (lean / rise if abs(lean) < 0.8 else 0)


def _limb_depth(pixels: Array, radii: Array, view: int, poses: Poses, distances: Sequence[Array]) -> float | None:
    """The depth from the axis at which one view's middle line of a limb lies inside the other outlines, if any."""
    depths = np.linspace(-1.2, 1.2, 61)
    z = (depths[:, None] + _axis_depth(poses[view], pixels[:, 1])).ravel()
    points = poses[view].lift(np.tile(pixels, (len(depths), 1))[None], z[None])[0]
    inside = [
        sample_points(distance, at[:, :2], -1) for distance, at in zip(distances, poses.project(points), strict=True)
    ]
    fits = np.minimum(np.min(inside, 0).reshape(len(depths), -1), 0.5 * radii).mean(1)
    best = np.argmax(fits - 0.01 * np.abs(depths))
    return float(depths[best]) if fits[best] > -SLACK else None


def _add_limbs(volume: _Volume, view: int, poses: Poses, distances: Sequence[Array], body: Array) -> None:
    """Give a round cross-section to whatever of a photo's outline the volume does not yet cover."""
    distance, scale = distances[view], poses.scale[view]
    if not (distance[~body] > SLACK).any():
        return
    mesh = volume.mesh(0)
    covered = rasterise(mesh.vertices, mesh.faces, poses[view], distance.shape[::-1]).covered
    beyond = distance_transform(~covered) / scale
    labels, _ = components((distance > 0) & (beyond > SLACK))
    limbs = np.unique(labels[(distance > 0) & (beyond > 0.08) & ~body])
    seen = volume.seen_from(poses[view]) if len(limbs) else np.empty(0)
    for number in limbs:
        limb = labels == number
        widest = distance[limb].max()
        radius = np.clip(
            cv2.dilate(np.where(limb, distance, 0), np.ones((round(2 * widest * scale) + 9,) * 2)), 1.2 * VOXEL, None
        )
        middle = np.argwhere(limb & (distance > 0.7 * np.minimum(radius, widest)))
        middle = middle[:: max(1, len(middle) // 100)]
        depth = _limb_depth(middle[:, ::-1].astype(float), radius[tuple(middle.T)], view, poses, distances)
        if depth is None:
            continue
        # It carries on into the body, so that no gap opens between them.
        region = grow(limb, scale * 0.07)
        at_voxels = sample_points(cv2.merge([np.where(region, distance, -1), radius]).astype(np.float32), seen[..., :2])
        inside, thick = at_voxels[..., 0], at_voxels[..., 1]
        off = seen[..., 2] - _axis_depth(poses[view], seen[..., 1]) - depth
        volume.field = np.maximum(volume.field, thick + TRIM - np.hypot(thick - np.minimum(inside, thick), off))


def build_mesh(views: Cameras, masks: Sequence[Array], bodies: Sequence[Array]) -> Mesh:
    cylinder, poses = views.fit.cylinder, views.fit.poses
    volume = _Volume(poses, masks, cylinder.vertices)
    x, y, z = volume.axes
    width, depth, centre_x, centre_z = (column[None, :, None] for column in _slices(views, bodies, y).T)
    across, along = (x[:, None, None] - centre_x) / width, (z - centre_z) / depth
    norm = section_norm(across, along, cylinder.roundness)
    radius = np.hypot(across * width, along * depth) / norm
    ends = cylinder.extent[1] - np.abs(y)[:, None]
    volume.field = np.minimum((1 - norm) * np.minimum(radius + 1e-3, np.maximum(width, depth)), ends).astype(np.float32)
    distances = [signed_distance(mask) / np.float32(scale) for mask, scale in zip(masks, poses.scale, strict=True)]
    for i, body in enumerate(bodies):
        inside = sample_points(
            signed_distance(body) / np.float32(poses.scale[i]), volume.seen_from(poses[i])[..., :2], -1
        )
        volume.field = np.minimum(volume.field, inside + SLACK * (1 if cylinder.roundness > 0.5 else 2))
    if volume.field.max() < 2 * VOXEL * min(1, cylinder.extent.min() / 0.1):
        raise InputError("the photos' outlines do not fit one product; they must all show it upright, from the side")
    for i, body in enumerate(bodies):
        _add_limbs(volume, i, poses, distances, body)
    labels = label(volume.field > 0)[0]
    sizes = np.bincount(labels[labels > 0])
    volume.field[(sizes < 0.02 * sizes.max())[labels] & (labels > 0)] = -VOXEL  # Loose bits
    return volume.mesh(1.2 if views.irregular else 0.7)
