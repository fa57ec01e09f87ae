"""Ray-cast pictures of a sketched object. They share no drawing code with MDOP's trainer, and so can judge it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from mvhoi.core.types import ANCHOR_STRIDE, Array, Cutout
from mvhoi.data.hands import DARK_SKIN, LIGHT_SKIN
from mvhoi.data.products import Model
from mvhoi.data.raycast import Light, draw, moved
from mvhoi.priors.states import HALF_SIDE
from mvhoi.train.fingers import covered, random_fingers
from mvhoi.train.mdop import filming
from mvhoi.train.mdop.filming import LEAK_SHARE, LEAST_VISIBLE
from mvhoi.vision.image import blur, mix, resize, times, to_bytes
from mvhoi.vision.rotations import rotvec_between

EVEN_LIGHT = Light(np.array(filming.EVEN_LIGHT[:3]), filming.EVEN_LIGHT[3], np.ones(3))


@dataclass(frozen=True, eq=False)
class Generated:
    model: Model

    def draw(self, rotation: Array, distance: float, light: Light, size: int) -> tuple[Array, Array]:
        """In a state's window: premultiplied RGBA (size, size, 4), and the point seen at each pixel (size, size, 3)."""
        focal, centre = size / 2 / HALF_SIDE * distance, np.array([0, 0, -distance])
        picture, _, depth = draw(
            moved(self.model.parts, rotation, centre), self.model.tiles, light, (size, size), focal
        )
        along = (np.arange(size, dtype=np.float32) + 0.5 - size / 2) / np.float32(focal)
        depth = np.where(picture[..., 3] > 0, depth, 0).astype(np.float32)
        seen = np.dstack([depth * along, depth * -along[:, None], (distance - depth) * picture[..., 3]])
        return picture, seen @ rotation.astype(np.float32)


def random_light(rng: Generator) -> Light:
    lamp = rng.normal((-0.2, 0.4, 0.9), (0.5, 0.35, 0.2))
    lamp[2] = abs(lamp[2])
    return Light(lamp / np.linalg.norm(lamp), rng.uniform(0.4, 0.95), np.ones(3))


def filmed(rng: Generator, subject: Generated, rotations: Array, size: int) -> list[Cutout]:
    """The subject in these poses, behind fingers, blurred, and with a rough mask."""
    distance, light, fingers = rng.uniform(3.5, 14), random_light(rng), None
    skin = (LIGHT_SKIN + (DARK_SKIN - LIGHT_SKIN) * rng.random()).astype(np.float32)
    glow = resize(rng.normal(rng.uniform(0.65, 1.1), 0.08, (4, 4)).astype(np.float32), size)
    haze, softness, noise, shutter = rng.uniform(0, (0.12, 1.5, 0.03, 0.6))
    leaks, jitter, roughness = rng.random() < LEAK_SHARE, rng.choice([0.3, 1, 4]), rng.uniform(0.5, 2.5)
    rotvecs = rotvec_between(rotations[:-1], rotations[1:])
    cutouts = []
    for rotation, rotvec in zip(rotations, [rotvecs[0], *rotvecs], strict=True):
        layer = subject.draw(rotation, distance, light, size)[0]
        fingers = random_fingers(rng, layer[..., 3] > 0) if fingers is None else fingers
        fingers[:, :4] += rng.normal(0, jitter * np.sqrt(1 / ANCHOR_STRIDE), (len(fingers), 4))
        width, height = 1 + (np.abs(rotvec[1::-1]) * shutter * 0.25 * size).astype(int)
        cover, alpha = covered(fingers, size), layer[..., 3]
        colour = cv2.blur(layer[..., :3] + (1 - layer[..., 3:]) * skin[::-1], (width, height))
        colour = mix(times(colour, 1 - 0.4 * blur(cover, 3)), np.broadcast_to(skin, colour.shape), cover)
        colour = blur(times(colour, glow) + haze, softness + 0.3) + noise * rng.standard_normal(
            colour.shape, np.float32
        )
        ragged = resize(rng.normal(0, 0.1, (9, 9)).astype(np.float32), size)
        mask = blur(alpha * (1 - cover * (not leaks)), roughness) + ragged > 0.5
        cutouts.append(Cutout(to_bytes(colour), mask if mask.sum() > LEAST_VISIBLE * alpha.sum() else alpha > 0))
    return cutouts
