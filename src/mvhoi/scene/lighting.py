"""Measuring the light and the camera, from the old object and what is round it."""

from collections.abc import Sequence

import cv2
import numpy as np

from mvhoi.core.types import WINDOW, Array, Lighting, Poses
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.crops import recrop
from mvhoi.vision.fitting.cylinder import FACES, GeneralisedCylinder
from mvhoi.vision.image import LUMA, blur, ramp, sample_points, to_float
from mvhoi.vision.masks import outline

USUAL_LIGHT = np.array([0, 0.12, 0.2])
USUAL_SHUTTER = 0.4
PIXEL_BLUR = 0.55  # The sigma that a sharp edge has merely for being sampled.


def _white_and_black(pictures: Array) -> tuple[Array, Array]:
    pixels = to_float(pictures[:, ::3, ::3].reshape(-1, 3))
    top, bottom = pixels.max(1), pixels.min(1)
    # The brightest pale things show the light's colour, but they may be pale pink, so go only part of the way.
    pale = pixels[(top > np.percentile(top, 75)) & (bottom > 0.8 * top)]
    cast = pale.mean(0) / pale.mean(0).max() if len(pale) > 0.003 * len(pixels) else np.ones(3)
    # Where whites are burnt out, the light is stronger than they show.
    level = max(np.percentile(top, 99.5), 0.2) ** 0.65 * (1 + 0.1 * ramp((top > 0.96).mean(), 0.002, 0.04))
    return level * cast**0.55, np.full(3, 0.6 * min(np.percentile(bottom, 0.5), 0.12))


def _light(keys: Sequence[TrackedFrame], poses: Poses, cylinder: GeneralisedCylinder) -> Array:
    """From how each spot of the object brightens and darkens as it turns."""
    points = cylinder.vertices[FACES].mean(1)
    normals = cylinder.normal(points)
    normals = (normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9)) @ poses.rotation.mT
    brightness, seen = np.zeros((2, len(keys), len(points)))
    for i, tracked in enumerate(keys):
        at = poses[i].in_crop(tracked.box, len(tracked.small)).project(points)[0, :, :2]
        brightness[i] = np.log(sample_points(blur(to_float(tracked.small) @ LUMA, 1), at) + 0.2)
        seen[i] = (sample_points(tracked.distance, at) > 5) & (normals[i, :, 2] > 0.3)
    both = np.dstack([normals, brightness])
    changes = (both - (both * seen[..., None]).sum(0) / np.maximum(seen.sum(0), 1)[:, None])[seen > 0]
    light, doubt = USUAL_LIGHT, 0.01 * len(changes) + 1
    for _ in range(3):  # Highlights and fingers' shadows are outliers.
        weighted = changes[:, :3].T / (1 + ((changes[:, :3] @ light - changes[:, 3]) / 0.06) ** 2)
        light = np.linalg.solve(
            weighted @ changes[:, :3] + doubt * np.eye(3), weighted @ changes[:, 3] + doubt * USUAL_LIGHT
        )
    return light * min(1, 0.4 / np.linalg.norm(light))


def _edge_widths(tracked: TrackedFrame, velocity: Array) -> Array:
    """(M, 2) in the frame's pixels: the sigma of the object's clear edges, and their speed across themselves."""
    mask = tracked.mask
    edge = outline(mask)[::4]
    soft = blur(mask, 3)
    slope = np.dstack([cv2.Sobel(soft, -1, 1, 0), cv2.Sobel(soft, -1, 0, 1)])[edge[:, 1], edge[:, 0]]
    across = slope / (np.linalg.norm(slope, axis=1, keepdims=True) + 1e-9)
    profiles = sample_points(
        to_float(tracked.picture) @ LUMA, edge[:, None] + across[:, None] * np.arange(-8, 9)[:, None]
    )
    steps = np.abs(np.diff(profiles, axis=1))
    contrast = np.abs(profiles[:, -1] - profiles[:, 0])
    clear = (contrast > 0.12) & (contrast > 0.75 * steps.sum(1))
    pixel = tracked.box.width / WINDOW
    sigma = contrast[clear] / (np.sqrt(2 * np.pi) * steps[clear].max(1))
    # Of the frame's pixels and the window's, the coarser set how sharp an edge can look.
    own = np.sqrt(np.maximum((sigma * pixel) ** 2 - (PIXEL_BLUR * max(pixel, 1)) ** 2, 0))
    return np.c_[own, np.abs(across[clear] @ velocity)]


def _blur_and_shutter(edges: Array) -> tuple[float, float]:
    if len(edges) < 20:
        return 0.5, USUAL_SHUTTER
    sigma, speed = edges.T
    still = np.percentile(sigma[speed <= np.percentile(speed, 50)], 35)
    fast = speed > 5 * np.hypot(still, PIXEL_BLUR)
    # Even motion over d pixels adds d^2 / 12 to the variance.
    smears = np.sqrt(12 * np.maximum(sigma[fast] ** 2 - still**2, 0)) / speed[fast]
    shutter = min(np.percentile(smears, 35), 1) if fast.sum() >= 20 else USUAL_SHUTTER
    return float(still), float(shutter)


def _grain(tracked: TrackedFrame, beside: TrackedFrame) -> float:
    """The finest detail of the smoothest parts, as far as it changes from frame to frame. The rest is texture."""
    other = recrop(beside.picture, beside.box, tracked.box, WINDOW)
    grey, before = (to_float(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)) for picture in (tracked.picture, other))
    return min(_finest(grey, tracked), _finest(grey - before, tracked) / 2**0.5)


def _finest(grey: Array, tracked: TrackedFrame) -> float:
    pixel = tracked.box.width / WINDOW
    energy = cv2.blur(np.square(grey - blur(grey, 1.5 / min(pixel, 1))), (9, 9))[tracked.inside]
    return float(min(np.sqrt(max(np.percentile(energy, 25), 0)) * max(pixel, 1) ** 0.5, 0.04))


def measure_lighting(run: Sequence[TrackedFrame], poses: Poses, cylinder: GeneralisedCylinder) -> Lighting:
    places = [i for i, tracked in enumerate(run) if tracked.is_key]
    keys = [run[i] for i in places]
    velocity = np.gradient(poses.centre, axis=0) if len(run) > 1 else np.zeros((1, 2))
    lens, shutter = _blur_and_shutter(np.concatenate([_edge_widths(run[i], velocity[i]) for i in places]))
    # Exposure is followed within the run, since fades and automatic exposure change it.
    tones = np.array(
        [_white_and_black(np.stack([key.small for key in keys[max(i - 2, 0) : i + 3]])) for i in range(len(keys))]
    )
    white, black = np.apply_along_axis(lambda values: np.interp(range(len(run)), places, values), 0, tones).swapaxes(
        0, 1
    )
    constants = (
        _light(keys, poses[places], cylinder),
        lens,
        shutter,
        np.median([_grain(run[i], run[i - 1 if i else min(1, len(run) - 1)]) for i in places[::3]]),
    )
    return Lighting(white, black, *(np.repeat([value], len(run), 0) for value in constants))
