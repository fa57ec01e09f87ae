"""Made-up package print."""

import colorsys

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from mvhoi.core.types import Array

TILE = 256
SYLLABLES = ("KA", "LO", "MI", "RU", "ZE", "NO", "VI", "TA", "SOL", "BEL", "QUA", "FIN", "PO", "DEX")


def ink(rng: Generator) -> Array:
    """A colour in 0..1: mostly vivid, sometimes nearly white or black."""
    if rng.random() < 0.25:
        return np.clip(rng.choice([0.12, 0.92]) + rng.normal(0, 0.015, 3), 0, 1)
    return np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.45, 0.95), rng.uniform(0.45, 0.95)))


def _word(rng: Generator, syllables: int) -> str:
    return "".join(rng.choice(SYLLABLES, syllables))


def _face(rng: Generator, ground: Array, accents: list[Array], brand: str | None, aspect: float) -> Array:
    """One face, drawn at its true proportions and squeezed into a tile."""
    width, height = (max(8, round(384 * side)) for side in (aspect**0.5, aspect**-0.5))
    paper, *inks = (tuple((colour * 255).astype(int).tolist()) for colour in (ground, *accents))
    lettering = (20, 20, 24) if ground.mean() > 0.55 else (250, 250, 245)
    image = Image.new("RGB", (width, height), paper)
    pen = ImageDraw.Draw(image)
    for _ in range(rng.integers(0, 3)):
        top = rng.choice([0, rng.uniform(0.7, 0.9)]) * height
        pen.rectangle((0, top, width, top + rng.uniform(0.04, 0.14) * height), inks[rng.integers(len(inks))])
    for _ in range(rng.integers(1, 5) if brand else rng.integers(0, 3)):
        x, y = rng.uniform(0.15, 0.85) * width, rng.uniform(0.45, 0.85) * height
        radius, colour = rng.uniform(0.08, 0.25) * min(width, height), inks[rng.integers(len(inks))]
        pen.regular_polygon((x, y, radius), int(rng.choice([3, 4, 5, 6, 40])), rng.uniform(0, 90), colour)
    y = rng.uniform(0.14, 0.25) * height
    if brand:
        size = min(1.05 * width / len(brand), 0.22 * height)
        font = ImageFont.load_default(max(size, 4))
        pen.text((width / 2, y), brand, lettering, font, "mt", stroke_width=round(size / 30))
        y += 1.15 * size
    size = rng.uniform(0.04, 0.07) * height
    for _ in range(rng.integers(1, 3) if brand else rng.integers(0, 8)):
        line = " ".join(_word(rng, int(rng.integers(1, 3))).lower() for _ in range(max(1, int(width / size / 3.5))))
        pen.text((width / 2, y), line, lettering, ImageFont.load_default(max(size, 4)), "mt")
        y += 1.25 * size
    if not brand and rng.random() < 0.4:
        left, top = rng.uniform(0.1, 0.5) * width, 0.72 * height
        pen.rectangle((left, top, left + 0.4 * width, top + 0.14 * height), (250, 250, 250))
        for x in left + rng.uniform(0.03, 0.37, 18) * width:
            pen.line((x, top + 4, x, top + 0.14 * height - 4), (10, 10, 10), int(rng.integers(1, 4)))
    return np.asarray(image.resize((TILE, TILE), Image.Resampling.LANCZOS))


def package_print(rng: Generator, ground: Array, aspects: tuple[float, float, float]) -> Array:
    """Six tiles (front, back, right, left, top, bottom), given the width over height of the front, side and top."""
    accents, brand = [ink(rng) for _ in range(3)], _word(rng, 2)
    return np.stack([_face(rng, ground, accents, None if i else brand, aspects[i // 2]) for i in range(6)])
