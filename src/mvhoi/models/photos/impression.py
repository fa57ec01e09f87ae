"""What the form network makes of one cut-out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from mvhoi.core.form import Form
from mvhoi.core.types import Array
from mvhoi.vision.rotations import unit

NORMALS = 64  # The side of the normal map.
# The network's guesses at the whole product, and how many numbers each takes.
GUESSES = {
    "up": 3,  # its own axis
    "facing": 4,  # cosine and sine of twice and of four times the yaw of its broad face; 0 where there is no such face
    "size": 3,  # the logs of its half height and its longer and shorter half sides, in sides of the crop
    "perspective": 1,  # the log of the crop's side over the camera's distance
    "form": len(Form),  # logits
    "open": 1,
    "spread": 1,  # the log of the error to be expected of `up`
}


@dataclass(frozen=True, eq=False)
class Impression:
    normals: Array  # (NORMALS, NORMALS, 3) over the tight crop; the surer, the nearer their length is to 1
    up: Array
    facing: Array  # (2,) complex
    size: Array
    perspective: float
    forms: Array  # probabilities
    open: float  # the probability of a vessel without a lid
    spread: float  # radians

    @classmethod
    def of(cls, normals: Array, guesses: Array) -> Self:
        up, facing, size, perspective, form, hollow, spread = np.split(
            guesses.astype(float), np.cumsum([*GUESSES.values()])[:-1]
        )
        return cls(
            np.ascontiguousarray(np.moveaxis(normals, 0, -1)),
            unit(up),
            facing[::2] + 1j * facing[1::2],
            np.exp(size),
            np.exp(perspective).item(),
            softmax(form),
            expit(hollow).item(),
            np.exp(spread).item(),
        )
