"""Colours for the parts of a product that no photo shows."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from mvhoi.core.types import Array
from mvhoi.product.mesh import Mesh
from mvhoi.vision.image import ramp

PATCH = 0.16  # The side of a borrowed patch, in the product's units: too small for a word or a face.


def _smoothed(colours: Array, evenly: sparse.csr_array, rounds: int, where: Array | slice = np.s_[:]) -> Array:
    colours = colours.copy()
    for _ in range(rounds):
        colours[where] = (evenly @ colours)[where]
    return colours


def _texture(vertices: Array, detail: Array, known: Array, unseen: Array) -> Array:
    """Detail for the unseen vertices, from patches at the same height. Print on a plain ground lends none."""
    strength = np.linalg.norm(detail[known], axis=1)
    limited = detail[known] * np.minimum(1, 2.5 * np.percentile(strength, 30) / (strength + 1e-6))[:, None]
    around, height = np.arctan2(vertices[:, 0], vertices[:, 2]), vertices[:, 1]
    flat = np.c_[around * np.median(np.hypot(*vertices[:, ::2].T)), height]
    cells = np.floor(flat[unseen] / PATCH + np.floor(height[unseen, None] / PATCH) * (0.5, 0))  # Laid like bricks.
    _, first, patch = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    shifts = np.random.default_rng(0).choice(flat[known, 0], len(first)) - flat[unseen[first], 0]
    apart, nearest = KDTree(flat[known]).query(flat[unseen] + np.outer(shifts[patch], (1, 0)))
    return limited[nearest] * (apart < PATCH / 4)[:, None]


def unseen_colours(
    mesh: Mesh, colours: Array, shown: Array, wanted: Array, evenly: sparse.csr_array, package: bool
) -> Array:
    """Colours (V, 3) with the `wanted` ones drawn from the `shown`. `evenly` averages each vertex's neighbours."""
    vertices, known, unseen, plain = mesh.vertices, np.flatnonzero(shown), np.flatnonzero(wanted), colours.copy()
    if not len(unseen):
        return plain
    # A package's colours go round it in bands. A toy's rim is in shadow, so its colours are taken from further in.
    some, stretch = (known[::5], (1, 4, 1)) if package else (known[::25], (0.3, 1, 0.3))
    near = KDTree(vertices[some] * stretch).query(vertices[unseen] * stretch, np.arange(min(40, len(some))) + 1)[1]
    plain[unseen] = np.median(colours[some][near], 1)
    plain = _smoothed(plain, evenly, 20, unseen)
    walls = ramp(np.abs(mesh.normals[unseen, 1:2]), 0.9, 0.7)
    plain[unseen] += walls * _texture(vertices, plain - _smoothed(plain, evenly, 25), known, unseen)
    return plain.clip(0, 1)
