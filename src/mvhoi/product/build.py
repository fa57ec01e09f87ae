"""From photos to a Product."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.parallel import lone_blas, mapped
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Box, Poses, Product
from mvhoi.media.photos import read_photo
from mvhoi.models.sam import load_sam
from mvhoi.product.cameras.fit import Cameras, camera_angles, fit_cameras
from mvhoi.product.cameras.sides import QUARTERS, UNSEEN, checked_angles, guess_angles, side_name, view_name
from mvhoi.product.delighting import baked_light, delit
from mvhoi.product.matte.amodal import completed_amodally
from mvhoi.product.matte.matting import FRAMING, cut_out, find_product, shrunk_for_matting
from mvhoi.product.mesh import build_mesh
from mvhoi.product.silhouettes import body_of
from mvhoi.product.texture.weights import Visibility, texture_weights
from mvhoi.vision.image import resize
from mvhoi.vision.masks import bounds

FITTING_SIDE = 384


def matted(path: Path, device: str) -> tuple[Array, Array]:
    """A photo, and its product's mask, which is empty if it shows none."""
    photo, sam = read_photo(path), load_sam(device)
    mask = find_product(sam, shrunk_for_matting(photo))
    return completed_amodally(
        sam, photo, (resize(mask.astype(np.float32), photo.shape[1::-1]) > 0.5) & (mask.sum() >= 200)
    )


def found_in(path: Path, device: str) -> tuple[Array, Array]:
    """Like `matted`, for a photo that must show a product."""
    photo, mask = matted(path, device)
    if not mask.any():
        raise InputError(f"{path} shows no product; it should stand in the middle, with room round it")
    return photo, mask


def framed(pairs: Sequence[tuple[Array, Array]]) -> Array:
    """Square cut-outs of one size, from photos and their masks."""
    side = int(np.clip(FRAMING * max(bounds(mask)[1].max() for _, mask in pairs), FITTING_SIDE, 1280))
    return np.stack(list(mapped(lambda pair: cut_out(pair[0], pair[1], side), pairs)))


def cut_outs(paths: Sequence[Path], device: str, progress: Progress) -> Array:
    pairs = []
    with progress.timed("cut-outs"), progress.bar("Photos", len(paths)) as advance:
        for pair in mapped(lambda path: found_in(path, device), paths):
            pairs.append(pair)
            advance(1)
        return framed(pairs)


def _lent_views(views: Cameras) -> tuple[Poses, Array]:
    """The photos' poses, and more in which a package shows a photo again on the opposite side if that has none."""
    poses = views.fit.poses
    ways = poses.rotation[:, 2]
    opposite = ways * (-1, 1, -1)
    lent = np.flatnonzero(((opposite @ ways.T).max(1) < np.cos(UNSEEN)) & (not views.irregular))
    turned = poses[lent].of_part(np.diag([-1.0, 1, -1]), np.zeros(3))
    return Poses.join([poses, turned]), np.r_[np.arange(len(poses)), lent]


def _even_out(photos: Array, small: Array, bodies: Sequence[Array], views: Cameras) -> None:
    level = np.flatnonzero(np.abs(views.fit.poses.rotation[:, 2, 1]) < 0.8).tolist()
    lights = [baked_light(small[i], bodies[i]) for i in level]
    for i in level:  # The lamp is the same in all, and print is not.
        photos[i] = delit(photos[i], bodies[i], np.median(lights, 0))
        small[i] = resize(photos[i], FITTING_SIDE)


def _tell_of(views: Cameras, names: Sequence[str], aimed: Array, named: Array, progress: Progress) -> None:
    if views.mirrored:
        progress.note("the photos' print joins up only with left and right exchanged, so they are used that way")
    azimuths, elevations, _ = camera_angles(views.fit.poses.rotation).T
    taken = np.where(named[:, None], aimed * (-1 if views.mirrored else 1, 1), np.c_[azimuths, elevations])
    sides = [view_name(*angles) for angles in taken]
    if len(names) > 1 and any(side != Path(name).stem.casefold() for name, side in zip(names, sides, strict=True)):
        progress.note(", ".join(f"{name} is the {side}" for name, side in zip(names, sides, strict=True)))
    nearest = (np.cos(azimuths - QUARTERS[:, None]) * np.cos(elevations)).max(1)
    if unseen := [side_name(azimuth) for azimuth in QUARTERS[nearest < np.cos(UNSEEN)]]:
        progress.note(f"no photo shows the product's {' or '.join(unseen)}; what the video shows of that is made up")


@lone_blas()
def reconstruct(photos: Array, names: Sequence[str], progress: Progress, trust_names: bool = False) -> Product:
    """From `cut_outs`, whose shading it evens out, and their files' names."""
    with progress.timed("shape"):
        small = np.stack([resize(photo, FITTING_SIDE) for photo in photos])
        masks = list(small[..., 3] > 127)
        bodies = [body_of(mask) for mask in masks]
        (angles, named), (widths, heights) = guess_angles(names), np.transpose([bounds(body)[1] for body in bodies])
        angles = angles if trust_names else checked_angles(angles, named, widths / heights)
        views = fit_cameras(small, bodies, angles, named)
        _tell_of(views, names, angles, named, progress)
        mesh = build_mesh(views, masks, bodies)
        if views.fit.cylinder.roundness > 0.5 and not views.irregular:
            _even_out(photos, small, bodies, views)
        poses, view_photo = _lent_views(views)
        sight = Visibility.of(mesh, small[view_photo], poses)
        weights, plain = texture_weights(mesh, sight, not views.irregular)
        for photo, gain in zip(photos, sight.exposures(), strict=False):
            photo[..., :3] = cv2.convertScaleAbs(photo[..., :3], alpha=gain)

        # Thin limbs, such as a straw, count towards the height, as they would to the eye.
        bottom, top = mesh.vertices[:, 1].min(), mesh.vertices[:, 1].max()
        origin, (width, _, depth) = np.array([0, (bottom + top) / 2, 0]), views.fit.cylinder.extent
        poses = poses.of_part(np.eye(3), origin).in_crop(Box(0, 0, FITTING_SIDE, FITTING_SIDE), photos.shape[1])
        vertices, extent = (mesh.vertices - origin).astype(np.float32), np.array([width, (top - bottom) / 2, depth])
        return Product(
            tuple(names), photos, poses, view_photo, vertices, mesh.normals, mesh.faces, weights, plain, extent
        )


def make_product(paths: Sequence[Path], device: str, progress: Progress) -> Product:
    return reconstruct(cut_outs(paths, device, progress), [path.name for path in paths], progress)
