"""The illumination, with the hands and the old object for light probes, gathered with the camera's response."""

from collections.abc import Sequence

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Lighting, Poses
from mvhoi.scene.camera_response import blur_and_shutter, edge_spreads, noise_sigma
from mvhoi.scene.regions import Regions
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.image import LUMA, blur, ramp, resize, to_float
from mvhoi.vision.masks import grow
from mvhoi.vision.rotations import unit

# White and black levels. Brightness is in 0..1.
PIXEL_STRIDE = 3
KEYS_POOLED = 2  # Key frames to either side. Levels are followed in time, since fades and automatic exposure move them.
BRIGHT_PERCENTILE, PALE = 75, 0.8  # A white patch is above this percentile, with its least channel this near its most.
LEAST_PALE = 0.003  # The share of such pixels, under which the illuminant is taken for neutral.
CAST_POWER, LEVEL_POWER = 0.55, 0.8  # These pull towards 1, since the palest thing in view need not be white.
# The percentiles that stand for white: of the object and hands, and of the scene, whose brightest parts may be lamps.
NEAR_PERCENTILE, SCENE_PERCENTILE, DIMMEST_WHITE = 98, 92, 0.2
CLIPPED, CLIPPED_SHARES = 0.96, (0.002, 0.04)  # A pixel above this is clipped; the shares over which that counts.
CLIPPED_GAIN = 0.08  # Where whites are clipped, the light is taken to be this much stronger than they show.
BLACK_PERCENTILE, LIGHTEST_BLACK = 0.5, 0.12
BLACK_SHARE = 0.6  # Of the darkest pixels' brightness, that is taken for the black level.

# The light's direction, as a gain in log brightness per unit of surface normal
SIDE = WINDOW // 4  # Of the normals' map.
USUAL_LIGHT, PRIOR = np.array([0, 0.14, 0.18]), 0.02  # From the front and above; and its weight beside each sample.
STRENGTHS, LEAST_FRONTAL = (0.16, 0.34), 0.3  # The bounds on its length; and on its z, as a share of that.
LOG_OFFSET = 0.08  # Added to brightness, so that noise in the blacks does not rule its log.
OUTLIER, REWEIGHTINGS = 0.12, 3  # The Cauchy loss's scale, in log brightness. Nails and cast shadows are outliers.
GLINT, GLINT_SIZE = (0.12, 0.3), 9  # By how much a highlight is whiter than what is round it; and its width at HALF.
GLINTS_SAY, MANY_GLINTS = 0.5, 15  # Their most weight in the direction, and the pixels a frame from which they have it.

NOISE_STRIDE = 3  # Key frames from one measurement of noise to the next.


def _white_and_black(pictures: Array, near: Array) -> tuple[Array, Array]:
    """Each (3,): white-patch colour constancy, and the darkest pixels' level. `near` marks the object and the hands."""
    pixels = to_float(pictures[:, ::PIXEL_STRIDE, ::PIXEL_STRIDE].reshape(-1, 3))
    top, bottom, near = pixels.max(1), pixels.min(1), near[:, ::PIXEL_STRIDE, ::PIXEL_STRIDE].ravel()
    pale = pixels[(top > np.percentile(top, BRIGHT_PERCENTILE)) & (bottom > PALE * top)]
    cast = pale.mean(0) / pale.mean(0).max() if len(pale) > LEAST_PALE * len(pixels) else np.ones(3)
    lit = top[near] if near.any() else top
    brightest = max(np.percentile(lit, NEAR_PERCENTILE), np.percentile(top, SCENE_PERCENTILE), DIMMEST_WHITE)
    level = brightest**LEVEL_POWER * (1 + CLIPPED_GAIN * ramp((lit > CLIPPED).mean(), *CLIPPED_SHARES))
    black = BLACK_SHARE * min(np.percentile(bottom, BLACK_PERCENTILE), LIGHTEST_BLACK)
    return level * cast**CAST_POWER, np.full(3, black)


