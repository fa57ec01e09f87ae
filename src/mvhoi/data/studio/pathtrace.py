"""The same scenes path-traced by Mitsuba 3, for true shadows, reflections and refraction."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import mitsuba as mi
import numpy as np

from mvhoi.core.types import Array
from mvhoi.data.studio.mesh import BLANK, Item, Material, Mesh, transform
from mvhoi.data.studio.raster import Camera, GeometryBuffer
from mvhoi.data.studio.rooms import CEILING
from mvhoi.data.studio.shading import Lighting
from mvhoi.data.studio.textures import detail_noise

BOUNCES, LAMP_DISTANCE, ATLAS = 7, 1.3, 2048  # metres from the subject; pixels
DENOISING = (1, 2)  # the tap spacing of each pass, in pixels


def _bitmap(values: Array, repeats: float = 1.0) -> dict[str, Any]:
    scale = mi.ScalarTransform4f().scale([repeats, repeats, 1])
    return {
        "type": "bitmap",
        "bitmap": mi.Bitmap(np.ascontiguousarray(values, np.float32)),
        "raw": True,
        "to_uv": scale,
    }


def _unwrapped(mesh: Mesh) -> Array:
    """Skin's vertex colours, nails and mottling as one texture, by rasterising the mesh in texture space."""
    corners, material = mesh.uv.reshape(-1, 2), mesh.material
    colours = material.colour[mesh.faces.ravel()]
    flat = Mesh.of(
        np.c_[corners * (1, -1), -np.ones(len(corners))],
        np.arange(len(corners)).reshape(-1, 3),
        mesh.uv,
        replace(material, colour=colours),
    )
    buffer = GeometryBuffer(Camera(np.eye(4), ATLAS, np.full(2, -0.5), (ATLAS, ATLAS)))
    buffer.draw([Item(flat, np.eye(4))])
    albedo = np.ascontiguousarray(buffer.surface[..., :3])
    return np.where(buffer.nearness[..., None] > 0.5, albedo, cv2.dilate(albedo, np.ones((7, 7))))


def _describe(mesh: Mesh) -> dict[str, Any]:
    material = mesh.material
    colour = np.square(np.asarray(material.colour, float)).clip(0, 0.95)
    if material.glass:
        return {"type": "thindielectric", "specular_transmittance": {"type": "rgb", "value": np.sqrt(colour)}}
    if colour.ndim == 2:
        base = (
            _bitmap(_unwrapped(mesh).clip(0, 0.95))
            if material.scatter
            else {"type": "mesh_attribute", "name": "vertex_colour"}
        )
    elif material.texture is BLANK:
        base = {"type": "rgb", "value": colour}
    else:
        base = _bitmap(np.square(material.texture.levels[0][..., :3] / np.float32(255)) * colour)
    bsdf = {
        "type": "principled",
        "base_color": base,
        "metallic": float(material.metal),
        "roughness": (0.62 - 0.54 * material.gloss) ** 0.75,
        "specular": min(0.08 + 0.8 * material.gloss, 0.5),
    }
    if material.bump > 0.1:
        slopes = material.bump * (detail_noise().levels[0][..., 1:3] / 64 - 2)
        normals = np.dstack([slopes, np.ones(slopes.shape[:2])]) / np.sqrt(1 + np.square(slopes).sum(2, keepdims=True))
        bsdf = {"type": "normalmap", "normalmap": _bitmap(0.5 + 0.5 * normals, material.grain), "bsdf": bsdf}
    return {"type": "twosided", "bsdf": bsdf}


@lru_cache(512)
def _bsdf_slot(material: Material) -> list[Any]:
    """Where a material's BSDF is kept, since a skinned mesh is new in each frame and its material is not."""
    return []


def _shape(item: Item) -> Any:
    mesh, triangles = item.mesh, transform(item.pose, item.mesh.vertices).astype(np.float32)[item.mesh.faces]
    solid = np.square(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])).sum(1) > 1e-19
    corners = mesh.faces[solid].ravel()
    if not (slot := _bsdf_slot(mesh.material)):
        slot.append(mi.load_dict(_describe(mesh)))
    properties = mi.Properties()
    properties["bsdf"] = slot[0]
    shape = mi.Mesh(
        "", len(corners), len(corners) // 3, props=properties, has_vertex_normals=True, has_vertex_texcoords=True
    )
    if np.ndim(mesh.material.colour) == 2:
        shape.add_attribute("vertex_colour", 3, np.square(mesh.material.colour[corners]).ravel())
    parameters = mi.traverse(shape)
    parameters["vertex_positions"] = triangles[solid].ravel()
    parameters["faces"] = np.arange(len(corners), dtype=np.uint32)
    parameters["vertex_texcoords"] = mesh.uv[solid].ravel()
    parameters.update()
    # Moving the vertices makes Mitsuba compute normals of its own, so ours go in afterwards.
    parameters["vertex_normals"] = (mesh.normals @ item.pose[:3, :3].T)[corners].astype(np.float32).ravel()
    parameters.update()
    return shape


