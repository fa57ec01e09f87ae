"""A signed distance field on a voxel grid, and its surface by marching cubes."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter, label
from skimage.measure import marching_cubes

from mvhoi.core.types import Array, Mesh, Poses
from mvhoi.vision.masks import bounds

VOXEL = 0.022  # Product units.
SLACK = 0.02  # Product units by which the photos' silhouettes may disagree.
ISO_LEVEL = 0.006  # Product units by which the surface lies inside the silhouettes, clear of their colour fringes.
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
        self._centres = np.stack(np.meshgrid(*self.axes, indexing="ij"), -1)
        self.field = np.zeros(self._centres.shape[:3], np.float32)

    def projected(self, pose: Poses) -> Array:
        """(X, Y, Z, 3): each voxel's pixel and depth in one view."""
        return pose.project(self._centres.reshape(-1, 3)).astype(np.float32).reshape(self._centres.shape)

    def drop_loose_parts(self) -> None:
        labels = label(self.field > 0)[0]
        sizes = np.bincount(labels[labels > 0])
        self.field[(sizes < LOOSE * sizes.max())[labels] & (labels > 0)] = -VOXEL

    def mesh(self, smoothing: float) -> Mesh:
        """The closed surface, after a Gaussian of this sigma in voxels."""
        field = np.pad(gaussian_filter(np.clip(self.field, -TRUNCATION, TRUNCATION), smoothing), 1, constant_values=-1)
        vertices, faces, normals, _ = marching_cubes(
            field, min(ISO_LEVEL, field.max() / 2), spacing=(VOXEL,) * 3, allow_degenerate=False
        )
        return Mesh(
            (vertices + self._low - VOXEL).astype(np.float32), normals, np.ascontiguousarray(faces[:, ::-1], np.int32)
        )
