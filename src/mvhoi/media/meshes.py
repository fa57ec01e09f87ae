"""Reading a user's mesh, and only those other files that it names in its own folder."""

import io
import json
import logging
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array
from mvhoi.media.files import check_input
from mvhoi.media.limits import MAX_MESH_BYTES, MAX_MESH_FACES, MAX_PHOTO_PIXELS
from mvhoi.media.photos import in_srgb
from mvhoi.vision.image import to_float

MESH_SUFFIXES = ".glb", ".gltf", ".obj"
COMPRESSIONS = "KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression", "KHR_texture_basisu"
LARGEST_TEXTURE = 4096
PLAIN = 0.8  # The grey of a surface that has no colour.


@dataclass(frozen=True, eq=False)
class Piece:
    """Triangles of one material, where the scene places them. Colours are sRGB in 0..1, with opacity."""

    vertices: Array  # (V, 3)
    faces: Array  # (F, 3)
    colours: Array  # (V, 4); with a texture, the factor on it
    finish: Array  # (V, 2) gloss and metalness
    texture: Array | None  # (H, W, 4) uint8
    uvs: Array  # (V, 2) from its top left; it repeats beyond 0..1


class _Companions(dict[str, bytes]):
    """What trimesh asks for buffers, materials and textures. It hides the errors, so they are kept."""

    def __init__(self, path: Path) -> None:
        self._path, self.files, self.faults = path, [path], list[str]()

    def __bool__(self) -> bool:
        return True

    def _refuse(self, fault: str) -> NoReturn:
        self.faults.append(f"{self._path} {fault}")
        raise InputError(self.faults[-1])

    def __getitem__(self, name: str) -> bytes:
        folder, written = self._path.resolve().parent, name.strip().replace("\\", "/")
        # Exporters often write their own machine's whole path, and the file is then sent beside the mesh.
        places = [(folder / each).resolve() for each in (written, unquote(written), written.rpartition("/")[2])]
        file = next((place for place in places if place.is_relative_to(folder) and place.is_file()), None)
        if file is None:
            where = "is missing" if places[0].is_relative_to(folder) else "is outside its folder"
            self._refuse(f"needs {name.strip()[:200]!r}, which {where}; put it beside the mesh, or export one .glb")
        self.files = [*dict.fromkeys([*self.files, file])]
        if sum(each.stat().st_size for each in self.files) > MAX_MESH_BYTES:
            self._refuse(f"is too large; the limit is {MAX_MESH_BYTES // 10**6} MB with its textures")
        return file.read_bytes()

    def get(self, name: str, *_: Any) -> bytes:
        return self[name]


def _check_extensions(path: Path, data: bytes) -> None:
    header = data[20 : 20 + int.from_bytes(data[12:16], "little")] if path.suffix.lower() == ".glb" else data
    if used := [name for name in json.loads(header).get("extensionsRequired", ()) if name in COMPRESSIONS]:
        raise InputError(f"{path} is compressed with {used[0]}; export it without that")


def _picture(image: Any, path: Path) -> Array:
    if image.width * image.height > MAX_PHOTO_PIXELS:
        raise InputError(f"{path} has a texture that is too large; the limit is {MAX_PHOTO_PIXELS // 10**6} megapixels")
    return np.array(in_srgb(image, LARGEST_TEXTURE))


