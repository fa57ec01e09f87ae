"""Estimating the illumination, with the old object for a light probe, and gathering it with the camera's response."""

from collections.abc import Sequence

import numpy as np

from mvhoi.core.types import Array, Lighting, Poses
from mvhoi.scene.camera_response import blur_and_shutter, edge_spreads, noise_sigma
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.fitting.cylinder import FACES, GeneralisedCylinder
from mvhoi.vision.image import LUMA, blur, ramp, sample_points, to_float

# White and black levels. Brightness is in 0..1.
PIXEL_STRIDE = 3
KEYS_POOLED = 2  # Key frames to either side. Levels are followed in time, since fades and automatic exposure move them.
BRIGHT_PERCENTILE, PALE = 75, 0.8  # A white patch is above this percentile, with its least channel this near its most.
LEAST_PALE = 0.003  # The share of such pixels, under which the illuminant is taken for neutral.
CAST_POWER, LEVEL_POWER = 0.55, 0.65  # These pull towards 1, since the palest thing in view need not be white.
WHITE_PERCENTILE, DIMMEST_WHITE = 99.5, 0.2
CLIPPED, CLIPPED_SHARES = 0.96, (0.002, 0.04)  # A pixel above this is clipped; the shares over which that counts.
CLIPPED_GAIN = 0.1  # Where whites are clipped, the light is taken to be this much stronger than they show.
BLACK_PERCENTILE, LIGHTEST_BLACK = 0.5, 0.12
BLACK_SHARE = 0.6  # Of the darkest pixels' brightness, that is taken for the black level.

# The light's direction, as a gain in log brightness per unit of surface normal
USUAL_LIGHT = np.array([0, 0.12, 0.2])  # From the front and above.
PRIOR_PER_SAMPLE = 0.01  # The weight of that prior.
STRONGEST_LIGHT = 0.4
SAMPLE_SIGMA = 1  # Of the picture's blur, in pixels at half size.
LOG_OFFSET = 0.2  # Added to brightness, so that noise in the blacks does not rule its log.
EDGE_MARGIN, LEAST_FACING = 5, 0.3  # A sample lies this many pixels inside the mask, and has this cosine to the camera.
OUTLIER = 0.06  # The Cauchy loss's scale, in log brightness. Highlights and fingers' shadows are outliers.
REWEIGHTINGS = 3

NOISE_STRIDE = 3  # Key frames from one measurement of noise to the next.


def _white_and_black(pictures: Array) -> tuple[Array, Array]:
    """Each (3,): white-patch colour constancy, and the darkest pixels' level."""
    pixels = to_float(pictures[:, ::PIXEL_STRIDE, ::PIXEL_STRIDE].reshape(-1, 3))
    top, bottom = pixels.max(1), pixels.min(1)
    pale = pixels[(top > np.percentile(top, BRIGHT_PERCENTILE)) & (bottom > PALE * top)]
    cast = pale.mean(0) / pale.mean(0).max() if len(pale) > LEAST_PALE * len(pixels) else np.ones(3)
    overexposure = 1 + CLIPPED_GAIN * ramp((top > CLIPPED).mean(), *CLIPPED_SHARES)
    level = max(np.percentile(top, WHITE_PERCENTILE), DIMMEST_WHITE) ** LEVEL_POWER * overexposure
    black = BLACK_SHARE * min(np.percentile(bottom, BLACK_PERCENTILE), LIGHTEST_BLACK)
    return level * cast**CAST_POWER, np.full(3, black)


def _directional_light(keys: Sequence[TrackedFrame], poses: Poses, cylinder: GeneralisedCylinder) -> Array:
    """(3,) first-order shading, by reweighted least squares on how each facet's brightness changes as it rotates."""
    points = cylinder.vertices[FACES].mean(1)
    normals = cylinder.normal(points)
    normals = (normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9)) @ poses.rotation.mT
    brightness, seen = np.zeros((2, len(keys), len(points)))
    for i, tracked in enumerate(keys):
        at = poses[i].in_crop(tracked.box, len(tracked.small)).project(points)[0, :, :2]
        brightness[i] = np.log(sample_points(blur(to_float(tracked.small) @ LUMA, SAMPLE_SIGMA), at) + LOG_OFFSET)
        seen[i] = (sample_points(tracked.distance, at) > EDGE_MARGIN) & (normals[i, :, 2] > LEAST_FACING)
    samples = np.dstack([normals, brightness])
    # Subtracting each facet's mean over time cancels its albedo.
    centred = (samples - (samples * seen[..., None]).sum(0) / np.maximum(seen.sum(0), 1)[:, None])[seen > 0]
    design, shading = centred[:, :3], centred[:, 3]
    light, prior = USUAL_LIGHT, PRIOR_PER_SAMPLE * len(centred) + 1
    for _ in range(REWEIGHTINGS):
        weighted = design.T / (1 + ((design @ light - shading) / OUTLIER) ** 2)
        light = np.linalg.solve(weighted @ design + prior * np.eye(3), weighted @ shading + prior * USUAL_LIGHT)
    return light * min(1, STRONGEST_LIGHT / np.linalg.norm(light))


def measure_lighting(run: Sequence[TrackedFrame], poses: Poses, cylinder: GeneralisedCylinder) -> Lighting:
    """From a run's key frames. White and black vary within the run, and the rest is constant."""
    places = [i for i, tracked in enumerate(run) if tracked.is_key]
    keys = [run[i] for i in places]
    pools = (keys[max(i - KEYS_POOLED, 0) : i + KEYS_POOLED + 1] for i in range(len(keys)))
    at_keys = np.array([_white_and_black(np.stack([key.small for key in pool])) for pool in pools])
    levels = np.apply_along_axis(lambda values: np.interp(range(len(run)), places, values), 0, at_keys)
    velocity = np.gradient(poses.centre, axis=0) if len(run) > 1 else np.zeros((1, 2))
    lens, shutter = blur_and_shutter(np.concatenate([edge_spreads(run[i], velocity[i]) for i in places]))
    noise = np.median([noise_sigma(run[i], run[i - 1 if i else min(1, len(run) - 1)]) for i in places[::NOISE_STRIDE]])
    constants = _directional_light(keys, poses[places], cylinder), lens, shutter, noise
    return Lighting(levels[:, 0], levels[:, 1], *(np.repeat([value], len(run), 0) for value in constants))
