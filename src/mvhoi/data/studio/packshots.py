"""Product photos on white."""

import cv2
import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array, Label
from mvhoi.data.studio.mesh import Item, Material, rigid, unit
from mvhoi.data.studio.products import Model
from mvhoi.data.studio.raster import Camera
from mvhoi.data.studio.shading import Lighting, render
from mvhoi.data.studio.solids import panel
from mvhoi.data.studio.staging import bearing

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
