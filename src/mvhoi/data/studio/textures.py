"""Procedural textures for rooms, cloth and hair. Each follows from its number, and is made once."""

import colorsys
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from scipy.fft import irfft2

from mvhoi.core.types import Array
from mvhoi.data.studio.mesh import Texture

SIZE, VARIANTS = 256, 160
Y, X = np.indices((SIZE, SIZE), np.float32) / SIZE
WOODS = np.array([(0.87, 0.74, 0.56), (0.8, 0.58, 0.36), (0.62, 0.4, 0.24), (0.36, 0.23, 0.15), (0.72, 0.64, 0.55)])


def noise(rng: Generator, size: int = SIZE, falloff: float = 1.2, stretch: float = 1.0) -> Array:
    """Tileable noise of unit variance whose spectrum falls as a power of frequency, drawn out along y by `stretch`."""
    frequency = np.hypot(np.fft.fftfreq(size)[:, None] * stretch, np.fft.rfftfreq(size)).astype(np.float32)
    frequency[0, 0] = np.inf
    white = rng.standard_normal((*frequency.shape, 2), np.float32).view(np.complex64)[..., 0]
    field = irfft2(white * (frequency + 1 / size) ** -falloff)
    return field / field.std()


def colour(rng: Generator, vivid: float = 0.5) -> Array:
    """An everyday colour: with the chance `vivid` a strong one, or else white, black, grey, pastel or skin-like."""
    if rng.random() < vivid:
        return np.array(colorsys.hsv_to_rgb(rng.random() ** 1.3, rng.uniform(0.45, 0.95), rng.uniform(0.35, 0.95)))
    kind = rng.random()
    if kind < 0.62:
        grey = rng.choice(
            [rng.uniform(0.82, 0.96), rng.uniform(0.08, 0.22), rng.uniform(0.25, 0.8)], p=[0.45, 0.35, 0.2]
        )
        return np.clip(grey * (1 + rng.normal(0, 0.02, 3)), 0, 1)
    if kind < 0.8:
        return np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.08, 0.35), rng.uniform(0.5, 0.95)))
    return np.array(colorsys.hsv_to_rgb(rng.uniform(0.02, 0.11), rng.uniform(0.15, 0.55), rng.uniform(0.4, 0.95)))


def mix(first: Array, second: Array, share: Array) -> Array:
    return np.float32(first) + np.float32(second - first) * np.float32(share).clip(0, 1)[..., None]


@cache
def detail_noise() -> Texture:
    """Mottling, the two slopes of a creased surface, and blotches of hue."""
    rng = np.random.default_rng(0)
    height = -np.sqrt(noise(rng, falloff=3, stretch=2.2) ** 2 + 0.05) + 0.002 * noise(rng, falloff=0.8)
    slopes = [np.roll(height, 1, axis) - np.roll(height, -1, axis) for axis in (1, 0)]
    channels = [noise(rng, falloff=0.9), *(slope / slopes[0].std() for slope in slopes), noise(rng, falloff=1.6)]
    return Texture.of(0.5 + 0.16 * np.dstack(channels))


@cache
def strands() -> Texture:
    return Texture.of(np.dstack([0.66 + 0.15 * noise(np.random.default_rng(0), falloff=0.7, stretch=25)] * 3))


def scattered(rng: Generator, ground: Array, inks: list[Array], count: int, radius: float) -> Array:
    """A dead-leaves picture: overlapping blots and bars, with sizes as in natural images."""
    picture = np.full((SIZE, SIZE, 3), ground * 255, np.uint8)
    angular = rng.random() < 0.5
    for size in np.sort(radius * rng.uniform(0.02, 1, count) ** -0.5)[::-1]:
        ink = (inks[rng.integers(len(inks))] * 255 * rng.uniform(0.75, 1.05)).tolist()
        centre, half = rng.integers(0, SIZE, 2), (size * rng.uniform(0.3, 1.5, 2)).astype(int) + 1
        if angular:
            cv2.rectangle(picture, (centre - half).tolist(), (centre + half).tolist(), ink, -1)
        else:
            cv2.ellipse(picture, centre.tolist(), half.tolist(), rng.uniform(0, 180), 0, 360, ink, -1, cv2.LINE_AA)
    return picture / np.float32(255)


def _pattern(rng: Generator, ground: Array, ink: Array) -> Array:
    repeats, duty = rng.choice([2, 4, 6, 10, 16]), rng.uniform(0.1, 0.6)
    across, down = (X * repeats % 1 < duty) * 1.0, (Y * repeats % 1 < duty) * 1.0
    match rng.integers(7):
        case 0:
            return mix(mix(ground, ink, down), colour(rng), (Y * repeats % 2 > 1.7) * rng.integers(2))
        case 1:
            return mix(ground, ink, across)
        case 2:
            return mix(
                mix(ground, ink, (across + down) / 2),
                colour(rng),
                0.5 * (np.minimum(X * repeats % 1, Y * repeats % 1) < 0.06),
            )
        case 3:
            return mix(ground, ink, np.hypot(X * repeats % 1 - 0.5, Y * repeats % 1 - 0.5) < duty * 0.6)
        case 4:
            return mix(ground, ink, 4 * noise(rng, falloff=rng.uniform(1, 2.5)) - 1)
    return scattered(rng, ground, [ink, colour(rng), colour(rng)], int(rng.integers(40, 200)), rng.uniform(2, 7))


