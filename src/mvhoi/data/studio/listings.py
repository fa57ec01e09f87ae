"""Product photos as shops list them: cropped, cut out, framed and labelled, or with no product in them at all."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array
from mvhoi.data.studio.prints import PRINTS, package, word
from mvhoi.data.studio.products import scans_in
from mvhoi.data.studio.rooms import surface
from mvhoi.data.studio.stills import make_packshot, make_still
from mvhoi.data.studio.textures import colour, noise
from mvhoi.data.studio.wares import shop_model
from mvhoi.vision.image import blur, mix, resize, times, to_bytes, to_float
from mvhoi.vision.masks import bounds, slices_round

HELD, EMPTY, FACE_ON = 0.12, 0.04, 0.14  # The shares of photos with a hand, with no product, and of a drawn cover.


@dataclass(frozen=True, eq=False)
class Listing:
    picture: Array  # (H, W, 3) uint8
    masks: Array  # (H, W, 2) in 0..1: what shows of the product, and all of it


def _ink(rng: Generator, vivid: float = 0.8) -> list[float]:
    return colour(rng, vivid).tolist()


def _texture(rng: Generator, shape: tuple[int, ...], photos: Path | None) -> Array:
    """A floor, a cloth or gravel, from above."""
    material, side = surface(rng, (0, 2, 2, 2, 3), photos), max(shape)
    tile = resize(to_float(material.texture.levels[0][..., :3]), int(side * rng.uniform(0.3, 2)))
    grit = resize(noise(rng, 128, rng.uniform(0, 1.2)), side)[..., None] * rng.uniform(0, 0.55) ** 2
    tiled = np.pad(tile * material.colour, ((0, side), (0, side), (0, 0)), "reflect")[:side, :side]
    return (tiled * np.exp(grit) * rng.uniform(0.4, 1.1)).astype(np.float32)[: shape[0], : shape[1]]


def _cut_out(rng: Generator, picture: Array, mask: Array, photos: Path | None) -> Array:
    """Pasted on another ground, with a drop shadow or a glossy floor's reflection."""
    (height, width), (_, size), alpha = mask.shape, bounds(mask), blur(mask, 0.5)
    plain = [np.ones(3), np.ones(3), np.full(3, rng.uniform(0.88, 1)), np.zeros(3), colour(rng, 0.6)][rng.integers(5)]
    ground = _texture(rng, mask.shape, photos) if rng.random() < 0.3 else np.full(picture.shape, plain, np.float32)
    picture, floor = (picture * rng.uniform(1, 1.25)).clip(0, 1), np.flatnonzero(mask.any(1)).max()
    if rng.random() < 0.3:
        mirror = np.array([(1, 0, 0), (0, -1, 2.0 * floor)])
        fading = (1 - (np.arange(height) - floor) / (size[1] * rng.uniform(0.1, 0.8))).clip(0, 1)[:, None]
        again, its = (cv2.warpAffine(each, mirror, (width, height)) for each in (picture, alpha))
        ground = mix(ground, again, its * fading * rng.uniform(0.15, 0.5))
    elif rng.random() < 0.5:
        (x, y), squash = rng.normal((0, 0.02), 0.05) * size.max(), rng.choice([1, rng.uniform(0.05, 0.5)])
        cast = cv2.warpAffine(alpha, np.array([(1, 0, x), (0, squash, floor * (1 - squash) + y)]), (width, height))
        ground = times(ground, 1 - rng.uniform(0.1, 0.6) * blur(cast, rng.uniform(2, 12)))
    return mix(ground, picture, alpha)


def _badged(rng: Generator, picture: Array, mask: Array) -> Array:
    """With stickers and captions wherever the product leaves room."""
    for _ in range(rng.integers(2, 8)):
        marked, size = picture.copy(), int(rng.uniform(0.04, 0.11) * max(mask.shape))
        x, y = (rng.beta(0.6, 0.6, 2) * 0.84 + 0.08) * mask.shape[::-1]
        text = " ".join(word(rng) for _ in range(rng.integers(1, 4)))
        if rng.random() < 0.5:
            text = text[:3]
            cv2.ellipse(marked, ((x, y), (2 * size, size * rng.choice([2, 2, 1.0])), 0), _ink(rng), -1)
        written = cv2.putText(np.zeros(mask.shape, np.uint8), text, (int(x) - size, int(y)), 0, size / 40, 255, 2)
        marked[written > 0] = _ink(rng, 0.3)
        picture = picture if (marked != picture)[mask].any() else marked
    return picture


def _bordered(rng: Generator, layers: Array) -> Array:
    """In a frame or a ruled line, or padded to a square."""
    (height, width), thick = layers.shape[:2], int(rng.integers(2, 22))
    if rng.random() < 0.4:
        top, left, ink = max(width - height, 0) // 2, max(height - width, 0) // 2, [rng.choice([0.0, 1, 1])] * 3
    else:
        top, left, ink = thick, thick, _ink(rng)
    margin = int(rng.integers(12)) * (thick < 6)
    for rows, columns, fill in ((top, left, ink), (margin, margin, [1.0] * 3)):
        larger = np.full((len(layers) + 2 * rows, layers.shape[1] + 2 * columns, 5), [*fill, 0, 0], np.float32)
        larger[rows : rows + len(layers), columns : columns + layers.shape[1]] = layers
        layers = larger
    return layers


