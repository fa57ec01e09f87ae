"""Texture inpainting on the mesh: a smooth base colour, and detail copied in patches from the same height."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from mvhoi.core.types import Array, Mesh
from mvhoi.vision.image import ramp
from mvhoi.vision.rotations import unit

# The base colour is the median of the nearest known vertices. Only every nth is a candidate, and x, y and z are scaled
# so that those at the same height are nearer.
NEIGHBOURS = 40
PACKAGE_STRIDE, PACKAGE_METRIC = 8, (1, 3, 1)
IRREGULAR_STRIDE, IRREGULAR_METRIC = 25, (0.3, 1, 0.3)  # A toy is shaded at its silhouette, so reach further in.
OTHER_FACE = 3  # On how far a vertex faces outwards, so that a wall takes no colour from a lid or a lining.
# A package's ground colours go round it in bands: how many are sampled, and the share of its wall that each reads.
BANDS, BAND = 32, 0.12
CARRIED = 0.04, 0.12  # Product units from what shows, over which those take over.
BASE_SMOOTHING = 12  # Rounds of Laplacian smoothing.

DETAIL_SMOOTHING = 25  # Rounds of Laplacian smoothing. What they remove is the detail.
DETAIL_PERCENTILE, DETAIL_LIMIT = 15, 3  # Detail is clipped to this multiple of that percentile of its amplitude.
PATCH = 0.16  # The side of a copied patch, in product units: too small for a word or a face.
SOURCE_REACH = PATCH / 4  # Where no known vertex is this near its source, a vertex gets no detail.
WALL = 0.9, 0.7  # The normal's vertical component over which detail fades in, from the ends to the walls.


def outwardness(mesh: Mesh) -> Array:
    """(V,) from 1 on a wall that faces away from the axis, through 0 on an end, to -1 on a lining."""
    away = (unit(mesh.vertices[:, ::2]) * unit(mesh.normals[:, ::2])).sum(1)
    return np.hypot(*mesh.normals[:, ::2].T) * (2 * ramp(away, -0.4, -0.1) - 1)


def ground_colour(colours: Array) -> Array:
    """The commonest colour, where a mean or a median would mix the inks."""
    some = colours[:: len(colours) // 150 + 1]
    alike = np.exp(-np.square(some[:, None] - some).sum(-1) / 0.02)
    return np.average(some, 0, alike[alike.sum(1).argmax()])


def _bands(heights: Array, colours: Array, wanted: Array) -> Array:
    """At the `wanted` heights, the ground colour of the known vertices that are nearest in height."""
    order, count = np.argsort(heights), max(int(BAND * len(heights)), 1)
    levels = np.linspace(wanted.min(), wanted.max(), BANDS)
    starts = (np.searchsorted(heights[order], levels) - count // 2).clip(0, len(order) - count)
    table = np.array([ground_colour(colours[order[start : start + count]]) for start in starts])
    return np.stack([np.interp(wanted, levels, channel) for channel in table.T], 1)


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
    places = np.c_[vertices * metric, OTHER_FACE * np.minimum(outwardness(mesh), 0.3)]
    nearest = KDTree(places[candidates]).query(places[unseen], ranks)[1]
    filled[unseen] = np.median(colours[candidates][nearest], 1)
    if package and (wall := known[outwardness(mesh)[known] > 0.5]).size:
        far = ramp(KDTree(vertices[candidates]).query(vertices[unseen])[0], *CARRIED)[:, None]
        filled[unseen] += far * (_bands(vertices[wall, 1], colours[wall], vertices[unseen, 1]) - filled[unseen])
    filled = _smoothed(filled, averaging, BASE_SMOOTHING, unseen)
    detail = filled - _smoothed(filled, averaging, DETAIL_SMOOTHING)
    filled[unseen] += ramp(np.abs(mesh.normals[unseen, 1:2]), *WALL) * _copied_detail(vertices, detail, known, unseen)
    return filled.clip(0, 1)
