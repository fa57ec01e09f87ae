"""From photos to a Product: matting, camera fitting, space carving, delighting and texturing."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.parallel import lone_blas, mapped
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Box, Poses, Product
from mvhoi.media.photos import read_photo
from mvhoi.product.cameras.fit import Cameras, fit_cameras
from mvhoi.product.cameras.notes import note_views
from mvhoi.product.cameras.sides import UNSEEN, checked_angles, guess_angles
from mvhoi.product.delighting import baked_light, delit
from mvhoi.product.matte.amodal import completed_amodally
from mvhoi.product.matte.matting import FRAMING, cut_out, find_product, shrunk_for_matting
from mvhoi.product.mesh.carving import build_mesh
from mvhoi.product.silhouettes import body_of
from mvhoi.product.size import usual_length
from mvhoi.product.texture.weights import Visibility, texture_weights
from mvhoi.vision.image import resize
from mvhoi.vision.masks import bounds

FITTING_SIDE = 384  # Pixels: the size of the cut-outs from which cameras, shape and texture weights are found.
LARGEST_SIDE = 1280  # Pixels: the largest cut-out that is kept as a texture.
LEAST_AREA = 200  # Pixels at the matting size. A smaller mask counts as no product.


def matted(path: Path, device: str) -> tuple[Array, Array]:
    """A photo, and its product's mask, which is empty if it shows none."""
    photo = read_photo(path)
    mask = find_product(device, shrunk_for_matting(photo))
    full_size = resize(mask.astype(np.float32), photo.shape[1::-1]) > 0.5
    return completed_amodally(device, photo, full_size & (mask.sum() >= LEAST_AREA))


def found_in(path: Path, device: str) -> tuple[Array, Array]:
    """Like `matted`, for a photo that must show a product."""
    photo, mask = matted(path, device)
    if not mask.any():
        raise InputError(f"{path} shows no product; it should stand in the middle, with room round it")
    return photo, mask


def framed(pairs: Sequence[tuple[Array, Array]]) -> Array:
    """Square cut-outs of one size, from photos and their masks."""
    side = int(np.clip(FRAMING * max(bounds(mask)[1].max() for _, mask in pairs), FITTING_SIDE, LARGEST_SIDE))
    return np.stack(list(mapped(lambda pair: cut_out(pair[0], pair[1], side), pairs)))


def cut_outs(paths: Sequence[Path], device: str, progress: Progress) -> Array:
    pairs = []
    with progress.timed("cut-outs"), progress.bar("Photos", len(paths)) as advance:
        for pair in mapped(lambda path: found_in(path, device), paths):
            pairs.append(pair)
            advance(1)
        return framed(pairs)


def _texture_views(cameras: Cameras) -> tuple[Poses, Array]:
    """The poses from which photos are projected onto the mesh, and the photo of each.

    On a package, a photo whose opposite side has none is used there too: rotated, so that text is not mirrored.
    """
    poses = cameras.fit.poses
    directions = poses.rotation[:, 2]
    opposite = directions * (-1, 1, -1)
    reused = np.flatnonzero(((opposite @ directions.T).max(1) < np.cos(UNSEEN)) & (not cameras.irregular))
    rotated = poses[reused].of_part(np.diag([-1.0, 1, -1]), np.zeros(3))
    return Poses.join([poses, rotated]), np.r_[np.arange(len(poses)), reused]


def _delight(photos: Array, small: Array, bodies: Sequence[Array], side_views: list[int]) -> None:
    """Divide the shading out of both sizes of the photos, in place, which leaves the albedo."""
    lights = [baked_light(small[i], bodies[i]) for i in side_views]
    for i in side_views:  # The photos share their lighting but not their print, which the median rejects.
        photos[i] = delit(photos[i], bodies[i], np.median(lights, 0))
        small[i] = resize(photos[i], FITTING_SIDE)


@lone_blas()
def reconstruct(
    photos: Array, names: Sequence[str], device: str, progress: Progress, trust_names: bool = False
) -> Product:
    """From `cut_outs` and their files' names. The cut-outs' shading and exposure are evened out in place."""
    with progress.timed("shape"):
        small = np.stack([resize(photo, FITTING_SIDE) for photo in photos])
        masks = list(small[..., 3] > 127)
        bodies = [body_of(mask) for mask in masks]
        (angles, named), (widths, heights) = guess_angles(names), np.transpose([bounds(body)[1] for body in bodies])
        angles = angles if trust_names else checked_angles(angles, named, widths / heights)
        cameras = fit_cameras(small, bodies, angles, named)
        note_views(cameras, names, angles, progress)
        mesh = build_mesh(cameras, masks, bodies)
        if cameras.is_round and not cameras.irregular:
            _delight(photos, small, bodies, cameras.side_views)
        poses, view_photo = _texture_views(cameras)
        visibility = Visibility.of(mesh, small[view_photo], poses)
        weights, plain = texture_weights(mesh, visibility, not cameras.irregular)
        for photo, gain in zip(photos, visibility.exposure_gains(), strict=False):
            photo[..., :3] = cv2.convertScaleAbs(photo[..., :3], alpha=gain)

        # Thin parts, such as a straw, count towards the height, as they would to the eye.
        bottom, top = mesh.vertices[:, 1].min(), mesh.vertices[:, 1].max()
        origin, (width, _, depth) = np.array([0, (bottom + top) / 2, 0]), cameras.fit.cylinder.extent
        poses = poses.of_part(np.eye(3), origin).in_crop(Box(0, 0, FITTING_SIDE, FITTING_SIDE), photos.shape[1])
        vertices, extent = (mesh.vertices - origin).astype(np.float32), np.array([width, (top - bottom) / 2, depth])
        metres = usual_length(photos, device) / float(np.ptp(vertices, axis=0).max())
        return Product(
            tuple(names), photos, poses, view_photo, vertices, mesh.normals, mesh.faces, weights, plain, extent, metres
        )


def make_product(paths: Sequence[Path], device: str, progress: Progress) -> Product:
    return reconstruct(cut_outs(paths, device, progress), [path.name for path in paths], device, progress)
