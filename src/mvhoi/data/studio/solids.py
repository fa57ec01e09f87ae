"""The primitives from which products, furniture and accessories are built."""

from functools import cache
from typing import Any

import numpy as np

from mvhoi.core.types import Array
from mvhoi.data.studio.mesh import Material, Mesh, rotation
from mvhoi.vision.rotations import unit

# Front, right, back, left, top and bottom.
SIDES = np.array(
    [rotation(np.pi / 2 * np.array(turn)) for turn in [(0, k, 0) for k in range(4)] + [(-1, 0, 0), (1, 0, 0)]]
)
SIDES = SIDES.round()
# Where each of them lies in a print, as left, top, width and height.
PANELS = np.array([(0, 0, 7, 10), (7, 0, 3, 10), (10, 0, 7, 10), (17, 0, 3, 10), (0, 0, 7, 4), (10, 6, 7, 4)]) / (
    20,
    10,
    20,
    10,
)


@cache
def grid_faces(rows: int, columns: int, closed: bool = False) -> Array:
    index = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    if closed:
        index = np.c_[index, index[:, 0]]
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)


def sheet(points: Array, material: Material, closed: bool = False, repeats: Any = (1, 1), v: Any = None) -> Mesh:
    """A grid of points (rows, columns, 3), its rows from the bottom up. `closed` joins its last column to its first."""
    rows, columns = points.shape[:2]
    uv = np.empty((rows, columns + closed, 2), np.float32)
    uv[..., 0] = np.arange(columns + closed) / (columns + closed - 1) * repeats[0]
    uv[..., 1] = (1 - (np.arange(rows) / (rows - 1) if v is None else v))[:, None] * repeats[1]
    corners = uv.reshape(-1, 2)[grid_faces(rows, columns + closed)]
    return Mesh.of(points.reshape(-1, 3), grid_faces(rows, columns, closed), corners, material)


def loft(profile: Any, material: Material, depth: Any = 1.0, squareness: float = 2.0, sides: int = 28) -> Mesh:
    """A generalised cylinder about y, through (radius, height) pairs. Its section is a superellipse, `depth` as deep
    as it is wide."""
    radius, height = np.asarray(profile, float).T
    angle = np.arange(sides) * 2 * np.pi / sides - 0.35 * np.pi
    x, z = np.sin(angle), np.cos(angle)
    reach = (np.abs(x) ** squareness + np.abs(z) ** squareness) ** (-1 / squareness)
    points = np.empty((len(radius), sides, 3))
    points[..., 0], points[..., 2] = np.outer(radius, x * reach), np.outer(radius * depth, z * reach)
    points[..., 1] = height[:, None]
    return sheet(points, material, True, (1, 1), 0.01 + 0.98 * (height - height.min()) / (np.ptp(height) + 1e-9))


def cylinder(radius: float, bottom: float, top: float, material: Material, taper: float = 1.0, **section: Any) -> Mesh:
    bevel, upper = min(0.12 * radius, 0.2 * (top - bottom)), radius * taper
    profile = [(0, bottom), (radius - bevel, bottom), (radius, bottom + bevel), (upper, top - bevel)]
    return loft([*profile, (upper - bevel, top), (0, top)], material, **section)


def ellipsoid(radii: Any, material: Material, squareness: float = 2.0) -> Mesh:
    angle = np.linspace(0, np.pi, 13)
    profile = np.c_[np.abs(np.sin(angle)) ** (2 / squareness) * radii[0], -np.cos(angle) * radii[1]]
    return loft(profile, material, radii[2] / radii[0], squareness, 20)


def tube(path: Array, radius: Any, material: Material, flat: float = 1.0) -> Mesh:
    """Swept along a path (N, 3) that lies near the xy plane, and `flat` times as wide in z."""
    tangent = unit(np.gradient(path, axis=0))
    normal = unit(np.c_[-tangent[:, 1], tangent[:, 0], np.zeros(len(path))])
    angle = np.arange(10)[:, None] * np.pi / 5
    ring = normal[:, None] * np.cos(angle) + np.array([0, 0, flat]) * np.sin(angle)
    points = path[:, None] + ring * np.reshape(radius, (-1, 1, 1))
    ends = np.repeat(path[[0, -1], None], 10, 1)
    return sheet(np.concatenate([ends[:1], points, ends[1:]]), material, True)


def arc(width: float, height: float, start: float = -90, end: float = 90) -> Array:
    angle = np.radians(np.linspace(start, end, 13))
    return np.c_[width * np.cos(angle), height * np.sin(angle), np.zeros(13)]


def box(half: Any, material: Material, bevel: float = 0.001, tile: float | None = None) -> Mesh:
    """A box with rounded edges. Its texture is a print, or else repeats every `tile` metres."""
    half = np.asarray(half, float)
    bevel = min(bevel, 0.95 * half.min())
    spans = half @ np.abs(SIDES)
    steps = spans[:, :2, None] * np.array([-1, -1, 1, 1]) + bevel * np.array([0, 1, -1, 0])
    local: Array = np.empty((6, 4, 4, 3))
    local[..., 0], local[..., 1], local[..., 2] = steps[:, 0, None], steps[:, 1, :, None], spans[:, 2, None, None]
    local = local.reshape(6, 16, 3)
    points = (local @ SIDES.mT).reshape(-1, 3)
    core = points.clip(bevel - half, half - bevel)
    normals = unit(points - core)
    flat = local[..., :2] * (1, -1)
    uv = flat / tile if tile else PANELS[:, None, :2] + PANELS[:, None, 2:] * (0.5 + 0.49 * flat / spans[:, None, :2])
    faces = (grid_faces(4, 4) + 16 * np.arange(6, dtype=np.int32)[:, None, None]).reshape(-1, 3)
    corners = uv.reshape(-1, 2)[faces].astype(np.float32)
    return Mesh((core + bevel * normals).astype(np.float32), normals.astype(np.float32), faces, corners, material)


def panel(half: Any, material: Material, repeats: Any = (1, 1)) -> Mesh:
    """A rectangle of these half sizes, facing +z."""
    width, height = half
    points = np.array([[(-width, -height, 0), (width, -height, 0)], [(-width, height, 0), (width, height, 0)]])
    return sheet(points, material, repeats=repeats)
