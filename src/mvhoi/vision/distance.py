"""A signed distance field on a grid, for any soup of triangles."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import label

from mvhoi.core.kernels import kernel, subroutine
from mvhoi.core.types import Array

CELLS = 70_000  # About how many the grid has.


class Field(NamedTuple):
    values: Array  # negative inside
    origin: Array
    step: float


@kernel(fastmath=True, inline="always")
def _offer(nearest: Array, i: int, j: int, k: int, x: float, y: float, z: float) -> None:
    square = (x - i) ** 2 + (y - j) ** 2 + (z - k) ** 2
    if square < nearest[i, j, k, 3]:
        nearest[i, j, k, 0], nearest[i, j, k, 1], nearest[i, j, k, 2], nearest[i, j, k, 3] = x, y, z, square


@subroutine(fastmath=True)
def _edge(t: Array, e: int) -> float:
    """The length of a triangle's edge that ends at this corner."""
    return np.sqrt((t[e, 0] - t[e - 1, 0]) ** 2 + (t[e, 1] - t[e - 1, 1]) ** 2 + (t[e, 2] - t[e - 1, 2]) ** 2)


@kernel("f4[:,:,:,::1], f8[:,:,::1]", fastmath=True)
def _seed(nearest: Array, corners: Array) -> None:
    """Give the cells that the triangles cross their nearest point on them."""
    for face in range(len(corners)):
        t = corners[face]
        lengths = _edge(t, 0), _edge(t, 1), _edge(t, 2)
        shortest = 0 if lengths[0] <= min(lengths[1], lengths[2]) else 1 if lengths[1] <= lengths[2] else 2
        a, b, c = t[shortest - 2], t[shortest - 1], t[shortest]
        rows, columns = int(2 * max(lengths)) + 1, int(2 * lengths[shortest]) + 1
        for row in range(rows + 1):
            for column in range(columns + 1):
                r = row / rows * column / columns
                p, q = 1 - row / rows, row / rows - r
                x, y, z = p * a[0] + q * b[0] + r * c[0], p * a[1] + q * b[1] + r * c[1], p * a[2] + q * b[2] + r * c[2]
                _offer(nearest, int(x + 0.5), int(y + 0.5), int(z + 0.5), x, y, z)


@kernel("f4[:,:,:,::1]", fastmath=True)
def _propagate(nearest: Array) -> None:
    """A vector distance transform: sweeps pass each cell's nearest point on to its neighbours."""
    nx, ny, nz = nearest.shape[:3]
    for sweep in (0, 7, 3, 4, 5, 2):
        di, dj, dk = 1 - 2 * (sweep & 1), 1 - (sweep & 2), 1 - (sweep & 4) // 2
        for i in range(nx) if di > 0 else range(nx - 1, -1, -1):
            for j in range(ny) if dj > 0 else range(ny - 1, -1, -1):
                for k in range(nz) if dk > 0 else range(nz - 1, -1, -1):
                    for a, b, c in ((i - di, j, k), (i, j - dj, k), (i, j, k - dk)):
                        if 0 <= a < nx and 0 <= b < ny and 0 <= c < nz:
                            _offer(nearest, i, j, k, nearest[a, b, c, 0], nearest[a, b, c, 1], nearest[a, b, c, 2])


def distance_field(corners: Array, margin: float) -> Field:
    """Of triangles (F, 3, 3), on a grid that reaches this far beyond them."""
    low, high = corners.min((0, 1)).astype(float) - margin, corners.max((0, 1)).astype(float) + margin
    step = float(np.prod(high - low) / CELLS) ** (1 / 3)
    nearest = np.full((*np.ceil((high - low) / step).astype(int) + 1, 4), 1e4, np.float32)
    nearest[..., 3] = 1e8
    _seed(nearest, (corners - low) / step)
    regions = label(nearest[..., 3] > 1)[0]
    _propagate(nearest)
    inside = (regions > 0) & (regions != regions[0, 0, 0])
    return Field((np.sqrt(nearest[..., 3]) * np.where(inside, -step, step)).astype(np.float32), low, step)


@subroutine(fastmath=True)
def distance(field: Field, x: float, y: float, z: float) -> float:
    """Trilinear within the grid, and growing with the distance from it outside."""
    values, origin, step = field
    x, y, z = (x - origin[0]) / step, (y - origin[1]) / step, (z - origin[2]) / step
    u, v = min(max(x, 0.0), values.shape[0] - 1.001), min(max(y, 0.0), values.shape[1] - 1.001)
    w = min(max(z, 0.0), values.shape[2] - 1.001)
    total = step * np.sqrt((x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2)
    i, j, k = int(u), int(v), int(w)
    for a in range(2):
        for b in range(2):
            share = abs(1 - a - (u - i)) * abs(1 - b - (v - j))
            total += share * (values[i + a, j + b, k] * (1 - w + k) + values[i + a, j + b, k + 1] * (w - k))
    return total


@kernel(fastmath=True)
def _distances(field: Field, points: Array, out: Array) -> None:
    for p in range(len(points)):
        out[p] = distance(field, points[p, 0], points[p, 1], points[p, 2])


def distances(field: Field, points: Array) -> Array:
    """Of points (..., 3)."""
    out = np.empty(points.shape[:-1])
    _distances(field, np.ascontiguousarray(points, float).reshape(-1, 3), out.reshape(-1))
    return out


@kernel(fastmath=True)
def cast(field: Field, through: Array, direction: Array) -> float:
    """Sphere tracing along a line from far behind `through`: the offset from that point of the first hit, or 1."""
    offset = -0.4
    while offset < 0.4:
        x, y, z = (
            through[0] + offset * direction[0],
            through[1] + offset * direction[1],
            through[2] + offset * direction[2],
        )
        gap = distance(field, x, y, z)
        if gap < 0.7 * field.step:
            return offset + gap
        offset += 0.6 * gap
    return 1.0
