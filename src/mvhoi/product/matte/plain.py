"""Masks that need no network: of a picture with transparency, of a render on one colour, and of padding."""

from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from mvhoi.core.errors import InputError
from mvhoi.core.types import Array, Cutout
from mvhoi.vision.image import blur, to_bytes
from mvhoi.vision.masks import bounds, components, grow, touching, without_specks

CAMERA_SHAPES = np.array([4 / 3, 3 / 4, 3 / 2, 16 / 9, 9 / 16])  # Not 2:3, which is also a book's.


def _plain_background(photo: Array) -> Array | None:
    """The one colour of the photo's corners and of much of its border, if there is one."""
    border = np.concatenate([photo[0], photo[-1], photo[:, 0], photo[:, -1]])
    corners = photo[[0, 0, -1, -1], [0, -1, 0, -1]]
    colour = np.median(corners, 0).astype(np.float32)
    at_corners, on_border = ((np.abs(pixels - colour).max(1) < 6).mean() for pixels in (corners, border))
    return colour if on_border > 0.7 or (at_corners == 1 and colour.min() > 245) else None


def unpadded(colour: Array) -> tuple[slice, slice]:
    """The rows and columns between the plain bars that pad a camera's picture to another shape, or else all."""
    marks = np.abs(colour.astype(np.int16) - colour[0, 0]).max(-1) > 6
    rows, columns = (np.flatnonzero(marks.mean(axis) > 0.3) for axis in (1, 0))
    if len(rows) and len(columns):
        inner = marks[within := np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]]
        (height, width), ruled = inner.shape, min(inner[[0, -1]].mean(), inner[:, [0, -1]].mean()) > 0.8
        spans = (height == len(marks)) != (width == marks.shape[1])
        if spans and ruled and np.abs(width / height / CAMERA_SHAPES - 1).min() < 0.006:
            return within
    return np.s_[:, :]


def main_thing(mask: Array) -> Array:
    """The large piece in the middle, without the badges, captions and props that stand apart from it."""
    labels, areas = components(mask)
    if len(areas) < 3:
        return mask
    central = np.outer(*map(np.hanning, mask.shape))
    main = labels == np.bincount(labels[mask], central[mask]).argmax()
    middle, size = bounds(main)
    kept = touching(mask, grow(main, 0.025 * size.max()))
    for piece in (labels == label for label in np.flatnonzero(areas > 0.02 * main.sum())):
        # A cap comes loose where a white or glass shoulder does not show.
        its_middle, its_size = bounds(piece)
        off = np.abs(its_middle - middle) / size
        if off[0] < 0.1 and off[1] < 0.9 and its_size[0] < min(1.1 * size[0], 4 * its_size[1]):
            kept |= piece
    return kept


def by_alpha(rgba: Array) -> Array | None:
    """Where a photo is transparent round its product: what is opaque, and glass, but not a baked-in shadow."""
    alpha = np.ascontiguousarray(rgba[..., 3])
    if (alpha < 32).mean() <= 0.02:
        return None
    # Glass ends sharply. A shadow fades, or else is black.
    opaque, lit = alpha > 0.75 * alpha.max(), alpha * (rgba[..., :3].max(-1) > 70)
    rims = cv2.morphologyEx(lit, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 20
    glass = ndimage.binary_fill_holes(opaque | rims) & ~opaque & (lit > 4)
    return without_specks(opaque | grow(grow(glass, -2), 3) & (lit > 4), 0.02)


def _unlike(colour: Array, background: Array | float) -> Array:
    """What differs from a plain background, with those of its holes that are not quite bare."""
    apart = np.maximum.reduce(cv2.split(np.abs(colour.astype(np.float32) - background)))
    differs = (apart > 10) & (apart > 0.3 * cv2.dilate(apart, np.ones((3, 3))))
    holes = ndimage.binary_fill_holes(differs) & ~differs
    return without_specks(differs | holes & ~touching(holes, grow(apart < 3, -2)), 0.01)


def alpha_on_white(colour: Array) -> Array:
    """uint8 alpha for a uint8 picture of an object on white."""
    return to_bytes(blur(_unlike(colour, 255), 0.7))


def plain_cutout(rgba: Array, path: Path) -> Cutout:
    """The object in a picture that is transparent or plain round it, as renders are. It needs no network."""
    colour, mask = np.ascontiguousarray(rgba[..., :3]), by_alpha(rgba)
    if mask is None and (background := _plain_background(colour)) is not None:
        mask = _unlike(colour, background)
    if mask is None or not mask.any():
        raise InputError(f"{path} must show the object on a plain or transparent background")
    return Cutout(colour, mask)