def _artwork(rng: Generator, size: int, photos: Path | None) -> Array:
    """A label laid flat, or a bare surface."""
    if rng.random() < 0.3:
        return _texture(rng, (size, size), photos)
    flat = to_float(package(int(rng.integers(PRINTS))).levels[0][..., :3])
    share = rng.choice([0.35, 0.5, 1])
    return resize(flat[:, : int(share * flat.shape[1])], (int(size * share * 2), size))


def _cover(rng: Generator, size: int, photos: Path | None) -> tuple[Array, Array]:
    """A picture and its mask: a box or a book as its maker draws it, which only a margin tells from flat artwork."""
    shape = (size * np.array([(1, 1), (1, 1), (1, 0.75), (0.75, 1)])[rng.integers(4)]).astype(int)
    height, width = np.minimum(rng.uniform(0.5, 1) * size * np.array([1, rng.uniform(0.4, 1.2)]), shape - 16).astype(
        int
    )
    if filling := rng.random() < 0.4:  # It is padded to a square, as a camera's picture of another shape may be.
        shape, height, width = np.array([size, size]), size, int(size * rng.uniform(0.45, 0.72))
    flat = to_float(package(int(rng.integers(PRINTS))).levels[0][..., :3])
    face = resize(flat[:, : int(0.35 * flat.shape[1])], (width, height))
    if rng.random() < 0.25:
        face = cv2.circle(np.full_like(face, _ink(rng)), (width // 2, height // 2), width // 3, _ink(rng), -1)
        face[
            cv2.putText(np.zeros(face.shape[:2], np.uint8), word(rng), (width // 8, height // 6), 0, 1.2, 255, 3) > 0
        ] = 1
    top, left = ((shape - (height, width)) * rng.uniform(0.35, 0.65, 2)).astype(int)
    margins = (top, shape[0] - height - top), (left, shape[1] - width - left)
    mask, picture = np.pad(np.ones((height, width), bool), margins), np.pad(face, (*margins, (0, 0)), "edge")
    return np.where(mask[..., None], picture, 1) if filling else _cut_out(rng, picture, mask, photos), mask


def _shot(rng: Generator, seed: int, size: int, scans: Path | None, photos: Path | None, held_out: bool) -> Array:
    """(H, W, 5): a picture, and the masks of a Listing."""
    if (chance := rng.random()) < FACE_ON:
        picture, mask = _cover(rng, size, photos)
        return np.dstack([picture, mask, mask])
    still = make_still(seed, size, scans, photos=photos, held_out=held_out, cropped=True) if chance > 1 - HELD else None
    if still is None or not still.holding.any():
        model = shop_model(rng, scans_in(scans, held_out) if scans else ())
        still = make_packshot(seed, size, photos=photos, model=model)
    assert still.amodal is not None
    picture, mask = to_float(still.picture), still.product
    if mask.any() and rng.random() < 0.35:
        picture = _cut_out(rng, picture, mask | still.hand, photos)
    inside, near = still.valid.copy(), np.zeros_like(mask)
    if bounds(mask)[1].max() > size / 2 and rng.random() < 0.3:
        # With no margin at all, a box's face would be flat artwork.
        near[slices_round(mask, int(rng.integers(5 * (still.kind in ("box", "book")), 25)))] = True
        inside &= near
    x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
    return np.dstack([picture, mask, still.amodal[..., 1]])[y : y + height, x : x + width]


def make_listing(
    seed: int, size: int = 384, scans: Path | None = None, photos: Path | None = None, held_out: bool = False
) -> Listing:
    """A photo of about this size. `scans` and `photos` are as for `make_still`."""
    rng = np.random.default_rng([seed, 1])
    if rng.random() < EMPTY:
        picture = _artwork(rng, size, photos)
        return Listing(to_bytes(picture), np.zeros((*picture.shape[:2], 2), np.float32))
    layers = _shot(rng, seed, size, scans, photos, held_out).astype(np.float32)
    if rng.random() < 0.2:
        layers[..., :3] = _badged(rng, layers[..., :3].copy(), layers[..., 4] > 0)
    layers = _bordered(rng, layers) if rng.random() < 0.12 else layers
    layers = np.rot90(layers, rng.choice([1, 3])) if rng.random() < 0.08 else layers
    saved = cv2.imencode(".jpg", to_bytes(layers[..., 2::-1]), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 100))])
    return Listing(np.ascontiguousarray(cv2.imdecode(saved[1], 1)[..., ::-1]), np.ascontiguousarray(layers[..., 3:]))
