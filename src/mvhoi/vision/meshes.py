"""The geometry of triangle meshes."""

import numpy as np
from scipy import sparse

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array


@kernel("f4[:,::1], i4[:,::1], f4[:,::1]", fastmath=True)
def _add_normals(vertices: Array, faces: Array, normals: Array) -> None:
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


def vertex_normals(vertices: Array, faces: Array) -> Array:
    """Weighted by area, which keeps a large face flat beside its bevel."""
    _add_normals(np.ascontiguousarray(vertices, np.float32), faces, normals := np.zeros(vertices.shape, np.float32))
    return normals


def _cubes(vertices: Array, side: float) -> Array:
    """A number for each vertex, which those in one cube of a grid share."""
    cells = ((vertices - vertices.min(0)) / side).round().astype(np.int64)
    return np.unique(np.ravel_multi_index(cells.T, cells.max(0) + 1), return_inverse=True)[1]


def clustered(vertices: Array, faces: Array, uvs: Array, side: float) -> tuple[Array, Array, Array]:
    """Vertex clustering, which keeps a texture's seams. Gives new vertices and faces, and each vertex's original."""
    cubes, patches = _cubes(vertices, side), (uvs * 63).astype(int) @ (64, 1)
    places = np.stack([np.bincount(cubes, axis) for axis in vertices.T], 1) / np.bincount(cubes)[:, None]
    _, first, merged = np.unique(cubes * 64**2 + patches, return_index=True, return_inverse=True)
    return places[cubes[first]], merged[faces[(cubes[faces] != cubes[np.roll(faces, 1, 1)]).all(1)]], first


def is_solid(vertices: Array, faces: Array) -> bool:
    """Whether every edge has a face on each side, and the faces look outwards."""
    welded = _cubes(vertices, 1e-5 * np.ptp(vertices))[faces]
    following = np.roll(welded, 1, 1)
    forwards, backwards = np.sort(welded << 32 | following, None), np.sort(following << 32 | welded, None)
    return np.array_equal(forwards, backwards) and np.linalg.det(vertices[faces]).sum() > 0


def neighbour_mean(faces: Array, affinity: Array) -> sparse.csr_array:
    """The matrix that replaces each vertex by the mean of itself and its neighbours, weighted by `affinity` (V,)."""
    first, second = faces.ravel(), np.roll(faces, 1, 1).ravel()
    edges = sparse.csr_array((affinity[second], (first, second)), (len(affinity),) * 2) + sparse.diags_array(affinity)
    return (sparse.diags_array(1 / edges.sum(1)) @ edges).tocsr()
