"""Two generated objects in one motion, from designs that training never draws."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from raycast_footage import EVEN_LIGHT, Generated, filmed
from scipy.spatial.transform import Rotation

from mvhoi.core.types import ANCHOR_STRIDE, Cutout
from mvhoi.data.assortment import varied_model
from mvhoi.priors.states import DISTANCE
from mvhoi.vision.image import resize, to_bytes
from mvhoi.vision.rotations import slerp

UNSEEN, SIDE = range(10**9, 2 * 10**9), 256
ANGLES = np.c_[np.arange(4) * np.pi / 2, np.zeros(4)]


@dataclass(frozen=True, eq=False)
class Pair:
    seed: int
    driver: Generated
    follower: Generated
    rotations: np.ndarray  # (T, 3, 3) of the driver
    own: np.ndarray  # the follower's rotation about its axis, relative to the driver

    @classmethod
    def of(cls, seed: int, steps: int) -> Self:
        """As in a hand: a spin of 5 to 10 degrees a frame that reverses now and then, and a swaying lean."""
        rng, time = np.random.default_rng(seed), np.arange(steps + 1)
        driver, follower = (Generated(varied_model(rng, UNSEEN)) for _ in range(2))
        speed = (
            np.radians(rng.uniform(20, 40)) * rng.choice([-1, 1]) * np.tanh(3 * np.cos(time * rng.uniform(0.1, 0.2)))
        )
        lean = 0.25 * np.sin(time[:, None] * rng.uniform(0.2, 0.6, 2) + rng.uniform(0, 7, 2))
        trajectory = Rotation.from_euler("yxz", np.c_[rng.uniform(0, 7) + speed.cumsum(), lean])
        own = Rotation.from_euler("y", rng.uniform(0, 7)).as_matrix()
        return cls(seed, driver, follower, slerp(ANCHOR_STRIDE * time, list(trajectory)), own)

    def __len__(self) -> int:
        return len(self.rotations)

    def source(self) -> list[Cutout]:
        return filmed(np.random.default_rng(self.seed), self.driver, self.rotations, SIDE)

    def _drawn(self, rotation: np.ndarray) -> Cutout:
        layer = resize(self.follower.draw(rotation, DISTANCE, EVEN_LIGHT, 2 * SIDE)[0], SIDE)
        return Cutout(to_bytes(layer[..., :3] + 1 - layer[..., 3:]), layer[..., 3] > 0.5)

    def rotation(self, frame: int) -> np.ndarray:
        return self.rotations[frame] @ self.own

    def truth(self, frame: int) -> Cutout:
        return self._drawn(self.rotation(frame))

    def photos(self) -> list[Cutout]:
        """From the directions of ANGLES, and a little above."""
        return [self._drawn(Rotation.from_euler("yx", (-azimuth, 0.15)).as_matrix()) for azimuth in ANGLES[:, 0]]
