"""A product as a GLB file, with its colours baked into one texture by drawing it along the six axes."""

import io

import numpy as np
from PIL import Image

from mvhoi.core.parallel import mapped
from mvhoi.core.types import Array, Box, Poses, Product
from mvhoi.media.storage import USUAL_METRES
from mvhoi.product.cameras.angles import camera_rotations
from mvhoi.vision.image import push_pull, sample_points, to_bytes
from mvhoi.vision.raster import rasterise
from mvhoi.vision.shader import Shader

SIDE = 1024  # Of each view. They lie in two rows of three, over a swatch for each face that none shows.
AXES = np.radians([(0, 0, 0), (90, 0, 0), (180, 0, 0), (270, 0, 0), (0, 90, 0), (0, -90, 0)])
SWATCH = 2  # Texels a side.
LEAST_FACING, DEPTH_BIAS = 0.25, 0.015  # A cosine; and product units behind the surface that a view shows.


def _view(product: Product, shader: Shader, pose: Poses) -> tuple[Array, Array, Array]:
    """A picture, the faces' corners in it (F, 3, 2), and how squarely it shows each face."""
    layer, points = shader.draw(pose, Box(0, 0, SIDE, SIDE), 1), pose.project(product.vertices)[0]
    raster, corners = rasterise(product.vertices, product.faces, pose, (SIDE, SIDE)), points[product.faces]
    nearest = np.where(raster.covered, raster.interpolate(points[:, 2:])[..., 0], np.float32(-9))
    shown = sample_points(nearest, corners.mean(1)[:, :2]) < corners[..., 2].mean(1) + DEPTH_BIAS
    facing = product.normals[product.faces].mean(1) @ pose.rotation[0, 2]
    return to_bytes(push_pull(np.ascontiguousarray(layer[..., :3]), raster.covered)), corners[..., :2], facing * shown


def _baked(product: Product) -> tuple[Array, Array]:
    """The texture, and the pixels (F, 3, 2) of the faces' corners in it."""
    shader, count, scale = Shader(product), len(AXES), 0.49 * SIDE / np.abs(product.vertices).max()
    poses = Poses(camera_rotations(AXES), np.full((count, 2), SIDE / 2), np.full(count, scale), np.zeros(count))
    pictures, corners, facing = zip(*mapped(lambda i: _view(product, shader, poses[i]), range(count)), strict=True)
    best, hidden = np.argmax(facing, 0), np.flatnonzero(np.max(facing, 0) < LEAST_FACING)
    pixels = np.array(corners)[best, np.arange(len(best))] + SIDE * np.c_[best % 3, best // 3][:, None]
    rows, columns = np.divmod(np.arange(len(hidden)), across := 3 * SIDE // SWATCH)
    swatches = np.zeros((len(hidden) // across + 1, across, 3), np.uint8)
    swatches[rows, columns] = to_bytes(shader.face_colours(hidden)[:, :3]) if len(hidden) else 0
    pixels[hidden] = ((np.c_[columns, rows] + 0.5) * SWATCH - 0.5 + (0, 2 * SIDE))[:, None]
    below = swatches.repeat(SWATCH, 0).repeat(SWATCH, 1)
    return np.vstack([np.hstack(pictures[:3]), np.hstack(pictures[3:]), below]), pixels


def as_glb(product: Product) -> bytes:
    """In metres, standing along +y and facing +z."""
    import trimesh

    texture, pixels = _baked(product)
    corners, faces = np.unique(np.c_[product.faces.ravel(), pixels.reshape(-1, 2)], axis=0, return_inverse=True)
    vertices, uvs = corners[:, 0].astype(int), (corners[:, 1:] + 0.5) / texture.shape[1::-1] * (1, -1) + (0, 1)
    Image.fromarray(texture).save(saved := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    gloss, metal = np.median(product.finish, 0).tolist()
    material = trimesh.visual.material.PBRMaterial(
        baseColorTexture=Image.open(saved), roughnessFactor=1 - gloss, metallicFactor=metal
    )
    mesh = trimesh.Trimesh(
        product.vertices[vertices] * (product.metres or USUAL_METRES),
        faces.reshape(-1, 3),
        vertex_normals=product.normals[vertices],
        visual=trimesh.visual.TextureVisuals(uvs, material),
        process=False,
    )
    return trimesh.exchange.gltf.export_glb(mesh, include_normals=True)