def _lamps(lighting: Lighting, subject: Array) -> list[dict[str, Any]]:
    """A disc for each light that gives the subject the same irradiance, and a sky in place of the ceiling."""
    lamps: list[dict[str, Any]] = [
        {"type": "constant", "radiance": {"type": "rgb", "value": 1.6 * lighting.ambient[0]}}
    ]
    for direction, colour, spread in zip(
        lighting.directions, lighting.colours, (lighting.softness, 0.4, 0.2), strict=True
    ):
        if colour.any():
            place = mi.ScalarTransform4f().look_at(subject + LAMP_DISTANCE * direction, subject, [0.6, 0, 0.8])
            emitter = {"type": "area", "radiance": {"type": "rgb", "value": colour / spread**2}}
            lamps.append(
                {
                    "type": "disk",
                    "to_world": place.scale(LAMP_DISTANCE * spread),
                    "emitter": emitter,
                    "bsdf": {"type": "null"},
                }
            )
    return lamps


def _denoised(radiance: Array, buffer: GeometryBuffer) -> Array:
    """An edge-avoiding a-trous filter on the illumination, guided by the rasterised albedo, normals and depth."""
    size = radiance.shape[1::-1]
    albedo, normals = (
        cv2.resize(np.ascontiguousarray(buffer.surface[..., k : k + 3]), size, interpolation=cv2.INTER_AREA)
        for k in (0, 3)
    )
    clear = np.array([item.mesh.material.glass > 0 for item in buffer.items], np.float32)[buffer.owner]
    clear, nearness = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (clear, buffer.nearness))
    guide = np.dstack([5 * normals, 60 * np.log(nearness), 5 * np.sqrt(albedo), 5 * clear])
    albedo += 0.03
    light = radiance / albedo
    for spacing in DENOISING:
        total, weights = light.copy(), np.ones_like(clear)
        for y, x in ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)):
            other, value = (np.roll(image, (spacing * y, spacing * x), (0, 1)) for image in (guide, light))
            weight = np.exp(-np.square(other - guide).sum(2)) * (1 - clear * (spacing > 1)) * 0.6
            total, weights = total + weight[..., None] * value, weights + weight
        light = total / weights[..., None]
    return light * albedo


def trace(
    items: list[Item], buffer: GeometryBuffer, lighting: Lighting, subject: Array, samples: int, seed: int
) -> Array:
    """Linear radiance of the view that `shading.render` rasterised into `buffer`."""
    mi.set_variant("scalar_rgb")
    camera = buffer.camera
    width, height = (side * 2 // 3 for side in camera.size)
    sensor = {
        "type": "perspective",
        "fov": np.degrees(2 * np.arctan(camera.size[0] / 2 / camera.focal)),
        "to_world": mi.ScalarTransform4f((camera.pose @ np.diag([-1, 1, -1, 1])).tolist()),
        "near_clip": 0.03,
        "film": {"type": "hdrfilm", "width": width, "height": height, "rfilter": {"type": "box"}},
        "sampler": {"type": "multijitter"},
    }
    shapes = [_shape(item) for item in items if item.pose[1, 3] < CEILING]
    parts = [
        sensor,
        {"type": "path", "max_depth": BOUNCES, "rr_depth": 2, "hide_emitters": True},
        *shapes,
        *_lamps(lighting, subject),
    ]
    scene = mi.load_dict({"type": "scene"} | {f"part{number}": part for number, part in enumerate(parts)})
    ceiling = np.array([item.pose[1, 3] >= CEILING for item in buffer.items], np.float32)[buffer.owner]
    sky = cv2.resize(ceiling, (width, height), interpolation=cv2.INTER_AREA)[..., None] * np.float32(
        0.5 * lighting.ambient[0]
    )
    return _denoised(np.array(mi.render(scene, spp=samples, seed=seed)).clip(0, 4) + sky, buffer)