def _shading_on_hands(keys: Sequence[TrackedFrame], regions: Sequence[Regions]) -> Array:
    """(3,) first-order shading, by reweighted least squares. A hand is of one colour, and faces every way."""
    rows = [np.empty((0, 4))]
    for key, own in zip(keys, regions, strict=True):
        assert key.percept
        skin = resize(np.float32(1) * grow(own.hand, -2), SIDE) > 0.99
        samples = np.dstack([key.percept.normals, np.log(to_float(resize(key.small, SIDE)) @ LUMA + LOG_OFFSET)])[skin]
        rows += [samples - samples.mean(0)] if len(samples) else []
    design, shading = np.split(np.concatenate(rows), [3], 1)
    light, prior = USUAL_LIGHT, PRIOR * len(design) + 1
    for _ in range(REWEIGHTINGS):
        weighted = design.T / (1 + ((design @ light - shading[:, 0]) / OUTLIER) ** 2)
        light = np.linalg.solve(weighted @ design + prior * np.eye(3), weighted @ shading[:, 0] + prior * USUAL_LIGHT)
    return light


def _glints(key: TrackedFrame) -> Array:
    """(4,): the sum of the directions that the object's highlights mirror, and their weight."""
    assert key.percept
    whiteness = blur(to_float(key.small).min(-1), 0.7)
    spots = cv2.morphologyEx(whiteness, cv2.MORPH_TOPHAT, np.ones((GLINT_SIZE,) * 2))
    weights = (ramp(spots, *GLINT) * ramp(whiteness, 0.6, 0.9) * (key.distance > 6)).ravel()
    normals = resize(np.ascontiguousarray(key.percept.normals), HALF).reshape(-1, 3)
    return np.r_[weights @ (2 * normals[:, 2:] * normals - (0, 0, 1)), weights.sum()]


def _key_light(keys: Sequence[TrackedFrame], regions: Sequence[Regions]) -> Array:
    light, glints = _shading_on_hands(keys, regions), np.mean(list(map(_glints, keys)), 0)
    # White print looks like highlights too, but lies all over the object, so its directions do not agree.
    agreement = ramp(np.linalg.norm(glints[:3]) / (glints[3] + 1e-6), 0.75, 0.95)
    direction = unit(unit(light) + GLINTS_SAY * agreement * ramp(glints[3], 0, MANY_GLINTS) * unit(glints[:3]))
    direction[2] = max(direction[2], LEAST_FRONTAL)
    return unit(direction) * np.clip(np.linalg.norm(light), *STRENGTHS)


def measure_lighting(run: Sequence[TrackedFrame], regions: Sequence[Regions], poses: Poses) -> Lighting:
    """From a run's key frames. White and black vary within the run, and the rest is constant."""
    places = [i for i, tracked in enumerate(run) if tracked.is_key]
    keys, parts = [run[i] for i in places], [regions[i] for i in places]
    pictures, near = np.stack([key.small for key in keys]), np.stack([(it.mask | it.hand)[::2, ::2] for it in parts])
    pools = (slice(max(i - KEYS_POOLED, 0), i + KEYS_POOLED + 1) for i in range(len(keys)))
    at_keys = np.array([_white_and_black(pictures[pool], near[pool]) for pool in pools])
    levels = np.apply_along_axis(lambda values: np.interp(range(len(run)), places, values), 0, at_keys)
    velocity = np.gradient(poses.centre, axis=0) if len(run) > 1 else np.zeros((1, 2))
    lens, shutter = blur_and_shutter(np.concatenate([edge_spreads(run[i], velocity[i]) for i in places]))
    noise = np.median([noise_sigma(run[i], run[i - 1 if i else min(1, len(run) - 1)]) for i in places[::NOISE_STRIDE]])
    constants = _key_light(keys, parts), lens, shutter, noise
    return Lighting(levels[:, 0], levels[:, 1], *(np.repeat([value], len(run), 0) for value in constants))
