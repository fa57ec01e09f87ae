"""Made-up products, and photos of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Array
from mvhoi.data.labels import ink, package_print
from mvhoi.data.raycast import BALL, BOX, CONE, PRODUCT, Light, corners, draw, limb, moved, part
from mvhoi.vision.image import resize, times, to_bytes

STUDIO = Light(np.array([-0.2, 0.4, 0.894]), 0.8, np.ones(3))
METAL = np.array([0.78, 0.78, 0.8])


@dataclass(frozen=True, eq=False)
class Model:
    """A product, upright, its front towards +z, its body centred on the origin."""

    kind: str
    parts: Array  # of raycast.PART; the first is the body, which carries the label
    tiles: Array
    extent: Array  # (3,) half its width, height and depth, without handle or limbs

    def resized(self, scale: float) -> "Model":
        return replace(self, parts=moved(self.parts, np.eye(3), np.zeros(3), scale), extent=self.extent * scale)


def _box(rng: Generator, colour: Array) -> list[Array]:
    width = rng.uniform(0.5, 1.0)
    return [part(BOX, (0, 0, 0), (width, 1, width * rng.uniform(0.25, 0.8)), colour)]


def _can(rng: Generator, colour: Array) -> list[Array]:
    r = rng.uniform(0.45, 0.8)
    rims = [part(CONE, (0, y, 0), (r * 0.95, 0.05, r * 0.95), METAL) for y in (-1.02, 1.02)]
    return [part(CONE, (0, 0, 0), (r, 1, r), colour), *rims]


def _bottle(rng: Generator, colour: Array) -> list[Array]:
    r, flat, neck = rng.uniform(0.5, 0.8), rng.choice([1, rng.uniform(0.5, 0.7)]), rng.uniform(0.35, 0.6)
    rise, cap = rng.uniform(0.1, 0.3), rng.uniform(0.12, 0.22)
    return [
        part(CONE, (0, 0, 0), (r, 1, r * flat), colour),
        part(CONE, (0, 1 + rise, 0), (r, rise, r * flat), colour, taper=neck),
        part(CONE, (0, 1 + 2 * rise + cap, 0), (r * neck, cap, r * neck * flat**0.5), ink(rng)),
    ]


def _cup(rng: Generator, colour: Array) -> list[Array]:
    r, taper, bow = rng.uniform(0.7, 0.9), rng.uniform(1, 1.15), np.linspace(-1.57, 1.57, 8)
    joints = np.c_[r + rng.uniform(0.5, 0.65) * np.cos(bow), 0.6 * np.sin(bow), 0 * bow]
    handle = limb(joints, np.full(8, rng.uniform(0.09, 0.13)), colour, PRODUCT)
    return [part(CONE, (0, 0, 0), (r, 1, r), colour, taper=taper), handle]


def _toy(rng: Generator, colour: Array) -> list[Array]:
    r, depth, head, fur = rng.uniform(0.7, 0.9), rng.uniform(0.7, 0.95), rng.uniform(0.55, 0.7), ink(rng)
    top = 0.8 + head * 0.8
    parts = [
        part(BALL, (0, 0, 0), (r, 1, r * depth), colour),
        part(BALL, (0, top, 0), (head, head * 0.9, head * depth), fur),
    ]
    for side in (-1, 1):
        parts += [
            part(BALL, (side * head * 0.65, top + head * 0.75, 0), (0.2, 0.24, 0.13), colour),
            part(BALL, (side * head * 0.35, top + 0.1, head * depth * 0.86), (0.09, 0.11, 0.07), 1 - fur.round()),
            limb(
                np.array([[side * r * 0.8, 0.45, 0], [side * (r + 0.2), -0.15, 0.1]]),
                np.array([0.2, 0.17]),
                fur,
                PRODUCT,
            ),
            limb(
                np.array([[side * r * 0.4, -0.7, 0], [side * r * 0.45, -1.2, 0.05]]),
                np.array([0.28, 0.26]),
                fur,
                PRODUCT,
            ),
        ]
    return parts


KINDS: dict[str, Callable[[Generator, Array], list[Array]]] = {
    "box": _box,
    "can": _can,
    "bottle": _bottle,
    "cup": _cup,
    "toy": _toy,
}


def make_model(rng: Generator, kind: str) -> Model:
    """A product of one of the KINDS, two units tall."""
    colour = ink(rng)
    parts = np.concatenate(KINDS[kind](rng, colour))
    parts["gloss"], parts["label"][0] = rng.choice([0, rng.uniform(0.05, 0.35)]), 0
    width, height, depth = corners(parts[:1])[0].max(0)
    front = width / height if kind == "box" else np.pi / 4 * (width + depth) / height
    tiles = package_print(rng, colour, (front, depth / height, width / depth))
    low, high = corners(parts)[..., 1].min(), corners(parts)[..., 1].max()
    centred = moved(parts, np.eye(3), np.array([0, -(low + high) / 2, 0]))
    return Model(kind, centred, tiles, np.array([width, (high - low) / 2, depth])).resized(2 / (high - low))


def photograph(
    model: Model, azimuth: float, elevation: float = 0, roll: float = 0, size: int = 384, distance: float = 7
) -> Array:
    """A uint8 RGBA cut-out, taken after moving `azimuth` degrees to the viewer's right and `elevation` degrees up."""
    turn = Rotation.from_euler("yxz", [-azimuth, elevation, roll], degrees=True).as_matrix()
    parts = moved(model.parts, turn, np.array([0, 0, -distance * model.extent[1]]))
    box = corners(parts)
    focal = 0.9 * size / np.abs(box[..., :2] / box[..., 2:]).max()
    picture = resize(draw(parts, model.tiles, STUDIO, (2 * size, 2 * size), focal)[0], size)
    return to_bytes(np.dstack([times(picture[..., :3], 1 / np.maximum(picture[..., 3], 1e-3)), picture[..., 3]]))


def on_background(cut_out: Array, background: Array | float = 255) -> Array:
    alpha = cut_out[..., 3:] / 255
    return np.rint(cut_out[..., :3] * alpha + background * (1 - alpha)).astype(np.uint8)
