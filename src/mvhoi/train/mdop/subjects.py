"""Objects that can be drawn in any pose: generated ones, and the user's meshes. Each fills the unit ball."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import trimesh

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array, Poses
from mvhoi.data.products import Model
from mvhoi.data.raycast import Light, draw, moved
from mvhoi.priors.states import HALF_SIDE
from mvhoi.vision.image import sample, times, to_float
from mvhoi.vision.raster import rasterise

MESH_SUFFIXES = frozenset({".glb", ".gltf", ".obj", ".ply"})


class Subject(Protocol):
    def draw(self, rotation: Array, distance: float, light: Light, size: int) -> tuple[Array, Array]:
        """In a state's window: premultiplied RGBA (size, size, 4), and the point seen at each pixel (size, size, 3)."""


@dataclass(frozen=True, eq=False)
class Generated:
    model: Model

    def draw(self, rotation: Array, distance: float, light: Light, size: int) -> tuple[Array, Array]:
        focal, centre = size / 2 / HALF_SIDE * distance, np.array([0, 0, -distance])
        picture, _, depth = draw(
            moved(self.model.parts, rotation, centre), self.model.tiles, light, (size, size), focal
        )
        along = (np.arange(size, dtype=np.float32) + 0.5 - size / 2) / np.float32(focal)
        depth = np.where(picture[..., 3] > 0, depth, 0).astype(np.float32)
        seen = np.dstack([depth * along, depth * -along[:, None], (distance - depth) * picture[..., 3]])
        return picture, seen @ rotation.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Array
    faces: Array  # each both ways round, since users' meshes are seldom wound consistently
    normals: Array  # of the faces
    paint: Array  # at each vertex, its colour (V, 3) or its pixel in the texture (V, 2)
    texture: Array | None

    def draw(self, rotation: Array, distance: float, light: Light, size: int) -> tuple[Array, Array]:
        middle, scale = np.full((1, 2), (size - 1) / 2), np.array([size / 2 / HALF_SIDE])
        pose = Poses(rotation[None], middle, scale, np.array([1 / distance]))
        raster = rasterise(self.vertices, self.faces, pose, (size, size))
        paint = raster.interpolate(self.paint)
        colour = paint if self.texture is None else to_float(sample(self.texture, paint % self.texture.shape[1::-1]))
        facing = np.maximum(self.normals @ (light.direction @ rotation), 0)[raster.face]
        shade = (light.ambient + (1 - light.ambient) * facing) * raster.covered
        picture = np.dstack([times(colour, shade) * light.colour, raster.covered]).astype(np.float32)
        return picture, raster.interpolate(self.vertices)


def find_meshes(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in MESH_SUFFIXES)
    if not found:
        raise InputError(f"{folder} holds no {', '.join(sorted(MESH_SUFFIXES))} file")
    return found


@lru_cache(64)
def load_mesh(path: Path) -> Mesh:
    """It is taken to stand along +y and to face +z, as in glTF."""
    try:
        mesh = trimesh.load_mesh(path, process=False)
        vertices = mesh.vertices - (mesh.vertices.min(0) + mesh.vertices.max(0)) / 2
    except Exception as error:  # Each format's parser raises errors of its own.
        raise InputError(f"{path} is not a mesh that can be read") from error
    radius, faces = np.linalg.norm(vertices, axis=1).max(), np.vstack([mesh.faces, mesh.faces[:, ::-1]])
    if not len(faces) or not 0 < radius < np.inf or faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError(f"{path} has no surface")
    visual, texture = mesh.visual, None
    material = getattr(visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if image is not None and visual.uv is not None:
        texture = np.asarray(image.convert("RGB"))
        paint = (visual.uv * (1, -1) + (0, 1)) * image.size * (1 - 1e-6)
    else:
        colours = visual.vertex_colors if material is None else material.main_color
        paint = np.broadcast_to(colours[..., :3] / 255, vertices.shape)
    normals = np.vstack([mesh.face_normals, -mesh.face_normals])
    return Mesh(np.asarray(vertices / radius), faces.astype(np.int32), normals, paint, texture)
