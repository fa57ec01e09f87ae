"""Random motion, and an object in it, augmented to look as a tracker would cut it out of real footage."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from mvhoi.core.types import ANCHOR_STRIDE, UP, Array, Cutout
from mvhoi.data.hands import DARK_SKIN, LIGHT_SKIN
from mvhoi.data.raycast import Light
from mvhoi.train.fingers import covered, random_fingers
from mvhoi.train.mdop.subjects import Subject
from mvhoi.vision.image import blur, mix, resize, times, to_bytes
from mvhoi.vision.rotations import rotvec_between

FILMED_SIDE = 160
CHANGE_CHANCE = 0.25  # That a trajectory takes a new axis and speed at an anchor.
SPIN_SHARE = 0.65  # Of those axes, the object's own up axis.
LEAK_SHARE = 0.12  # Of masks, which wrongly include those fingers.
LEAST_VISIBLE = 0.3  # Of the object's area; a smaller mask is replaced by the whole silhouette.


def random_pose(rng: Generator, tumbled: float = 0.15) -> Rotation:
    """About upright and facing any way, or with the chance `tumbled` far from upright."""
    upright = Rotation.from_euler("yxz", [rng.uniform(0, 2 * np.pi), rng.normal(0.1, 0.3), rng.normal(0, 0.3)])
    return Rotation.from_rotvec(rng.normal(0, 1.3, 3) * (rng.random() < tumbled)) * upright


def random_trajectory(rng: Generator, first: Rotation, steps: int) -> Rotation:
    """Poses one anchor apart. Like a hand, it mostly spins the object about its own axis, and keeps going."""
    poses = [first]
    for step in range(steps):
        if step == 0 or rng.random() < CHANGE_CHANCE:
            spinning, wobble = rng.random() < SPIN_SHARE, rng.normal(0, 1, 3)
            speed = rng.choice([-1, 1]) * rng.random() * rng.choice([0, 0.3, 0.85, 1.25], p=[0.05, 0.3, 0.45, 0.2])
        axis = poses[-1].apply(UP) + 0.1 * wobble if spinning else wobble
        poses.append(Rotation.from_rotvec(axis / np.linalg.norm(axis) * speed * rng.uniform(0.8, 1.1)) * poses[-1])
    return Rotation.concatenate(poses)


def random_light(rng: Generator, spread: float = 0.5) -> Light:
    lamp = rng.normal((-0.2, 0.4, 0.9), spread * np.array([1, 0.7, 0.4]))
    lamp[2] = abs(lamp[2])
    return Light(lamp / np.linalg.norm(lamp), rng.uniform(0.4, 0.95), np.ones(3))


def filmed(rng: Generator, subject: Subject, rotations: Array, stride: int, size: int = FILMED_SIDE) -> list[Cutout]:
    """The subject in these poses, `stride` frames apart, behind fingers, blurred, and with a rough mask."""
    distance, light, fingers = rng.uniform(3.5, 14), random_light(rng), None
    skin = (LIGHT_SKIN + (DARK_SKIN - LIGHT_SKIN) * rng.random()).astype(np.float32)
    glow = resize(rng.normal(rng.uniform(0.65, 1.1), 0.08, (4, 4)).astype(np.float32), size)
    haze, softness, noise, shutter = rng.uniform(0, (0.12, 1.5, 0.03, 0.6))
    leaks, jitter, roughness = rng.random() < LEAK_SHARE, rng.choice([0.3, 1, 4]), rng.uniform(0.5, 2.5)
    rotvecs = rotvec_between(rotations[:-1], rotations[1:]) / stride
    cutouts = []
    for rotation, rotvec in zip(rotations, [rotvecs[0], *rotvecs], strict=True):
        layer = subject.draw(rotation, distance, light, size)[0]
        fingers = random_fingers(rng, layer[..., 3] > 0) if fingers is None else fingers
        fingers[:, :4] += rng.normal(0, jitter * np.sqrt(stride / ANCHOR_STRIDE), (len(fingers), 4))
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
