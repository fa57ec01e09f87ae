"""Random poses of a held object, and of the camera that takes its photos."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from mvhoi.core.types import UP, Array

CHANGE_CHANCE = 0.25  # That a trajectory takes a new axis and speed at an anchor.
SPIN_SHARE = 0.65  # Of those axes, the object's own up axis.
TOP_SPEEDS, SPEED_SHARES = (0, 0.3, 0.85, 1.55), (0.05, 0.25, 0.4, 0.3)  # Radians an anchor, and how often each holds.
FOUR_PHOTO_SHARE = 0.5  # Of batches, since the paper and most users give four.
EVEN_STEPS_SHARE = 0.4  # Of the other counts, spaced evenly as on a turntable.


def random_poses(rng: Generator, count: int, tumbled: float) -> Rotation:
    """About upright and facing any way, or with the chance `tumbled` far from upright."""
    upright = Rotation.from_euler("yxz", np.c_[rng.uniform(0, 2 * np.pi, count), rng.normal((0.1, 0), 0.3, (count, 2))])
    return Rotation.from_rotvec(rng.normal(0, 1.3, (count, 3)) * (rng.random((count, 1)) < tumbled)) * upright


def random_rotvecs(rng: Generator, first: Rotation, steps: int) -> Array:
    """(B, steps, 3) from each anchor to the next. Like a hand, it mostly spins the object, and keeps going."""
    pose, count, rotvecs = first, len(first), []
    manner = np.zeros((count, 5))
    for step in range(steps):
        speed = rng.uniform(-1, 1, count) * rng.choice(TOP_SPEEDS, count, p=SPEED_SHARES)
        fresh = np.c_[rng.random(count) < SPIN_SHARE, speed, rng.normal(0, 1, (count, 3))]
        manner = np.where((rng.random((count, 1)) < CHANGE_CHANCE) | (step == 0), fresh, manner)
        spinning, speed, wobble = np.split(manner, [1, 2], 1)
        axis = np.where(spinning, pose.apply(UP) + 0.1 * wobble, wobble)
        rotvecs.append(axis / np.linalg.norm(axis, axis=1, keepdims=True) * speed * rng.uniform(0.8, 1.1, (count, 1)))
        pose = Rotation.from_rotvec(rotvecs[-1]) * pose
    return np.stack(rotvecs, 1)


def chained(first: Rotation, rotvecs: Array, parts: int) -> Array:
    """Poses (B, parts * steps + 1, 3, 3), with each step (B, steps, 3) taken in so many even parts."""
    poses = [first]
    for rotvec in rotvecs.repeat(parts, 1).swapaxes(0, 1):
        poses.append(Rotation.from_rotvec(rotvec / parts) * poses[-1])
    return np.stack([pose.as_matrix() for pose in poses], 1)


def photo_azimuths(rng: Generator, least: int, most: int) -> Array:
    """The front first; then the other sides and corners, or even steps round."""
    count = 4 if least <= 4 <= most and rng.random() < FOUR_PHOTO_SHARE else int(rng.integers(least, most + 1))
    if count != 4 and rng.random() < EVEN_STEPS_SHARE:
        return np.arange(count) * 2 * np.pi / max(count, 1)
    return np.r_[0, rng.permutation([2, 4, 6]), rng.permutation([1, 3, 5, 7])][:count] * np.pi / 4


def photo_aims(rng: Generator, azimuths: Array) -> Array:
    """One product's rotations (N, 3, 3) in photos that were meant to be from these azimuths."""
    jitter, elevation = max(rng.uniform(-0.1, 0.2), 0), max(rng.uniform(-0.15, 0.5), 0)
    errors = rng.normal((0, elevation, 0), (jitter, 0.03, 0.3 * jitter), (len(azimuths), 3))
    return Rotation.from_euler("yxz", errors - np.outer(azimuths, (1, 0, 0))).as_matrix()
