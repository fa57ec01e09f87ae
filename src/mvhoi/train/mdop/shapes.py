"""Objects as textured triangles, packed for the device: the generator's wares, sketches, and the user's meshes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
import trimesh
from torch import Tensor

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.data import products as sketches
from mvhoi.data.raycast import BALL, BOX, CONE, surface
from mvhoi.data.studio import products as studio
from mvhoi.vision.image import resize
from mvhoi.vision.rotations import unit

MESH_SUFFIXES = frozenset({".glb", ".gltf", ".obj", ".ply"})
TILE = 256  # Every texture's side.
PLAIN = -1  # The tile of a face without a texture.
HIGHLIGHT = 0.4  # The brightness of a polished ware's highlight.


@dataclass(frozen=True, eq=False)
class Shape:
    corners: Array  # (F, 3, 11) float32: position, normal, texture coordinates and colour
    finishes: Array  # (F, 3) float32: tile, the highlight's brightness, and the share of light that passes through
    tiles: list[Array]  # uint8 (TILE, TILE, 3)

    @classmethod
    def of(cls, corners: Sequence[Array], finishes: Sequence[Array], tiles: Sequence[Array]) -> Self:
        """From its parts' faces. It is centred on its box, and fills the unit ball."""
        joined = np.concatenate(corners, dtype=np.float32)
        points = joined[..., :3]
        points -= (points.min((0, 1)) + points.max((0, 1))) / 2
        points /= np.linalg.norm(points, axis=-1).max()
        each = [np.broadcast_to(finish, (len(part), 3)) for part, finish in zip(corners, finishes, strict=True)]
        return cls(joined, np.concatenate(each, dtype=np.float32), [resize(it, TILE)[..., :3] for it in tiles])


class Shapes(NamedTuple):
    """Several shapes' fields, end to end. The last tile is white."""

    corners: Tensor
    finishes: Tensor
    tiles: Tensor
    counts: Tensor  # (M,) faces of each shape


def packed(shapes: Sequence[Shape]) -> Shapes:
    tiles, finishes = list[Array](), []
    for shape in shapes:
        finishes.append(shape.finishes + np.array([len(tiles), 0, 0], np.float32) * (shape.finishes[:, :1] != PLAIN))
        tiles += shape.tiles
    return Shapes(
        torch.from_numpy(np.concatenate([shape.corners for shape in shapes])),
        torch.from_numpy(np.concatenate(finishes)),
        torch.from_numpy(np.stack([*tiles, np.full((TILE, TILE, 3), 255, np.uint8)])),
        torch.tensor([len(shape.corners) for shape in shapes]),
    )


def _corners(points: Array, normals: Array, uv: Array, colours: Array) -> Array:
    return np.dstack([points, np.broadcast_to(normals, points.shape), uv, np.broadcast_to(colours, points.shape)])


def ware_shape(model: studio.Model) -> Shape:
    corners, finishes, tiles = [], [], list[Array]()
    for mesh in model.meshes:
        material, colour = mesh.material, np.asarray(mesh.material.colour)
        colours = colour[mesh.faces] if colour.ndim > 1 else colour
        corners.append(_corners(mesh.vertices[mesh.faces], mesh.normals[mesh.faces], mesh.uv, colours))
        textured = len(material.texture.levels) > 1
        finishes.append(np.array([len(tiles) if textured else PLAIN, HIGHLIGHT * material.gloss, material.glass]))
        tiles += [min(material.texture.levels, key=lambda level: abs(len(level) - TILE))] * textured
    return Shape.of(corners, finishes, tiles)


def _lathed(radii: Array, heights: Array) -> Array:
    """Triangles (F, 3, 3) of a surface of revolution about y."""
    angles = np.linspace(0, 2 * np.pi, 25)
    grid = np.dstack([np.outer(radii, np.cos(angles)), np.outer(heights, angles**0), np.outer(radii, np.sin(angles))])
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    return np.stack([np.stack([a, b, c], 2), np.stack([b, d, c], 2)]).reshape(-1, 3, 3)


@cache
def _unit_solid(kind: int) -> tuple[Array, Array]:
    """A primitive's triangles, and what the ray caster finds just inside each corner: (F, 3, 3) and (F, 3, 6)."""
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, 11)
    triangles = {
        BOX: np.asarray(trimesh.creation.box((2, 2, 2)).triangles),
        CONE: _lathed(np.array([0, 1, 1, 0]), np.array([-1, -1, 1, 1])),
        BALL: _lathed(np.cos(latitudes), np.sin(latitudes)),
    }[kind]
    inside = triangles + 0.01 * (triangles.mean(1, keepdims=True) - triangles)
    return triangles, np.array([[surface(kind, 1.0, *point) for point in face] for face in inside])


def sketch_shape(model: sketches.Model) -> Shape:
    corners, finishes = [], []
    for part in model.parts:
        points, found = _unit_solid(int(part["kind"]))
        normals, tiles = found[..., :3], found[:, 0, 3]
        if part["kind"] == CONE:
            points = points * np.where(points[..., 1:2] > 0, (part["taper"], 1, part["taper"]), 1)
            normals = normals + np.multiply.outer(tiles >= 0, (0, (1 - part["taper"]) / 2, 0))[:, None]
        printed = (tiles >= 0) & (part["label"] >= 0)
        points, normals = points @ part["axes"].T + part["centre"], unit(normals @ np.linalg.inv(part["axes"]))
        colours = np.where(printed[:, None, None], 1, part["colour"])
        corners.append(_corners(points, normals, (found[..., 4:] + 1) / 2, colours))
        finishes.append(np.c_[np.where(printed, part["label"] + tiles, PLAIN), part["gloss"] + 0 * tiles, 0 * tiles])
    return Shape.of(corners, finishes, list(model.tiles))


def find_meshes(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in MESH_SUFFIXES)
    if not found:
        raise InputError(f"{folder} holds no {', '.join(sorted(MESH_SUFFIXES))} file")
    return found


@lru_cache(64)
def load_mesh(path: Path) -> Shape:
    """It is taken to stand along +y and to face +z, as in glTF."""
    try:
        mesh = trimesh.load_mesh(path, process=False)
        points = np.asarray(mesh.vertices[mesh.faces.astype(np.uint32)])
    except Exception as error:  # Each format's parser raises errors of its own.
        raise InputError(f"{path} is not a mesh that can be read") from error
    if not len(points) or not 0 < np.ptp(points, axis=(0, 1)).max() < np.inf:
        raise InputError(f"{path} has no surface")
    visual, uv, colours, tiles = mesh.visual, 0 * points[..., :2], np.ones(3), []
    material = getattr(visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if image is not None and visual.uv is not None:
        uv, tiles = (visual.uv[mesh.faces] * (1, -1) + (0, 1)) * (1 - 1e-6), [np.asarray(image.convert("RGB"))]
    else:
        colours = (visual.vertex_colors[mesh.faces] if material is None else material.main_color)[..., :3] / 255
    corners = _corners(points, mesh.face_normals[:, None], uv, colours)
    return Shape.of([corners], [np.array([0 if tiles else PLAIN, 0, 0])], tiles)
