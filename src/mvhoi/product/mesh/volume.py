"""A signed distance field on a voxel grid, and its surface by marching cubes."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter, label
from skimage.measure import marching_cubes

from mvhoi.core.types import Array, Mesh, Poses
from mvhoi.vision.masks import bounds, closing, grow

VOXEL = 0.022  # Product units.
SLACK = 0.02  # Product units by which the photos' silhouettes may disagree.
ISO_LEVEL = 0.002  # Product units by which the surface lies inside the silhouettes, clear of their colour fringes.
PADDING = 4 * VOXEL  # Of the grid, round the product.
TRUNCATION = 3 * VOXEL  # Of the distances, before they are smoothed.
LOOSE = 0.02  # Share of the largest component's volume, under which another is dropped.


class Volume:
    """`field` approximates the distance from the product's surface, and is positive inside."""

    def __init__(self, poses: Poses, masks: Sequence[Array], points: Array) -> None:
        """The grid covers the masks' bounding boxes, back-projected to the product's centre, and these points."""
        corners = [
            centre + np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]]) * size / 2 for centre, size in map(bounds, masks)
        ]
        covered = np.vstack([poses.lift(np.array(corners), np.zeros((len(masks), 4))).reshape(-1, 3), points])
        self._low = covered.min(0) - PADDING
        self.axes = [np.arange(low, high + PADDING, VOXEL) for low, high in zip(self._low, covered.max(0), strict=True)]
        self.field = np.zeros([*map(len, self.axes)], np.float32)

    def projected(self, pose: Poses) -> tuple[Array, Array]:
        """Each voxel's pixel (X, Y, Z, 2) and depth (X, Y, Z) in one view."""
        x, y, z = (axis.astype(np.float32) for axis in self.axes)
        across, up, near = (a * x[:, None, None] + b * y[:, None] + c * z for a, b, c in pose.rotation[0].tolist())
        zoom, (left, top) = (
            pose.scale.item() / np.maximum(1 - pose.perspective.item() * near, 0.05),
            pose.centre[0].tolist(),
        )
        return np.stack([left + across * zoom, top - up * zoom], -1), near

    def silhouette(self, pose: Poses, shape: tuple[int, ...]) -> Array:
        """Roughly, from the voxels just under the surface."""
        points = np.argwhere((self.field > 0) & (self.field < 2 * VOXEL)) * VOXEL + self._low
        x, y = np.rint(pose.project(points)[0, :, :2]).clip(0, np.array(shape[::-1]) - 1).astype(int).T
        marked = np.zeros(shape, bool)
        marked[y, x] = True
        return grow(closing(marked, VOXEL * pose.scale[0]), VOXEL * pose.scale[0] / 4)

    def mesh(self, smoothing: float) -> Mesh:
        """The closed surface, after a Gaussian of this sigma in voxels, and without loose crumbs."""
        field = np.pad(gaussian_filter(np.clip(self.field, -TRUNCATION, TRUNCATION), smoothing), 1, constant_values=-1)
        labels = label(field > ISO_LEVEL)[0]
        sizes = np.bincount(labels[labels > 0], minlength=1)
        field[(sizes < LOOSE * sizes.max())[labels] & (labels > 0)] = -VOXEL
        vertices, faces, normals, _ = marching_cubes(field, min(ISO_LEVEL, field.max() / 2), spacing=(VOXEL,) * 3)
        return Mesh(
            (vertices + self._low - VOXEL).astype(np.float32), normals, np.ascontiguousarray(faces[:, ::-1], np.int32)
        )
