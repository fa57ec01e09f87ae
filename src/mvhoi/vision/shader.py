"""Drawing a product's surface by projective texture mapping: each pixel blends the photos that see it."""

from functools import cached_property

import cv2
import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import CLEAR, Array, Box, Poses, Product
from mvhoi.vision.image import push_pull, ramp, resize, times, to_bytes, to_float
from mvhoi.vision.masks import grow
from mvhoi.vision.meshes import neighbour_mean
from mvhoi.vision.raster import Raster, rasterise
from mvhoi.vision.shading import GBuffer

SHEEN = 0.12  # The opacity that reflections give even the clearest glass.
RIM = 3  # Pixels inside a cut-out's silhouette where alpha is edge coverage, and says nothing of opacity.
OPAQUE = 245  # 8-bit alpha. A cut-out that is above this everywhere inside its rim is drawn opaque.
SMOOTHING = 10  # Rounds, on the normals.
MIP_BIAS, MIN_MIP_SIDE = 0.3, 8  # Octaves added before the mipmap level is rounded down; the smallest side, in pixels.


@kernel(
    "i4[:,::1], f4[:,:,::1], i4[:,::1], f4[:,::1], f4[:,:,::1], u1[:,:,:,::1], f4[:,::1], f4[:,:,::1]", fastmath=True
)
def _albedo(
    face: Array, barycentrics: Array, faces: Array, weights: Array, uvs: Array, photos: Array, plain: Array, out: Array
) -> None:
    """Blend bilinear samples of the photos by the vertices' texture weights, and fill up with the `plain` colour."""
    last = photos.shape[1] - 1.001
    for y in range(face.shape[0]):
        for x in range(face.shape[1]):
            if face[y, x] < 0:
                continue
            a, b, c = faces[face[y, x], 0], faces[face[y, x], 1], faces[face[y, x], 2]
            p, q, r = barycentrics[y, x, 0], barycentrics[y, x, 1], barycentrics[y, x, 2]
            rest = 1.0  # The share that no view gives, which is opaque.
            for view in range(weights.shape[1]):
                weight = p * weights[a, view] + q * weights[b, view] + r * weights[c, view]
                if weight > 0:
                    u = min(max(p * uvs[view, a, 0] + q * uvs[view, b, 0] + r * uvs[view, c, 0], 0.0), last)
                    v = min(max(p * uvs[view, a, 1] + q * uvs[view, b, 1] + r * uvs[view, c, 1], 0.0), last)
                    i, j, rest = int(v), int(u), rest - weight
                    for k in range(4):
                        upper = photos[view, i, j, k] * (j + 1 - u) + photos[view, i, j + 1, k] * (u - j)
                        lower = photos[view, i + 1, j, k] * (j + 1 - u) + photos[view, i + 1, j + 1, k] * (u - j)
                        out[y, x, k] += weight * (upper * (i + 1 - v) + lower * (v - i)) / 255
            for k in range(3):
                out[y, x, k] += rest * (p * plain[a, k] + q * plain[b, k] + r * plain[c, k])
            out[y, x, 3] += rest


def _premultiplied(photo: Array, see_through: bool) -> Array:
    """A cut-out whose alpha is the material's opacity, extended beyond the silhouette as its colour is."""
    if not see_through or photo[inner := grow(photo[..., 3] > 127, -RIM), 3].min(initial=255) > OPAQUE:
        return np.dstack([photo[..., :3], np.full(photo.shape[:2], 255, np.uint8)])
    opacity = SHEEN + (1 - SHEEN) * push_pull(ramp(to_float(photo[..., 3]), CLEAR, 1), inner)
    return to_bytes(np.dstack([times(to_float(photo[..., :3]), opacity), opacity]))


class Shader:
    """Draws one product, caching the mipmap levels of its photos that it has needed."""

    def __init__(self, product: Product, see_through: bool = False) -> None:
        self._product, self._mipmaps = product, dict[int, tuple[Array, Array]]()
        if product.atlas.size:
            textures, self._uvs = [product.atlas], product.uvs[None]
        else:
            textures = [product.photos[photo] for photo in product.view_photo]
            self._uvs = (product.views.project(product.vertices)[..., :2] + 0.5) / product.photos.shape[1]
        self._textures = [_premultiplied(texture, see_through) for texture in textures]
        self._finish = np.c_[product.finish, np.ones(len(product.finish))].astype(np.float32)
        self.is_clear = any(texture[..., 3].min() < 255 for texture in self._textures)
        # The texels to a unit of the product, where they are densest.
        first, second = product.faces[:: len(product.faces) // 2000 + 1, :2].T
        steps, lengths = (
            np.linalg.norm(each[..., first, :] - each[..., second, :], axis=-1)
            for each in (self._uvs, product.vertices)
        )
        self._density = len(textures[0]) * np.percentile(steps / (lengths + 1e-9), 80) + 1e-9

    @cached_property
    def _normals(self) -> Array:
        """A mesh that was carved from voxels has ripples, which a highlight would show."""
        product, normals = self._product, self._product.normals
        mean = neighbour_mean(product.faces, np.ones(len(normals), np.float32))
        for _ in range(0 if product.atlas.size else SMOOTHING):
            normals = mean @ normals
        return normals.astype(np.float32)

    def _mipmap(self, scale: float) -> tuple[Array, Array]:
        """The mipmap level with about one texel to each drawn pixel, and each vertex's texture coordinates in it."""
        level = max(0, int(np.log2(self._density / scale) + MIP_BIAS))
        side = max(len(self._textures[0]) >> level, MIN_MIP_SIDE)
        if side not in self._mipmaps:
            textures = np.stack([resize(texture, side) for texture in self._textures])
            self._mipmaps[side] = textures, np.ascontiguousarray(self._uvs * side - 0.5, np.float32)
        return self._mipmaps[side]

    def _colours(self, raster: Raster, scale: float) -> Array:
        (textures, uvs), product = self._mipmap(scale), self._product
        out = np.zeros((*raster.face.shape, 4), np.float32)
        _albedo(raster.face, raster.barycentrics, product.faces, product.weights, uvs, textures, product.plain, out)
        return out

    def face_colours(self, faces: Array) -> Array:
        """(M, 4) the premultiplied colour in the middle of some faces."""
        middles = np.full((1, len(faces), 3), 1 / 3, np.float32)
        return self._colours(Raster(faces[None].astype(np.int32), middles, self._product.faces), self._density / 4)[0]

    def _raster(self, pose: Poses, box: Box, samples: int) -> tuple[Raster, Array]:
        width, height = int(box.width), int(box.height)
        pose = pose.in_crop(box, samples * width)
        raster = rasterise(self._product.vertices, self._product.faces, pose, (samples * width, samples * height))
        return raster, resize(self._colours(raster, pose.scale[0]), (width, height))

    def draw(self, pose: Poses, box: Box, samples: int = 2) -> Array:
        """Unlit, premultiplied float32 RGBA of a whole-pixel box, with `samples` by `samples` in each pixel."""
        return self._raster(pose, box, samples)[1]

    def g_buffer(self, pose: Poses, box: Box, samples: int = 2) -> GBuffer:
        """Likewise, with what shading needs."""
        raster, albedo = self._raster(pose, box, samples)
        centre, focal = box.to_crop(pose.centre[0], albedo.shape[1]), pose.scale[0] / max(pose.perspective[0], 1e-3)
        normals = cv2.transform(raster.interpolate(self._normals, samples), pose.rotation[0])
        finish = raster.interpolate(self._finish, samples)
        return GBuffer(albedo, normals, finish, (float(centre[0]), float(centre[1]), float(focal)))
