"""A z-buffer rasteriser, and the geometry buffer that it fills for deferred shading."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array
from mvhoi.data.studio.mesh import Item, basis, cross, rigid, transform
from mvhoi.data.studio.textures import detail_noise
from mvhoi.vision.rotations import unit

NEAR, FAR = 0.03, 30.0  # metres


@dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole. Its space has x right, y up and z towards the viewer; whole pixel coordinates are pixel centres."""

    pose: Array  # (4, 4), from its space to the world
    focal: float  # pixels
    centre: Array  # (2,) the principal point
    size: tuple[int, int]  # width and height

    @classmethod
    def aimed(cls, eye: Array, target: Array, focal: float, size: tuple[int, int], up: Any = (0, 1, 0)) -> Self:
        back = unit(eye - target)
        return cls(rigid(basis(cross(back, cross(up, back)), back), eye), focal, (np.array(size) - 1) / 2, size)

    @property
    def view(self) -> Array:
        return np.linalg.inv(self.pose)

    @property
    def lens(self) -> tuple[float, float, float]:
        return float(self.focal), float(self.centre[0]), float(self.centre[1])

    def project(self, points: Array) -> Array:
        seen = transform(self.view, points)
        return self.centre + seen[..., :2] * (1, -1) * self.focal / np.maximum(-seen[..., 2:], 1e-3)

    def cropped(self, corner: Any, zoom: float, size: tuple[int, int]) -> Self:
        """The view of a window whose top left edge is at `corner`, enlarged."""
        return replace(self, focal=self.focal * zoom, centre=(self.centre + 0.5 - corner) * zoom - 0.5, size=size)

    def supersampled(self) -> Self:
        """With three pixels for every two, which needs even sides."""
        return self.cropped(0, 1.5, (self.size[0] * 3 // 2, self.size[1] * 3 // 2))


@kernel(fastmath=True, inline="always")
def _apply(matrix: Array, x: float, y: float, z: float, row: int) -> float:
    return matrix[row, 0] * x + matrix[row, 1] * y + matrix[row, 2] * z


@kernel(fastmath=True, inline="always")
def _edge(points: Array, a: int, b: int) -> tuple[float, float, float]:
    return (
        points[a, 1] * points[b, 2] - points[a, 2] * points[b, 1],
        points[a, 2] * points[b, 0] - points[a, 0] * points[b, 2],
        points[a, 0] * points[b, 1] - points[a, 1] * points[b, 0],
    )


@kernel(fastmath=True, error_model="numpy")
def rasterise(
    vertices: Array, faces: Array, matrix: Array, lens: tuple, nearness: Array, ids: Array, first: int
) -> Array:
    """Draw inverse depth and face numbers from `first`, and return the vertices as homogeneous pixels.

    Edge functions in homogeneous coordinates (Olano and Greer, 1997) need no clipping at the near plane.
    """
    height, width = nearness.shape
    points = np.empty((len(vertices), 5))
    for v in range(len(vertices)):
        x, y, z = vertices[v, 0], vertices[v, 1], vertices[v, 2]
        w = -_apply(matrix, x, y, z, 2) - matrix[2, 3]
        points[v, 0] = (_apply(matrix, x, y, z, 0) + matrix[0, 3]) * lens[0] + lens[1] * w
        points[v, 1] = -(_apply(matrix, x, y, z, 1) + matrix[1, 3]) * lens[0] + lens[2] * w
        points[v, 2], points[v, 3], points[v, 4] = w, points[v, 0] / max(w, 1e-4), points[v, 1] / max(w, 1e-4)
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        if max(points[a, 2], points[b, 2], points[c, 2]) < NEAR:
            continue
        left, right, top, bottom = 0.0, width - 1.0, 0.0, height - 1.0
        if min(points[a, 2], points[b, 2], points[c, 2]) > 1e-4:
            left = max(left, np.ceil(min(points[a, 3], points[b, 3], points[c, 3])))
            right = min(right, np.floor(max(points[a, 3], points[b, 3], points[c, 3])))
            top = max(top, np.ceil(min(points[a, 4], points[b, 4], points[c, 4])))
            bottom = min(bottom, np.floor(max(points[a, 4], points[b, 4], points[c, 4])))
        if left > right or top > bottom:
            continue
        edges = _edge(points, b, c), _edge(points, c, a), _edge(points, a, b)
        determinant = edges[0][0] * points[a, 0] + edges[0][1] * points[a, 1] + edges[0][2] * points[a, 2]
        if abs(determinant) < 1e-12:
            continue
        scale = 1 / determinant
        slope = (edges[0][0] + edges[1][0] + edges[2][0]) * scale
        for row in range(int(top), int(bottom) + 1):
            start, end, base = left, right, 0.0
            for edge in edges:
                step, value = edge[0] * scale, (edge[1] * row + edge[2]) * scale
                base += value
                if step > 1e-14:
                    start = max(start, np.ceil(-value / step - 1e-6))
                elif step < -1e-14:
                    end = min(end, np.floor(-value / step + 1e-6))
                elif value < 0:
                    end = -1.0
            if start <= end:
                for column in range(int(start), int(end) + 1):
                    near = base + slope * column
                    if nearness[row, column] < near < 1 / NEAR:
                        nearness[row, column], ids[row, column] = near, first + f
    return points


@kernel(fastmath=True, inline="always")
def _bilinear(texture: Array, u: float, v: float) -> tuple[float, float, float, float]:
    height, width = texture.shape[:2]
    x, y = (u + 64) * width - 0.5, (v + 64) * height - 0.5
    fx, fy = x - int(x), y - int(y)
    x0, x1, y0, y1 = (
        int(x) & (width - 1),
        (int(x) + 1) & (width - 1),
        int(y) & (height - 1),
        (int(y) + 1) & (height - 1),
    )
    a, b, c, d = (1 - fx) * (1 - fy) / 255, fx * (1 - fy) / 255, (1 - fx) * fy / 255, fx * fy / 255
    return (
        a * texture[y0, x0, 0] + b * texture[y0, x1, 0] + c * texture[y1, x0, 0] + d * texture[y1, x1, 0],
        a * texture[y0, x0, 1] + b * texture[y0, x1, 1] + c * texture[y1, x0, 1] + d * texture[y1, x1, 1],
        a * texture[y0, x0, 2] + b * texture[y0, x1, 2] + c * texture[y1, x0, 2] + d * texture[y1, x1, 2],
        a * texture[y0, x0, 3] + b * texture[y0, x1, 3] + c * texture[y1, x0, 3] + d * texture[y1, x1, 3],
    )


@kernel(fastmath=True, error_model="numpy")
def _interpolate(mesh: tuple, paint: tuple, lens: tuple, ids: Array, first: int, index: int, out: tuple) -> None:
    points, faces, normals, uv, matrix = mesh
    colours, texture, overlay, noise, mottle, bump, grain = paint
    owner, surface = out
    left, right, top, bottom = 0, ids.shape[1], 0, ids.shape[0]
    if points[:, 2].min() > 1e-4:
        left, right = max(left, int(points[:, 3].min())), min(right, int(points[:, 3].max()) + 1)
        top, bottom = max(top, int(points[:, 4].min())), min(bottom, int(points[:, 4].max()) + 1)
    varies = int(len(colours) > 1)
    for y in range(top, bottom):
        for x in range(left, right):
            f = ids[y, x] - first
            if f < 0 or f >= len(faces):
                continue
            a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
            ea, eb, ec = _edge(points, b, c), _edge(points, c, a), _edge(points, a, b)
            p, q, r = ea[0] * x + ea[1] * y + ea[2], eb[0] * x + eb[1] * y + eb[2], ec[0] * x + ec[1] * y + ec[2]
            total = 1 / (p + q + r)
            p, q, r = p * total, q * total, r * total
            mx = p * normals[a, 0] + q * normals[b, 0] + r * normals[c, 0]
            my = p * normals[a, 1] + q * normals[b, 1] + r * normals[c, 1]
            mz = p * normals[a, 2] + q * normals[b, 2] + r * normals[c, 2]
            nx, ny, nz = _apply(matrix, mx, my, mz, 0), _apply(matrix, mx, my, mz, 1), _apply(matrix, mx, my, mz, 2)
            scale = 1 / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-12)
            if nx * (lens[1] - x) + ny * (y - lens[2]) + nz * lens[0] < 0:  # Every surface has two sides.
                scale = -scale
            u, v = (
                p * uv[f, 0, 0] + q * uv[f, 1, 0] + r * uv[f, 2, 0],
                p * uv[f, 0, 1] + q * uv[f, 1, 1] + r * uv[f, 2, 1],
            )
            texel = _bilinear(texture, u, v) if len(texture) > 2 else (1.0, 1.0, 1.0, 0.0)
            rough = _bilinear(noise, u * grain, v * grain) if mottle + bump > 0 else (0.5, 0.5, 0.5, 0.5)
            a, b, c = a * varies, b * varies, c * varies
            for k in range(3):
                colour = (p * colours[a, k] + q * colours[b, k] + r * colours[c, k]) * texel[k]
                colour *= 1 + mottle * (4 * rough[0] - 2 + (2 * rough[3] - 1) * min(k, 1))
                surface[y, x, k] = (colour + (overlay[k] - colour) * texel[3]) ** 2
            surface[y, x, 3], surface[y, x, 4], surface[y, x, 5] = nx * scale, ny * scale, nz * scale
            surface[y, x, 6], surface[y, x, 7] = bump * (4 * rough[1] - 2), bump * (4 * rough[2] - 2)
            owner[y, x] = index


class GeometryBuffer:
    """What is nearest to a camera in each pixel."""

    def __init__(self, camera: Camera) -> None:
        shape = camera.size[::-1]
        self.camera = camera
        self.items: list[Item] = []
        self.nearness = np.full(shape, 1 / FAR, np.float32)  # inverse depth
        self.owner = np.zeros(shape, np.int32)  # an index into `items`
        self.surface = np.zeros((*shape, 8), np.float32)  # linear albedo, camera-space normal, and bump in x and y
        self.surface[..., 5] = 1

    def draw(self, items: list[Item]) -> None:
        view, lens, ids = self.camera.view, self.camera.lens, np.full(self.owner.shape, -1, np.int32)
        firsts = np.cumsum([0, *(len(item.mesh.faces) for item in items)])
        matrices = [view @ item.pose for item in items]
        projected = [
            rasterise(item.mesh.vertices, item.mesh.faces, matrix, lens, self.nearness, ids, first)
            for item, matrix, first in zip(items, matrices, firsts, strict=False)
        ]
        seen = np.zeros(firsts[-1] + 1, bool)
        seen[ids.ravel()] = True
        for item, matrix, first, points in zip(items, matrices, firsts, projected, strict=False):
            mesh, material = item.mesh, item.mesh.material
            if seen[first : first + len(mesh.faces)].any():
                footprint = mesh.uv_density * max(points[:, 2].mean(), 0.1) / self.camera.focal
                paint = (
                    np.ascontiguousarray(material.colour, np.float32).reshape(-1, 3),
                    _level(material.texture.levels, footprint),
                    np.asarray(material.overlay, np.float32),
                    _level(detail_noise().levels, footprint * material.grain),
                    *map(float, (material.mottle, material.bump, material.grain)),
                )
                geometry = points, mesh.faces, mesh.normals, mesh.uv, matrix
                _interpolate(geometry, paint, lens, ids, first, len(self.items), (self.owner, self.surface))
                self.items.append(item)


def _level(levels: tuple[Array, ...], footprint: float) -> Array:
    """The finest level of a mipmap that does not alias where a pixel covers `footprint` of the texture."""
    return next((level for level in levels if len(level) * footprint < 1.6), levels[-1])


def inverse_depth(items: list[Item], camera: Camera) -> Array:
    nearness, view = np.full(camera.size[::-1], 1 / FAR, np.float32), camera.view
    ids = np.empty(nearness.shape, np.int32)
    for item in items:
        rasterise(item.mesh.vertices, item.mesh.faces, view @ item.pose, camera.lens, nearness, ids, 0)
    return nearness
