"""The body's cross-section at each height: a superellipse, fitted to the silhouettes by Gauss-Newton."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from mvhoi.core.types import Array
from mvhoi.product.cameras.fit import Cameras
from mvhoi.product.mesh.volume import VOXEL
from mvhoi.product.silhouettes import row_ends
from mvhoi.vision.fitting import cylinder as cylinders
from mvhoi.vision.fitting.cylinder import section_norm

ITERATIONS, DAMPING = 4, 1e-3  # Of Gauss-Newton. The damping is added to the Hessian's diagonal.
PRIOR_WEIGHT = 0.1  # Of the solid's proportions and axis, where an edge has 1. They settle what no photo constrains.
MEDIAN_SPAN, SMOOTHING = 5, 1  # Sections: the size of a median filter along the height, and the sigma of a Gaussian.
BOX_NOISE = 0.06  # Product units. Smaller departures from a box are dropped, so that its faces stay flat.


def fit_sections(cameras: Cameras, bodies: Sequence[Array], heights: Array) -> Array:
    """(len(heights), 4): each section's half width, half depth, and centre x and z."""
    cylinder, poses = cameras.fit.cylinder, cameras.fit.poses
    rings = [
        np.interp(heights / cylinder.extent[1], cylinders.LEVELS, cylinder.parameters[which])
        for which in (cylinders.WIDTHS, cylinders.DEPTHS)
    ]
    initial = np.stack([*rings, 0 * heights, 0 * heights], 1)
    azimuths = np.arange(cylinders.AROUND) * 2 * np.pi / cylinders.AROUND
    sines, cosines = np.sin(azimuths), np.cos(azimuths)
    unit = np.c_[sines, cosines] / section_norm(sines, cosines, cylinder.roundness)[:, None]
    ratio = cylinder.extent[2] / cylinder.extent[0]
    prior = np.array([[-ratio, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]) * PRIOR_WEIGHT
    silhouettes = {i: row_ends(bodies[i]) for i in cameras.side_views}
    sections, every = initial.copy(), np.arange(len(heights))
    for _ in range(ITERATIONS):
        flat = sections[:, None, :2] * unit + sections[:, None, 2:]
        points = np.dstack([flat[..., 0], np.outer(heights, np.ones(len(unit))), flat[..., 1]])
        hessian = np.tile(prior.T @ prior + DAMPING * np.eye(4), (len(heights), 1, 1))
        negative_gradient = -sections @ prior.T @ prior
        for i, (rows, *edges) in silhouettes.items():
            pixels = poses[i].project(points.reshape(-1, 3))[0].reshape(len(heights), -1, 3)
            # A section's leftmost and rightmost points should lie on the silhouette's edges.
            for edge, extreme in zip(edges, (pixels[..., 0].argmin(1), pixels[..., 0].argmax(1)), strict=True):
                x, y, _ = pixels[every, extreme].T
                jacobian = np.c_[unit[extreme], np.ones((len(heights), 2))] * poses.rotation[i, 0, [0, 2, 0, 2]]
                hessian += jacobian[:, :, None] * jacobian[:, None]
                negative_gradient += jacobian * ((np.interp(y, rows, edge) - x) / poses.scale[i])[:, None]
        sections += np.linalg.solve(hessian, negative_gradient[..., None])[..., 0]
        sections[:, :2] = np.maximum(sections[:, :2], VOXEL)
    despiked = median_filter(sections, (MEDIAN_SPAN, 1), mode="nearest")
    change = gaussian_filter1d(despiked, SMOOTHING, axis=0, mode="nearest") - initial
    if not cameras.is_round:
        change *= np.abs(change) > BOX_NOISE
    return initial + change
