"""A user's mesh as a Product. Its textures go into one atlas, and its six sides are drawn to stand for photos."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from mvhoi.core.parallel import mapped
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Box, Mesh, Poses, Product
from mvhoi.media.meshes import Piece, read_mesh
from mvhoi.models.photos.reading import class_chances
from mvhoi.product.cameras.sides import SIDES, guess_angles
from mvhoi.product.kinds import Usual
from mvhoi.product.texture.atlas import packed
from mvhoi.product.turntable import framing
from mvhoi.vision.image import push_pull, times, to_bytes
from mvhoi.vision.meshes import clustered, is_solid, vertex_normals
from mvhoi.vision.shader import Shader

PHOTO_SIDE = 768
HELD_LENGTHS = 0.01, 0.6  # Metres. A mesh that is smaller or larger is in some other unit, or in none.
MOST_FACES, CLUSTER = 300_000, 0.008  # With more, vertices are merged in cubes of this side, in product units.


def _drawable(pieces: Sequence[Piece], uvs: Array) -> tuple[Mesh, Array, float]:
    """One centred mesh with a longest side of 2, each vertex's place among all the pieces', and that side as it was."""
    starts = np.cumsum([0, *(len(one.vertices) for one in pieces)])
    corners = np.concatenate([one.faces + start for one, start in zip(pieces, starts, strict=False)])
    kept, faces = np.unique(corners, return_inverse=True)
    vertices, faces = np.concatenate([one.vertices for one in pieces])[kept], faces.reshape(-1, 3)
    length = float(np.ptp(vertices, axis=0).max())
    vertices = (2 * vertices - vertices.min(0) - vertices.max(0)) / length
    if len(faces) > MOST_FACES:
        vertices, faces, first = clustered(vertices, faces, uvs[kept], CLUSTER)
        kept = kept[first]
    normals = vertex_normals(vertices.astype(np.float32), faces.astype(np.int32))
    if not is_solid(vertices, faces):  # The renderer draws only the front of a face.
        faces, kept = np.vstack([faces, faces[:, ::-1] + len(vertices)]), np.tile(kept, 2)
        vertices, normals = np.vstack([vertices, vertices]), np.vstack([normals, -normals])
    return Mesh(vertices.astype(np.float32), normals, faces.astype(np.int32)), kept, length


def _photo(shader: Shader, pose: Poses) -> Array:
    layer = shader.draw(pose, Box(0, 0, PHOTO_SIDE, PHOTO_SIDE), 1)
    colour = push_pull(
        times(np.ascontiguousarray(layer[..., :3]), 1 / np.maximum(layer[..., 3], 1e-3)), layer[..., 3] > 0
    )
    # A sheet that is seen edge on covers no pixel, and a photo must show something.
    layer[PHOTO_SIDE // 2, PHOTO_SIDE // 2, 3] += not layer[..., 3].any()
    return to_bytes(cv2.merge([*cv2.split(colour), layer[..., 3]]))


def import_mesh(path: Path, device: str, progress: Progress) -> Product:
    """It is taken to stand along +y and to face +z, and to be in metres, as glTF has it."""
    with progress.timed("shape"):
        pieces, names = read_mesh(path)[0], tuple(f"{side}.png" for side in SIDES)
        atlas, uvs, shares = packed(pieces)
        mesh, kept, length = _drawable(pieces, uvs)
        product = Product(
            names=names,
            photos=np.empty(0),
            views=framing(mesh.vertices, np.degrees(guess_angles(names)[0]), PHOTO_SIDE),
            view_photo=np.arange(len(names)),
            weights=shares[kept].astype(np.float32),
            plain=np.concatenate([one.colours[:, :3] for one in pieces], dtype=np.float32)[kept],
            extent=mesh.vertices.max(0).clip(0.01).astype(float),
            finish=np.concatenate([one.finish for one in pieces], dtype=np.float32)[kept],
            atlas=atlas,
            uvs=uvs[kept].astype(np.float32),
            **vars(mesh),
        )
        photos = mapped(partial(_photo, Shader(product)), [product.views[i] for i in range(len(names))])
        product = replace(product, photos=np.stack(list(photos)))
        if HELD_LENGTHS[0] <= length <= HELD_LENGTHS[1]:
            return replace(product, metres=length / 2, measured=True)
        progress.note(f"{path.name} is {length:.3g} units long, so it is not in metres and its size is guessed")
        return replace(product, metres=Usual.of(class_chances(product.cutouts[0], device)).length / 2)
