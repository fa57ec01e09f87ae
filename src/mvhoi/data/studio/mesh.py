"""What both renderers draw: triangle meshes with materials, placed in a world with y up, in metres."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np

from mvhoi.core.types import Array, Label
from mvhoi.vision.meshes import vertex_normals
from mvhoi.vision.rotations import unit


@dataclass(frozen=True, eq=False)
class Texture:
    """A repeating mipmap of (H, W, 4) uint8, in powers of two. Alpha lays `Material.overlay` over the colour."""

    levels: tuple[Array, ...]

    @classmethod
    def of(cls, picture: Array) -> Self:
        if picture.dtype != np.uint8:
            picture = (picture.clip(0, 1) * 255).astype(np.uint8)
        if picture.shape[2] == 3:
            picture = np.dstack([picture, np.zeros(picture.shape[:2], np.uint8)])
        levels = [np.ascontiguousarray(picture)]
        while len(levels[-1]) > 16:
            levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        return cls(tuple(levels))


BLANK = Texture.of(np.ones((2, 2, 3)))


@dataclass(frozen=True, eq=False)
class Material:
    """Albedo is colour times texture. Colours are in 0..1 with a gamma of 2."""

    colour: Any = (1.0, 1.0, 1.0)  # (3,), or (V, 3) for each vertex
    texture: Texture = BLANK
    gloss: float = 0.2  # 0 is matte and 1 polished
    metal: float = 0.0
    glass: float = 0.0  # the share of light that passes through
    scatter: float = 0.0  # how far light wraps into the shade, as in skin
    mottle: float = 0.0  # amplitude of noise in the albedo
    bump: float = 0.0  # and in the shading normal
    grain: float = 1.0  # repeats of that noise per unit of texture
    overlay: Any = (0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Array  # (V, 3) float32
    normals: Array  # (V, 3) float32
    faces: Array  # (F, 3) int32
    uv: Array  # (F, 3, 2) float32, at each corner; v runs down the texture
    material: Material

    @classmethod
    def of(cls, vertices: Array, faces: Array, uv: Array, material: Material) -> Self:
        vertices, faces = np.ascontiguousarray(vertices, np.float32), np.ascontiguousarray(faces, np.int32)
        return cls(vertices, vertex_normals(vertices, faces), faces, np.ascontiguousarray(uv, np.float32), material)

    def moved(self, offset: Any = (0, 0, 0), rotation: Array | None = None, scale: float = 1.0) -> Self:
        turn = np.eye(3, dtype=np.float32) if rotation is None else rotation.T.astype(np.float32)
        vertices = self.vertices @ (turn * np.float32(scale)) + np.asarray(offset, np.float32)
        return replace(self, vertices=vertices, normals=self.normals @ turn)

    @cached_property
    def uv_density(self) -> float:
        """Units of texture per metre."""
        step = len(self.faces) // 40 + 1
        points, uv = self.vertices[self.faces[::step]], self.uv[::step]
        return float(np.sqrt(np.square(uv[:, 1:] - uv[:, :1]).sum() / np.square(points[:, 1:] - points[:, :1]).sum()))


@dataclass(frozen=True, eq=False)
class Item:
    """A mesh in the world."""

    mesh: Mesh
    pose: Array  # (4, 4), rigid
    label: Label = Label.BACKGROUND
    instance: int = 0
    casts_shadow: bool = True


def cross(a: Any, b: Any) -> Array:
    """Of two single vectors, for which NumPy's is twenty times slower."""
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def rotation(rotvec: Any) -> Array:
    return cv2.Rodrigues(np.asarray(rotvec, float))[0]


def rotvec_of(matrix: Array) -> Array:
    return cv2.Rodrigues(np.ascontiguousarray(matrix, float))[0].ravel()


def basis(y: Any, z: Any) -> Array:
    """The rotation whose y axis is along `y`, and whose z axis is nearest to `z`."""
    y = unit(y)
    x = unit(cross(y, z))
    return np.array([x, y, cross(x, y)]).T


def rigid(turn: Array | None = None, offset: Any = (0, 0, 0)) -> Array:
    pose = np.eye(4)
    pose[:3, 3] = offset
    if turn is not None:
        pose[:3, :3] = turn
    return pose


def transform(pose: Array, points: Any) -> Array:
    return points @ pose[:3, :3].T + pose[:3, 3]
