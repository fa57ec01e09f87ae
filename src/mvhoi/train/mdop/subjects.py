"""Objects that can be drawn in any pose: generated ones, and the user's meshes. Each fills the unit ball."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import trimesh

from mvhoi.core.errors import InputError
from mvhoi.core.types import Y_UP, Array, Mesh
from mvhoi.data.products import Model
from mvhoi.data.raycast import Light, draw, moved
from mvhoi.data.studio import products as studio
from mvhoi.data.studio.cutouts import camera_at, drawn
from mvhoi.data.studio.shading import Lighting
from mvhoi.priors.states import HALF_SIDE, ball_pose
from mvhoi.vision.image import pixel_grid, sample, times, to_float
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
class Staged:
    """One of the studio's wares, with its gloss, glass and shadows."""

    model: studio.Model
    lighting: Lighting

    def draw(self, rotation: Array, distance: float, light: Light, size: int) -> tuple[Array, Array]:
        radius = float(np.linalg.norm(self.model.points, axis=1).max())
        camera = camera_at(distance * radius, size / 2 / HALF_SIDE / radius, size)
        lighting = replace(self.lighting, directions=np.vstack([light.direction, self.lighting.directions[1:]]))
        truth = drawn(self.model, rotation, camera, lighting)
        own = times(truth.radiance - 1 + truth.alpha[..., None], 1 / np.maximum(truth.alpha, 1e-3)).clip(0, 1)
        depth, flat = truth.depth / radius, (pixel_grid(size) - camera.centre) * Y_UP / camera.focal
        seen = np.dstack([flat * depth[..., None], distance - depth]) * (truth.alpha > 0.99)[..., None]
        return np.dstack([times(np.sqrt(own), truth.alpha), truth.alpha]), (seen @ rotation).astype(np.float32)


@dataclass(frozen=True, eq=False)
class MeshSubject:
    """A user's mesh, with flat Lambertian shading."""

    mesh: Mesh  # with face normals, and each face in both windings, since users' meshes are seldom consistent
    attributes: Array  # at each vertex, its albedo (V, 3) or its pixel in the texture (V, 2)
    texture: Array | None

    def draw(self, rotation: Array, distance: float, light: Light, size: int) -> tuple[Array, Array]:
        raster = rasterise(self.mesh.vertices, self.mesh.faces, ball_pose(rotation, size, distance), (size, size))
        values = raster.interpolate(self.attributes)
        albedo = values if self.texture is None else to_float(sample(self.texture, values % self.texture.shape[1::-1]))
        facing = np.maximum(self.mesh.normals @ (light.direction @ rotation), 0)[raster.face]
        shade = (light.ambient + (1 - light.ambient) * facing) * raster.covered
        picture = np.dstack([times(albedo, shade) * light.colour, raster.covered]).astype(np.float32)
        return picture, raster.interpolate(self.mesh.vertices)


def find_meshes(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in MESH_SUFFIXES)
    if not found:
        raise InputError(f"{folder} holds no {', '.join(sorted(MESH_SUFFIXES))} file")
    return found


@lru_cache(64)
def load_mesh(path: Path) -> MeshSubject:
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
        attributes = (visual.uv * (1, -1) + (0, 1)) * image.size * (1 - 1e-6)
    else:
        colours = visual.vertex_colors if material is None else material.main_color
        attributes = np.broadcast_to(colours[..., :3] / 255, vertices.shape)
    normals = np.vstack([mesh.face_normals, -mesh.face_normals])
    return MeshSubject(Mesh(np.asarray(vertices / radius), normals, faces.astype(np.int32)), attributes, texture)
