"""Random materials for the parts of products."""

import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array
from mvhoi.data.studio.mesh import Material, Mesh
from mvhoi.data.studio.prints import PRINTS, package
from mvhoi.data.studio.textures import VARIANTS, colour, wood

Parts = tuple[list[Mesh], Array | None]  # a product's meshes, and a point in its handle if it has one


def plastic(rng: Generator, vivid: float = 0.45) -> Material:
    return Material(colour(rng, vivid), gloss=rng.uniform(0.15, 0.9))


def metal(rng: Generator) -> Material:
    tint = np.array([(0.9, 0.9, 0.92), (0.95, 0.8, 0.5), (0.92, 0.68, 0.58), (0.5, 0.5, 0.53)])
    return Material(rng.choice(tint, p=[0.6, 0.2, 0.1, 0.1]), gloss=rng.uniform(0.5, 1), metal=1)


def glass(rng: Generator) -> Material:
    tint = 0.97 - (1 - colour(rng, 1)) * rng.choice([0.05, 0.2, 0.8])
    return Material(tint, gloss=1, glass=rng.uniform(0.6, 0.92))


def printed(rng: Generator, bump: float = 0.0) -> Material:
    cardboard = np.array([0.8, 0.63, 0.45]) if rng.random() < 0.1 else 1
    tint, texture = cardboard * rng.uniform(0.88, 1.03, 3), package(int(rng.integers(PRINTS)))
    return Material(tint, texture, rng.uniform(0.05, 0.85), metal=0.5 * (rng.random() < 0.1), bump=bump, grain=0.5)


def trim(rng: Generator) -> Material:
    """For a cap, a button or a handle."""
    kind = rng.random()
    if kind < 0.06:
        return Material(texture=wood(int(rng.integers(VARIANTS))))
    return metal(rng) if kind < 0.25 else plastic(rng)


def shell(rng: Generator, clear: float = 0.0) -> Material:
    """For a body, of glass with the chance `clear`."""
    if rng.random() < clear:
        return glass(rng)
    return printed(rng) if rng.random() < 0.35 else trim(rng)