def _encoded(linear: Array) -> Array:
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def _piece(mesh: Any, transform: Array, path: Path) -> Piece:
    visual, count, is_gltf = mesh.visual, len(mesh.vertices), path.suffix.lower() != ".obj"
    material, uvs = getattr(visual, "material", None), getattr(visual, "uv", None)
    has_uvs = uvs is not None and len(uvs) == count
    uvs = np.nan_to_num(np.asarray(uvs) * (1, -1) + (0, 1), posinf=0, neginf=0) if has_uvs else np.zeros((count, 2))
    colours, finish, image = np.ones((count, 4)), np.tile((0.4, 0), (count, 1)), None
    if material is not None and is_gltf:
        image, factors = material.baseColorTexture, (material.roughnessFactor, material.metallicFactor)
        colours *= 1 if material.baseColorFactor is None else material.baseColorFactor / 255
        finish = np.tile([1.0 if factor is None else factor for factor in factors], (count, 1))
        if material.metallicRoughnessTexture is not None:
            packed = _picture(material.metallicRoughnessTexture, path)
            x, y = (uvs % 1 * (np.array(packed.shape[1::-1]) - 1)).astype(int).T
            finish *= to_float(packed[y, x, 1:3])
        finish[:, 0] = 1 - finish[:, 0]
        colours[:, 3] = colours[:, 3] if material.alphaMode == "BLEND" else 1
    elif material is not None:
        # For want of a material, trimesh makes one up with a tiny grey texture.
        image = material.image if has_uvs and material.image is not None and material.image.width > 2 else None
        colours[:, :3] = 1 if image else material.diffuse[:3] / 255 if material.kwargs else PLAIN
    painted = visual.vertex_colors if visual.kind == "vertex" else getattr(visual, "vertex_attributes", {}).get("color")
    if painted is not None:
        colours[:, :3] *= painted[:, :3] / (np.iinfo(painted.dtype).max if painted.dtype.kind == "u" else 1)
    if is_gltf:
        colours[:, :3] = _encoded(colours[:, :3].clip(0, 1))
    if material is None and painted is None:
        colours[:, :3] = PLAIN
    texture = _picture(image, path) if image is not None and has_uvs else None
    if texture is not None and getattr(material, "alphaMode", None) != "BLEND":
        texture[..., 3] = 255
    faces = np.asarray(mesh.faces)[:, :: 1 if np.linalg.det(transform) > 0 else -1]
    return Piece(
        mesh.vertices @ transform[:3, :3].T + transform[:3, 3], faces, colours, finish.clip(0, 1), texture, uvs
    )


def read_mesh(path: Path) -> tuple[list[Piece], list[Path]]:
    """Its pieces, and all the files that were read."""
    import trimesh  # It takes half a second, and most products are photos.

    check_input(path)
    if path.stat().st_size > MAX_MESH_BYTES:
        raise InputError(f"{path} is too large; the limit is {MAX_MESH_BYTES // 10**6} MB")
    companions, kind, data = _Companions(path), path.suffix.lower()[1:], path.read_bytes()
    logging.getLogger("trimesh").addHandler(logging.NullHandler())
    try:
        if kind != "obj":
            _check_extensions(path, data)
        with warnings.catch_warnings(action="ignore"):
            scene = trimesh.load_scene(io.BytesIO(data), kind, resolver=companions, process=False)
            placed = [(scene.geometry[name], at) for at, name in map(scene.graph.get, scene.graph.nodes_geometry)]
            placed = [(mesh, at) for mesh, at in placed if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces)]
            if sum(len(mesh.faces) for mesh, _ in placed) > MAX_MESH_FACES:
                raise InputError(f"{path} has too many triangles; the limit is {MAX_MESH_FACES // 10**6} million")
            pieces = [_piece(mesh, at, path) for mesh, at in placed]
    except InputError:
        raise
    except Exception as error:  # Each format's parser raises errors of its own.
        raise InputError([*companions.faults, f"{path} is not a mesh that can be read"][0]) from error
    if companions.faults:
        raise InputError(companions.faults[0])
    if any(
        not np.isfinite(one.vertices).all() or not 0 <= one.faces.min() <= one.faces.max() < len(one.vertices)
        for one in pieces
    ):
        raise InputError(f"{path} is damaged")
    if not any(np.cross(*np.diff(one.vertices[one.faces], axis=1).swapaxes(0, 1)).any() for one in pieces):
        raise InputError(f"{path} has no surface")
    return pieces, companions.files