@cache
def fabric(number: int) -> Texture:
    rng = np.random.default_rng([1, number])
    return Texture.of(
        _pattern(rng, colour(rng, 0.3), colour(rng, 0.4)) * (1 + 0.04 * noise(rng, falloff=0.2))[..., None]
    )


@cache
def weave(number: int) -> Texture:
    """Nearly white knit, rib or heather, to be tinted."""
    rng = np.random.default_rng([2, number])
    ribs = np.sin(2 * np.pi * X * rng.choice([16, 32, 64])) * rng.choice([0, 0, 0.04, 0.09])
    return Texture.of(
        np.dstack([0.92 + ribs + rng.uniform(0.01, 0.07) * noise(rng, falloff=0.3, stretch=rng.uniform(0.4, 3))] * 3)
    )


@cache
def wood(number: int) -> Texture:
    rng = np.random.default_rng([3, number])
    rings = np.sin(2 * np.pi * X * rng.integers(5, 20) + rng.uniform(1, 5) * noise(rng, falloff=2.6, stretch=5))
    grain = rng.uniform(0.01, 0.06) * rings + rng.uniform(0.02, 0.07) * noise(rng, falloff=0.8, stretch=18)
    if rng.random() < 0.45:
        planks = int(rng.choice([2, 4, 8]))
        grain += rng.normal(0, 0.06, planks)[(X * planks).astype(int)] - 0.3 * (X * planks % 1 < planks / SIZE)
    base = WOODS[rng.integers(len(WOODS))] * rng.normal(1, 0.03, 3) * rng.uniform(0.85, 1.05)
    return Texture.of(base * (1 + grain[..., None] * (0.85, 1.05, 1.3)))


@cache
def masonry(number: int) -> Texture:
    """Tiles, bricks, marble, granite, plaster or slats."""
    rng = np.random.default_rng([4, number])
    base, other = colour(rng, 0.12), colour(rng, 0.05)
    match rng.integers(5):
        case 0:
            columns = int(rng.choice([2, 4, 8]))
            rows = Y * columns * rng.choice([1, 2, 3])
            across = X * columns + rng.choice([0, 0.5]) * rows.astype(int)
            shades = rng.normal(1, rng.uniform(0, 0.15), (25, columns))[rows.astype(int), across.astype(int) % columns]
            picture = mix(base * shades[..., None], other, (across % 1 < 0.04) | (rows % 1 < 0.06))
        case 1:
            picture = mix(base, other, 0.6 * np.exp(-6 * np.abs(noise(rng, falloff=1.8))))
        case 2:
            picture = mix(base, other, 0.3 + 0.3 * noise(rng, falloff=rng.uniform(0.2, 0.8)))
        case 3:
            picture = base * (0.9 + 0.12 * np.sin(2 * np.pi * 8 * X + noise(rng, falloff=2.5, stretch=30)))[..., None]
        case _:
            picture = base * (1 + 0.04 * noise(rng))[..., None]
    return Texture.of(picture * (1 + 0.02 * noise(rng, falloff=0.7))[..., None])


@cache
def photos_in(folder: Path) -> tuple[Path, ...]:
    return tuple(sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png")))


@lru_cache(VARIANTS)
def artwork(number: int, photos: Path | None = None) -> Texture:
    """A crop of one of the photos, if there are any, or an abstract picture."""
    rng = np.random.default_rng([5, number])
    if photos and (files := photos_in(photos)) and rng.random() < 0.6:
        photo = cv2.imread(str(files[rng.integers(len(files))]))[..., ::-1]
        side = int(min(photo.shape[:2]) * rng.uniform(0.4, 1))
        top, left = (rng.integers(length - side + 1) for length in photo.shape[:2])
        return Texture.of(cv2.resize(photo[top : top + side, left : left + side], (2 * SIZE, 2 * SIZE)))
    inks = [colour(rng, 0.3) for _ in range(rng.integers(3, 9))]
    picture = scattered(rng, inks[0], inks, int(rng.integers(30, 300)), rng.uniform(3, 12))
    if rng.random() < 0.5:
        warp = [np.float32(axis * SIZE + rng.uniform(2, 14) * noise(rng, falloff=2)) for axis in (X, Y)]
        picture = cv2.remap(picture, *warp, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return Texture.of(picture * (1 + 0.12 * noise(rng, falloff=1.5))[..., None])
