"""Texture inpainting on the mesh: a smooth base colour, and detail copied in patches from the same height."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from mvhoi.core.types import Array, Mesh
from mvhoi.vision.image import ramp

# The base colour is the median of the nearest known vertices. Only every nth is a candidate, and x, y and z are scaled
# so that those at the same height are nearer.
NEIGHBOURS = 40
PACKAGE_STRIDE, PACKAGE_METRIC = 5, (1, 4, 1)  # A package's colours go round it in bands.
IRREGULAR_STRIDE, IRREGULAR_METRIC = 25, (0.3, 1, 0.3)  # A toy is shaded at its silhouette, so reach further in.
BASE_SMOOTHING = 20  # Rounds of Laplacian smoothing.

DETAIL_SMOOTHING = 25  # Rounds of Laplacian smoothing. What they remove is the detail.
DETAIL_PERCENTILE, DETAIL_LIMIT = 30, 2.5  # Detail is clipped to this multiple of that percentile of its amplitude.
PATCH = 0.16  # The side of a copied patch, in product units: too small for a word or a face.
SOURCE_REACH = PATCH / 4  # Where no known vertex is this near its source, a vertex gets no detail.
WALL = 0.9, 0.7  # The normal's vertical component over which detail fades in, from the ends to the walls.


def _smoothed(colours: Array, averaging: sparse.csr_array, rounds: int, where: Array | slice = np.s_[:]) -> Array:
    colours = colours.copy()
    for _ in range(rounds):
        colours[where] = (averaging @ colours)[where]
    return colours


def _copied_detail(vertices: Array, detail: Array, known: Array, unseen: Array) -> Array:
    """Detail for the unseen vertices. Clipping keeps an all-over pattern, and drops lettering on a plain ground."""
    amplitude = np.linalg.norm(detail[known], axis=1)
    limit = DETAIL_LIMIT * np.percentile(amplitude, DETAIL_PERCENTILE)
    clipped = detail[known] * np.minimum(1, limit / (amplitude + 1e-6))[:, None]
    azimuth, height = np.arctan2(vertices[:, 0], vertices[:, 2]), vertices[:, 1]
    unrolled = np.c_[azimuth * np.median(np.hypot(*vertices[:, ::2].T)), height]
    cells = np.floor(unrolled[unseen] / PATCH + np.floor(height[unseen, None] / PATCH) * (0.5, 0))  # Laid like bricks.
    _, first, patch = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    shifts = np.random.default_rng(0).choice(unrolled[known, 0], len(first)) - unrolled[unseen[first], 0]
    distance, nearest = KDTree(unrolled[known]).query(unrolled[unseen] + np.outer(shifts[patch], (1, 0)))
    return clipped[nearest] * (distance < SOURCE_REACH)[:, None]


def unseen_colours(
    mesh: Mesh, colours: Array, shown: Array, wanted: Array, averaging: sparse.csr_array, package: bool
) -> Array:
    """Colours (V, 3) with the `wanted` ones inpainted from the `shown`. `averaging` is one round of smoothing."""
    vertices, known, unseen, filled = mesh.vertices, np.flatnonzero(shown), np.flatnonzero(wanted), colours.copy()
    if not len(unseen):
        return filled
    stride, metric = (PACKAGE_STRIDE, PACKAGE_METRIC) if package else (IRREGULAR_STRIDE, IRREGULAR_METRIC)
    candidates = known[::stride]
    ranks = np.arange(min(NEIGHBOURS, len(candidates))) + 1
    nearest = KDTree(vertices[candidates] * metric).query(vertices[unseen] * metric, ranks)[1]
    filled[unseen] = np.median(colours[candidates][nearest], 1)
    filled = _smoothed(filled, averaging, BASE_SMOOTHING, unseen)
    detail = filled - _smoothed(filled, averaging, DETAIL_SMOOTHING)
    filled[unseen] += ramp(np.abs(mesh.normals[unseen, 1:2]), *WALL) * _copied_detail(vertices, detail, known, unseen)
    return filled.clip(0, 1)
