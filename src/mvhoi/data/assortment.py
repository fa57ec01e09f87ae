"""Made-up objects for training: the scenes' products, and gadgets of any shape, in endless variations."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from mvhoi.core.types import CUBE, Array
from mvhoi.data.labels import ink, package_print
from mvhoi.data.products import KINDS, Model, make_model
from mvhoi.data.raycast import BALL, BOX, CONE, moved, part
from mvhoi.vision.image import mix, resize

TILE = 96
SHARES = {"box": 0.24, "can": 0.16, "bottle": 0.2, "cup": 0.08, "toy": 0.1, "gadget": 0.22}
_RING = np.array([(np.cos(angle), 0, np.sin(angle)) for angle in np.arange(16) * np.pi / 8])
_SPHERE = np.concatenate([_RING * np.cos(rise) + (0, np.sin(rise), 0) for rise in np.linspace(-1.5, 1.5, 9)])


def _gadget(rng: Generator) -> Model:
    colour, half = ink(rng), rng.uniform((0.4, 0.3, 0.3), (1.1, 1, 0.8))
    parts = [part(rng.choice([BOX, CONE, BALL]), (0, 0, 0), half, colour, label=0)]
    for _ in range(rng.integers(1, 8)):
        way, size = rng.normal((0, 0.3, 0), (1, 1, 0.6)), rng.uniform(0.15, 0.7) * rng.uniform(0.3, 1.3, 3)
        own = colour if rng.random() < 0.45 else ink(rng)
        piece = part(rng.choice([BOX, CONE, BALL]), (0, 0, 0), size, own, taper=rng.uniform(0.4, 1.2))
        lean = Rotation.from_rotvec(rng.normal(0, 0.6, 3) * rng.integers(2)).as_matrix()
        parts.append(moved(piece, lean, way / np.linalg.norm(way) * half * rng.uniform(0.8, 1.15)))
    return Model("gadget", np.concatenate(parts), package_print(rng, colour, (1, 1, 1)), half)


def _with_picture(rng: Generator, tile: Array) -> Array:
    """Blotches of all sizes over part of a face, as a photo or a grain would be."""
    layers = [resize(rng.normal(0, 45, (side, side, 3)).astype(np.float32), TILE) for side in (3, 7, 17, 41)]
    picture = np.clip(tile.mean((0, 1)) + sum(layer * rng.random() for layer in layers), 0, 255).astype(np.float32)
    (left, top), (right, bottom) = np.sort(rng.uniform(-0.5, 1.5, (2, 2)) * TILE, 0).clip(0).astype(int)
    share = np.zeros((TILE, TILE))
    share[top:bottom, left:right] = rng.uniform(0.4, 1)
    return mix(tile.astype(np.float32), picture, share).astype(np.uint8)


@lru_cache(4096)
def _design(seed: int) -> Model:
    """Drawing print takes far longer than drawing the object, so designs are kept and varied."""
    rng = np.random.default_rng([seed, TILE])
    kind = rng.choice(list(SHARES), p=list(SHARES.values()))
    model = make_model(rng, kind) if kind in KINDS else _gadget(rng)
    tiles = [resize(tile, TILE) for tile in model.tiles]
    return replace(model, tiles=np.stack([_with_picture(rng, it) if rng.random() < 0.5 else it for it in tiles]))


def _hull(parts: Array) -> Array:
    def unit(one: Array) -> Array:
        rims = np.vstack([_RING - (0, 1, 0), _RING * one["taper"] + (0, 1, 0)])
        return {BOX: CUBE, CONE: rims, BALL: _SPHERE}[int(one["kind"])]

    return np.concatenate([unit(one) @ one["axes"].T + one["centre"] for one in parts])


def in_unit_ball(model: Model) -> Model:
    """Centred on the box round it, and just inside the ball of radius 1."""
    points = _hull(model.parts)
    middle = (points.min(0) + points.max(0)) / 2
    centred = replace(model, parts=moved(model.parts, np.eye(3), -middle))
    return centred.resized(1 / np.linalg.norm(points - middle, axis=1).max())


def varied_model(rng: Generator, designs: range) -> Model:
    """One of these designs, stretched and recoloured, in the unit ball."""
    model, order = _design(designs[rng.integers(len(designs))]), rng.permutation(3)
    stretch = np.exp(rng.normal(0, 0.2, 3))
    stretch[2] = stretch[2] if model.kind in ("box", "gadget") else stretch[0]
    parts, fade = moved(model.parts, np.diag(stretch), np.zeros(3)), rng.choice([0, rng.uniform(0, 0.8)])
    grey = rng.choice([0.1, 0.9, rng.random()])
    parts["colour"] = parts["colour"][:, order] * (1 - fade) + grey * fade
    parts["gloss"] = rng.choice([0, rng.uniform(0.05, 0.5)])
    tiles = (model.tiles[..., order] * np.float32(1 - fade) + np.float32(255 * grey * fade)).astype(np.uint8)
    return in_unit_ball(replace(model, parts=parts, tiles=np.ascontiguousarray(tiles)))
