"""A mesh's colours, gloss and metalness from its photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mvhoi.core.form import Form
from mvhoi.core.parallel import mapped
from mvhoi.core.types import Array, Mesh, Poses
from mvhoi.product.cameras.sides import UNSEEN
from mvhoi.product.kinds import Usual
from mvhoi.product.matte.cutouts import FITTING_SIDE
from mvhoi.product.shape.fit import Shape
from mvhoi.product.texture.delighting import Surface, delit
from mvhoi.product.texture.ends import finished
from mvhoi.product.texture.weights import Visibility, texture_weights
from mvhoi.vision.image import ramp, resize

FACE_ON = 0.84  # The IoU of an outline and its mirror image, from which a toy is taken to face the camera.
GLOSSY, POLISHED = (0.04, 0.3), 0.85  # The strongest highlights' veil, over which any kind comes to have that gloss.


@dataclass(frozen=True, eq=False)
class Material:
    """The fields are those of a Product, but the views are in cut-outs of FITTING_SIDE."""

    views: Poses
    view_photo: Array
    weights: Array
    plain: Array
    finish: Array


def _texture_views(shape: Shape, masks: Sequence[Array]) -> tuple[Poses, Array]:
    """The poses from which photos are projected onto the mesh, and the photo of each.

    A photo whose opposite side has none is used there too. On a package it is rotated, so that text still reads. On
    anything else it is mirrored, unless it shows a face, which does not belong on the back.
    """
    directions, free = shape.poses.rotation[:, 2], shape.form == Form.FREE
    flip = np.array([1.0 if free else -1.0, 1, -1])
    lacking = (directions * flip @ directions.T).max(1) < np.cos(UNSEEN)
    lopsided = [(mask & mask[:, ::-1]).sum() < FACE_ON * (mask | mask[:, ::-1]).sum() for mask in masks]
    reused = np.flatnonzero(lacking & (not free or lopsided[np.abs(directions[:, 2]).argmax()]))
    views = Poses.join([shape.poses, shape.poses[reused].of_part(np.diag(flip), np.zeros(3))])
    return views, np.r_[np.arange(len(masks)), reused]


def _delight(photos: Array, small: Array, mesh: Mesh, poses: Poses) -> float:
    """Leave the albedo in both sizes of the photos, in place. Gives how strong the highlights were."""
    surfaces = list(mapped(lambda i: Surface.of(small[i], mesh, poses[i]), range(len(small))))
    # The photos share their lighting but not their print, which the median rejects.
    light, veils = np.median(list(mapped(Surface.light, surfaces)), 0), list(mapped(Surface.veil, surfaces))
    for i, photo in enumerate(mapped(delit, photos, surfaces, [light] * len(photos), veils)):
        photos[i], small[i] = photo, resize(photo, FITTING_SIDE)
    return float(np.median([np.percentile(veil * one.inside, 99.5) for veil, one in zip(veils, surfaces, strict=True)]))


def material_of(photos: Array, small: Array, mesh: Mesh, shape: Shape, usual: Usual) -> Material:
    """From both sizes of the cut-outs, whose light and differences of exposure are taken out in place."""
    polish = ramp(_delight(photos, small, mesh, shape.poses), *GLOSSY)
    views, view_photo = _texture_views(shape, list(small[..., 3] > 127))
    visibility = Visibility.of(mesh, small[view_photo], views)
    front = int(np.cos(shape.hints).prod(1).argmax())
    weights, plain, shown = texture_weights(mesh, visibility, len(photos), front, shape.form != Form.FREE)
    gloss, metal = usual.finish
    plain, finish, kept = finished(mesh, shape, plain, shown, np.array([max(gloss, POLISHED * polish), metal]))
    for photo, gain in zip(photos, visibility.exposure_gains(), strict=False):
        photo[..., :3] = cv2.convertScaleAbs(photo[..., :3], alpha=gain)
    return Material(views, view_photo, weights * kept[:, None], plain.astype(np.float32), finish.astype(np.float32))
