"""Made-up package print: the front, right, back and left panels in a row."""

from functools import cache

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from mvhoi.core.types import Array
from mvhoi.data.studio.mesh import Texture
from mvhoi.data.studio.textures import SIZE, VARIANTS, artwork, colour

PRINTS = 300
FRONT = 0.7 * SIZE


def word(rng: Generator, longest: int = 3) -> str:
    consonants, vowels = "bcdfghklmnprstvwz", "aeiou"
    return "".join(consonants[rng.integers(17)] + vowels[rng.integers(5)] for _ in range(rng.integers(1, longest + 1)))


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@cache
def _small_print() -> Image.Image:
    """A page from which paragraphs are cut, since drawing text is slow."""
    rng, page = np.random.default_rng(0), Image.new("L", (SIZE, SIZE))
    for top in range(0, SIZE, 8):
        ImageDraw.Draw(page).text((0, top), " ".join(word(rng) for _ in range(rng.integers(6, 16))), 255, font(7))
    return page


def _bytes(ink: Array) -> tuple[int, ...]:
    return tuple((ink * 255).astype(int).tolist())


def _ideographs(rng: Generator, pen: ImageDraw.ImageDraw, top: float, size: int, ink: tuple[int, ...]) -> None:
    count = int(0.8 * FRONT / size)
    for left in FRONT / 2 + size * (np.arange(count) - count / 2):
        for stroke in rng.uniform(0.05, 0.85, (7, 4)):
            if (axis := rng.integers(3)) < 2:
                stroke[axis + 2] = stroke[axis]
            pen.line((stroke * size + (left, top) * 2).tolist(), ink, max(1, size // 10))


def _half(rng: Generator, number: int, ground: Array, inks: list[tuple[int, ...]], front: bool) -> Array:
    """The front or the back, and the side to its right."""
    lettering = (25, 22, 24) if ground.mean() > 0.5 else (245, 245, 240)
    image = Image.new("RGB", (SIZE, SIZE), _bytes(ground))
    pen = ImageDraw.Draw(image)
    if rng.random() < 0.8:
        for _ in range(rng.integers(0, 3)):
            top, slant, height = rng.uniform(-20, SIZE), rng.choice([0, 0, rng.normal(0, 50)]), rng.uniform(8, 110)
            pen.polygon(
                [(0, top), (SIZE, top + slant), (SIZE, top + slant + height), (0, top + height)], inks[rng.integers(3)]
            )
        for _ in range(rng.integers(0, 4)):
            circle = rng.uniform(20, FRONT - 20), rng.uniform(30, SIZE - 20), rng.uniform(10, 65)
            pen.regular_polygon(circle, int(rng.choice([3, 4, 6, 40, 40])), rng.uniform(0, 90), inks[rng.integers(3)])
    if rng.random() < (0.6 if front else 0.15):
        width, height = (int(side) for side in rng.uniform(0.4, 1, 2) * (FRONT, 0.75 * SIZE))
        picture = Image.fromarray(artwork(int(rng.integers(VARIANTS))).levels[0][:height, :width, :3])
        window = Image.new("L", picture.size)
        ImageDraw.Draw(window).rounded_rectangle((0, 0, width, height), rng.choice([0, 10, 90]), 255)
        image.paste(picture, (int(FRONT - width) // 2, int(rng.uniform(0.5, 1) * (SIZE - height))), window)
    top = rng.uniform(15, 90 if front else 30)
    for line in range(rng.integers(1, 5)):
        text = " ".join(word(rng) for _ in range(1 + (line > 0)))
        size = int(min(rng.uniform(1, 1.5) * FRONT / len(text), 50 if front and not line else 18))
        ink = lettering if rng.random() < 0.6 else inks[0]
        if number % 5 == 0:
            _ideographs(rng, pen, top, size, ink)
        else:
            text, weight = text.upper() if number % 2 else text.title(), int(rng.integers(size // 16 + 1))
            pen.text((FRONT / 2, top), text, ink, font(size), "mt", stroke_width=weight, stroke_fill=ink)
        top += size * rng.uniform(1.05, 1.8)
    if not front:
        image.paste(
            lettering, (18, int(top)), _small_print().crop((0, 0, int(FRONT) - 36, 8 * int(rng.integers(3, 14))))
        )
    if rng.random() < 0.8:
        if rng.random() < 0.4:
            pen.rectangle((FRONT + 4, 25, SIZE - 4, 190), (240, 240, 236))
            lettering = (25, 22, 24)
        left = int(rng.integers(100))
        image.paste(
            lettering, (int(FRONT) + 8, 30), _small_print().crop((left, 0, left + 60, int(rng.integers(40, 160))))
        )
    if not front:
        pen.rectangle((FRONT + 12, 205, SIZE - 12, 235), (245, 245, 245))
        for x in rng.uniform(FRONT + 15, SIZE - 15, 20):
            pen.line((x, 208, x, 231), (15, 15, 15))
    return np.asarray(image)


@cache
def package(number: int) -> Texture:
    rng = np.random.default_rng([6, number])
    ground, inks = colour(rng, 0.45), [_bytes(colour(rng, 0.7)) for _ in range(3)]
    return Texture.of(np.hstack([_half(rng, number, ground, inks, front) for front in (True, False)]))
