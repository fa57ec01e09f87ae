"""A z-buffer rasteriser with back-face culling and perspective-correct barycentric interpolation."""

from dataclasses import dataclass

import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array, Poses
from mvhoi.vision.image import push_pull

MIN_PERSPECTIVE = 1e-3  # Inverse camera distance. At 0, which is orthographic, all inverse depths would be equal.


@kernel("f8[:,::1], f8[::1], i4[:,::1], i8, f8[:,::1], i4[:,::1], f4[:,:,::1]")
def _z_buffer(
    points: Array, inverse_depth: Array, faces: Array, side: int, nearest: Array, face: Array, barycentrics: Array
) -> None:
    height, width = face.shape
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        ax, ay, bx, by, cx, cy = points[a, 0], points[a, 1], points[b, 0], points[b, 1], points[c, 0], points[c, 1]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if side * area > -1e-12:  # y runs down here, which flips the sign.
            continue
        for y in range(max(int(np.ceil(min(ay, by, cy))), 0), min(int(np.floor(max(ay, by, cy))) + 1, height)):
            for x in range(max(int(np.ceil(min(ax, bx, cx))), 0), min(int(np.floor(max(ax, bx, cx))) + 1, width)):
                u = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area
                v = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area
                if min(u, v, 1 - u - v) < -1e-9:
                    continue
                u, v, w = u * inverse_depth[a], v * inverse_depth[b], (1 - u - v) * inverse_depth[c]
                near = u + v + w
                if near > nearest[y, x]:
                    nearest[y, x], face[y, x] = near, f
                    barycentrics[y, x, 0], barycentrics[y, x, 1], barycentrics[y, x, 2] = u / near, v / near, w / near


@kernel("i4[:,::1], f4[:,:,::1], i4[:,::1], f4[:,::1], i8")
def _interpolate(face: Array, barycentrics: Array, faces: Array, values: Array, samples: int) -> Array:
    out = np.zeros((face.shape[0] // samples, face.shape[1] // samples, values.shape[1]), np.float32)
    share = np.float32(1 / samples**2)
    for y in range(face.shape[0]):
        for x in range(face.shape[1]):
            f = face[y, x]
            if f >= 0:
                a, b, c, row, column = faces[f, 0], faces[f, 1], faces[f, 2], y // samples, x // samples
                p, q, r = share * barycentrics[y, x, 0], share * barycentrics[y, x, 1], share * barycentrics[y, x, 2]
                for k in range(values.shape[1]):
                    out[row, column, k] += p * values[a, k] + q * values[b, k] + r * values[c, k]
    return out


@dataclass(frozen=True, eq=False)
class Raster:
    """The visible face and its barycentric coordinates at each pixel."""

    face: Array  # (H, W) int32, -1 where there is none
    barycentrics: Array  # (H, W, 3), the weights of that face's corners
    faces: Array

    @property
    def covered(self) -> Array:
        return self.face >= 0

    def interpolate(self, values: Array, samples: int = 1) -> Array:
        """Values (V, C) at the vertices to float32 (H, W, C), zero off the mesh; or so many times smaller."""
        return _interpolate(self.face, self.barycentrics, self.faces, np.ascontiguousarray(values, np.float32), samples)


def _raster(points: Array, inverse_depth: Array, faces: Array, size: tuple[int, int], side: int) -> Raster:
    """`side` is 1 to draw the front faces, and -1 for the back ones."""
    face, barycentrics = np.full(size[::-1], -1, np.int32), np.zeros((*size[::-1], 3), np.float32)
    _z_buffer(points, inverse_depth, faces, side, np.zeros(face.shape), face, barycentrics)
    return Raster(face, barycentrics, faces)


def rasterise(vertices: Array, faces: Array, pose: Poses, size: tuple[int, int]) -> Raster:
    """Draw a mesh in one pose, into a picture of this width and height."""
    points = pose.project(vertices)[0]
    # Inverse depth, unlike depth, is linear in screen space.
    inverse_depth = 1 / (1 - max(pose.perspective[0], MIN_PERSPECTIVE) * points[:, 2])
    return _raster(points, inverse_depth, faces, size, 1)


def depth_span(vertices: Array, faces: Array, pose: Poses, size: tuple[int, int]) -> tuple[Array, Array, Array]:
    """The z of a closed mesh's nearest and farthest surfaces, carried on beyond its outline; and what it covers."""
    points, spans = pose.project(vertices)[0], []
    for sign in 1, -1:
        raster = _raster(points, 1 / (1 - sign * MIN_PERSPECTIVE * points[:, 2]), faces, size, sign)
        spans.append(push_pull(raster.interpolate(points[:, 2:])[..., 0], raster.covered.astype(np.float32)))
    return spans[0], spans[1], raster.covered
