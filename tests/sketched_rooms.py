"""What stands behind a generated hand: a room out of focus, and a presenter who sways."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array
from mvhoi.data.labels import ink
from mvhoi.vision.image import blur, mix


def room(rng: Generator, size: tuple[int, int]) -> Array:
    """Float32 (H, W, 3): a wall with things on it."""
    wall = 0.55 + 0.25 * ink(rng) + rng.normal(0, 0.03, (3, 3, 1))
    picture = cv2.resize(wall.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(4, 22)):
        centre, half = rng.random(2) * size, rng.uniform(0.02, 0.16, 2) * min(size)
        colour = (0.55 * ink(rng) + 0.2).tolist()
        if rng.random() < 0.6:
            cv2.rectangle(picture, (centre - half).astype(int), (centre + half).astype(int), colour, -1)
        else:
            cv2.ellipse(picture, centre.astype(int), half.astype(int), 0, 0, 360, colour, -1)
    return blur(picture, rng.uniform(0.002, 0.008) * min(size))


def _presenter(rng: Generator, size: tuple[int, int], skin: Array, shirt: Array) -> Array:
    """Float32 (H, W, 4): head and shoulders."""
    middle, unit = np.array(size) / 2, min(size)
    weave = np.sin(np.arange(size[0]) * rng.uniform(40, 160) / unit) * rng.choice([0, 0.08])
    folds = cv2.resize(rng.normal(0, 0.06, (7, 12)), size, interpolation=cv2.INTER_CUBIC)
    picture = np.dstack([0.8 * shirt * (1 + weave + folds)[..., None], np.zeros(size[::-1])]).astype(np.float32)
    shoulders = np.zeros(size[::-1], np.uint8)
    cv2.ellipse(
        shoulders,
        (middle + np.array([0, 0.62 * unit])).astype(int),
        (int(0.4 * unit), int(0.75 * unit)),
        0,
        0,
        360,
        1,
        -1,
    )
    picture[..., 3] = shoulders
    for rise, half, colour in (
        (0.15, (0.06, 0.07), 0.7 * skin),
        (0.35, (0.14, 0.16), 0.2 * skin),
        (0.31, (0.115, 0.145), 0.85 * skin),
    ):
        centre = (middle - (0, rise * unit)).astype(int)
        cv2.ellipse(picture, centre, (np.array(half) * unit).astype(int), 0, 0, 360, (*colour.tolist(), 1), -1)
    return blur(picture, 0.003 * unit)


@dataclass(frozen=True, eq=False)
class Backdrop:
    room: Array
    presenter: Array
    sway: Array  # (2, 2) pixels: how far the room and the presenter move

    @classmethod
    def random(cls, rng: Generator, size: tuple[int, int], skin: Array, shirt: Array) -> Self:
        sway = rng.normal(0, 0.012 * min(size), (2, 2)) * [[rng.random() < 0.3], [1]]
        return cls(room(rng, size), _presenter(rng, size, skin, shirt), sway)

    def at(self, time: float) -> Array:
        behind, person = (
            cv2.warpAffine(
                layer, np.c_[np.eye(2), shift * np.sin(time / 11)], layer.shape[1::-1], borderMode=cv2.BORDER_REFLECT
            )
            for layer, shift in zip((self.room, self.presenter), self.sway, strict=True)
        )
        return mix(behind, person[..., :3], person[..., 3])
