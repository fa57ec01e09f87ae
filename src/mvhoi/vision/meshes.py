"""The geometry of triangle meshes."""

import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array


@kernel(fastmath=True)
def vertex_normals(vertices: Array, faces: Array) -> Array:
    """Weighted by area, which keeps a large face flat beside its bevel."""
    normals = np.zeros(vertices.shape, np.float32)
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            value = (vertices[b, j] - vertices[a, j]) * (vertices[c, k] - vertices[a, k])
            value -= (vertices[b, k] - vertices[a, k]) * (vertices[c, j] - vertices[a, j])
            normals[a, i] += value
            normals[b, i] += value
            normals[c, i] += value
    for v in range(len(normals)):
        length = np.sqrt(normals[v, 0] ** 2 + normals[v, 1] ** 2 + normals[v, 2] ** 2) + 1e-18
        for i in range(3):
            normals[v, i] /= length
    return normals
