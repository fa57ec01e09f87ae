"""Photos of a product by itself."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array, Label
from mvhoi.data.studio.mesh import Item, Material, rigid, rotation
from mvhoi.data.studio.products import Model
from mvhoi.data.studio.raster import Camera
from mvhoi.data.studio.rooms import room, standing, surface, table
from mvhoi.data.studio.shading import Lighting, render
from mvhoi.data.studio.solids import panel
from mvhoi.data.studio.staging import bearing
from mvhoi.data.studio.tailoring import PRODUCT
from mvhoi.data.studio.textures import colour
from mvhoi.vision.rotations import unit

SIDES = ("front", "right", "back", "left")
DISTANCE = 7  # in half lengths of the product


def photograph(model: Model, azimuth: float, elevation: float = 0, roll: float = 0, size: int = 512) -> Array:
    """A uint8 RGB photo, taken after moving `azimuth` degrees to the viewer's right and `elevation` degrees up."""
    eye = DISTANCE * model.extent.max() * bearing(*np.radians([azimuth, elevation]))
    camera = Camera.aimed(eye, np.zeros(3), 1, (size, size))
    up = camera.pose[:3, :2] @ (np.sin(np.radians(roll)), np.cos(np.radians(roll)))
    camera = Camera.aimed(
        eye, np.zeros(3), 0.44 * size / np.abs(camera.project(model.points) - camera.centre).max(), (size, size), up
    )
    lamps = unit([(-0.5, 0.6, 1), (0.7, 0.1, 1), (0, 1, -0.3)]) @ camera.pose[:3, :3].T
    softboxes = np.tile(np.float32(0.6 + 0.4 * np.cos(np.arange(64) / 5)).reshape(1, 64, 1), (64, 1, 3))
    lighting = Lighting(
        lamps, np.outer((0.3, 0.15, 0.05), np.ones(3)), np.outer((0.68, 0.55), np.ones(3)), 0.3, softboxes
    )
    paper = Item(panel((9, 9), Material(gloss=0)), camera.pose @ rigid(offset=(0, 0, -5)), casts_shadow=False)
    radiance, buffer = render([paper, *model.items(np.eye(4), Label.OBJECT, 1)], camera, lighting, np.zeros(3))
    blank = np.array([item is paper for item in buffer.items], np.float32)[buffer.owner]
    blank = cv2.resize(blank, camera.size, interpolation=cv2.INTER_AREA)[..., None]
    return (255 * np.sqrt((radiance + blank * (1 - radiance[0, 0])).clip(0, 1)) + 0.5).astype(np.uint8)


def four_sides(rng: Generator, model: Model) -> dict[str, Array]:
    """As carelessly aimed as a person's."""
    elevation = rng.uniform(0, 18)
    return {
        side: photograph(
            model, 90 * quarter + rng.normal(0, 5) * (quarter > 0), rng.normal(elevation, 1.5), rng.normal()
        )
        for quarter, side in enumerate(SIDES)
    }


def on_show(
    rng: Generator, model: Model, shape: tuple[int, int], photos: Path | None
) -> tuple[Array, Camera, list[Item], bool]:
    """A product's pose, a camera, all there is to draw, and whether it stands on a plain sweep and not in a room."""
    turn, lift = standing(rng, model, upright=rng.random() < 0.6)
    pose, length = rigid(turn, (0, lift - 0.5, 0.5)), float(np.linalg.norm(model.extent))
    azimuth = np.arctan2(-turn[2, 0], turn[0, 0]) + rng.choice(
        [rng.normal(0, 0.06) + np.pi / 2 * rng.choice([0, 0, 1, 2, 3]), rng.normal(0, 0.6), rng.uniform(0, 2 * np.pi)]
    )
    elevation = rng.uniform(0, rng.choice([0.1, 0.5, 1.4])) if turn[1, 1] > 0.5 else rng.uniform(0.5, 1.5)
    subject = pose[:3, 3]
    eye = subject + min(length * rng.uniform(2.8, 11), 2) * bearing(azimuth, elevation)
    up = np.array([0, 1, 0]) + rng.normal(0, rng.choice([0, 0.06]), 3)
    camera = Camera.aimed(eye, subject, 1, shape, up)
    outline = camera.project(model.points @ turn.T + subject) - camera.centre
    fill = rng.triangular(0.25, 0.85, 1.08)
    focal = fill * (np.array(shape) / np.ptp(outline, axis=0)).min()
    slack = np.maximum(shape - focal * np.ptp(outline, axis=0), 0) / 2
    shift = focal * (outline.min(0) + outline.max(0)) / 2 + slack * rng.normal(0, 0.35, 2).clip(-1, 1)
    camera = Camera.aimed(eye, subject, focal, shape, up).cropped(shift, 1, shape)
    items = model.items(pose, Label.OBJECT, PRODUCT)
    if sweep := rng.random() < 0.6:
        paper = Material(colour(rng, 0.4) if rng.random() < 0.35 else np.full(3, rng.uniform(0.85, 1)), gloss=0)
        floor = paper if rng.random() < 0.8 else surface(rng, (1, 1, 1, 1, 0))
        flat = rigid(rotation((-np.pi / 2, 0, 0)), (0, -0.5, 0))
        wall = rigid(rotation((0, azimuth, 0)), subject - rng.uniform(0.4, 3) * bearing(azimuth, 0))
        items += [
            Item(panel((9, 9), it, (20, 20)), at, casts_shadow=False) for it, at in ((floor, flat), (paper, wall))
        ]
    else:
        clear = [(subject, length), *((subject + share * (eye - subject), 0.12) for share in (0.2, 0.5, 0.8))]
        items += room(rng, eye, subject, photos) + table(rng, -0.5, None, clear, photos)
    return pose, camera, items, sweep
