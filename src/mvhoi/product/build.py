"""From cut-outs to a Product: what they look like, the fit of shape and cameras, a mesh, and its material."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mvhoi.core.form import Form
from mvhoi.core.parallel import lone_blas, together
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Box, Cutout, Product
from mvhoi.models.photos.impression import Impression
from mvhoi.models.photos.reading import class_chances
from mvhoi.product.cameras.notes import note_views
from mvhoi.product.cameras.sides import guess_angles
from mvhoi.product.kinds import Usual
from mvhoi.product.matte.cutouts import FITTING_SIDE, cut_outs
from mvhoi.product.mesh.carving import build_mesh
from mvhoi.product.shape.fit import fit_shape
from mvhoi.product.standing import stood_up
from mvhoi.product.texture.material import material_of
from mvhoi.vision.image import resize
from mvhoi.vision.rotations import about_up


def _looked_at(photos: Array, small: Array, hints: Array, device: str) -> tuple[Usual, Sequence[Impression]]:
    """The kind, from a large and frontal cut-out, and each one's impression. Those that lie are stood up in place."""
    telling = small[np.argmax((small[..., 3] > 127).sum((1, 2)) * (2 + np.cos(hints).prod(1)))]
    chances, *seen = together(
        partial(class_chances, Cutout(telling[..., :3], telling[..., 3] > 127), device),
        *(partial(stood_up, photo, device) for photo in small),
    )
    turns, impressions = zip(*seen, strict=True)
    for i in np.flatnonzero(turns):
        photos[i], small[i] = np.rot90(photos[i], turns[i]), np.rot90(small[i], turns[i])
    return Usual.of(chances), impressions


@lone_blas()
def reconstruct(
    photos: Array,
    names: Sequence[str],
    device: str,
    progress: Progress,
    form: Form | None = None,
    trust_names: bool = False,
) -> Product:
    """From `cut_outs` and their files' names. The cut-outs are stood up and have their light taken out in place."""
    with progress.timed("shape"):
        small = np.stack([resize(photo, FITTING_SIDE) for photo in photos])
        hints, named = guess_angles(names)
        usual, impressions = _looked_at(photos, small, hints, device)
        shape = fit_shape(small, impressions, usual, hints, named, form, trust_names)
        mesh = build_mesh(shape, list(small[..., 3] > 127))
        material = material_of(photos, small, mesh, shape, usual)

    # Thin parts, such as a straw, count towards the height, as they would to the eye.
    bottom, top = mesh.vertices[:, 1].min(), mesh.vertices[:, 1].max()
    origin, axes = np.array([0, (bottom + top) / 2, 0]), about_up(shape.sideways * np.pi / 2).round()
    views = material.views.of_part(axes, origin).in_crop(Box(0, 0, FITTING_SIDE, FITTING_SIDE), photos.shape[1])
    note_views(names, shape.hints, shape.mirrored, progress)
    vertices, normals = ((each @ axes).astype(np.float32) for each in (mesh.vertices - origin, mesh.normals))
    width, _, depth = np.minimum(shape.solid.extent @ np.abs(axes), np.ptp(vertices, axis=0) / 2)
    return Product(
        names=tuple(names),
        photos=photos,
        vertices=vertices,
        normals=normals,
        faces=mesh.faces,
        extent=np.array([width, (top - bottom) / 2, depth]),
        metres=usual.length / float(np.ptp(vertices, axis=0).max()),
        **vars(replace(material, views=views)),
    )


def make_product(paths: Sequence[Path], device: str, progress: Progress, form: Form | None = None) -> Product:
    return reconstruct(cut_outs(paths, device, progress), [path.name for path in paths], device, progress, form)
