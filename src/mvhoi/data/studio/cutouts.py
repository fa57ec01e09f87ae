"""A product alone, drawn in any pose and light, with its normals."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Array, Label
from mvhoi.data.studio.mesh import Item, Material, rigid
from mvhoi.data.studio.products import Model
from mvhoi.data.studio.raster import Camera
from mvhoi.data.studio.shading import Lighting, render
from mvhoi.data.studio.solids import panel
from mvhoi.data.studio.tailoring import PRODUCT


@dataclass(frozen=True, eq=False)
class Drawn:
    radiance: Array  # (S, S, 3) linear, on white
    alpha: Array  # (S, S)
    normals: Array  # (S, S, 3) in the viewer's axes
    depth: Array  # (S, S) metres along the optical axis


def photographers_pose(rng: Generator, corner: float = 0.55) -> Array:
    """A rotation from the product's axes to the viewer's. `corner` is the chance that no side is square on."""
    aside = rng.uniform(-0.8, 0.8) if rng.random() < corner else rng.normal(0, 0.05)
    azimuth = np.pi / 2 * rng.choice([0, 0, 1, 2, 3]) + aside
    elevation = rng.choice(
        [rng.normal(0.03, 0.06), rng.uniform(0, 0.5), rng.uniform(0, 1.1), rng.uniform(-1.57, 1.57)],
        p=[0.3, 0.33, 0.31, 0.06],
    )
    roll = rng.choice(
        [
            rng.normal(0, 0.01),
            rng.normal(0, 0.12),
            rng.normal(0, 0.7),
            rng.normal(rng.choice([-1, 1]) * np.pi / 2, 0.1),
        ],
        p=[0.55, 0.27, 0.1, 0.08],
    )
    return Rotation.from_euler("yxz", (-azimuth, elevation, roll)).as_matrix()


def shop_lighting(rng: Generator) -> Lighting:
    """Half the time a light tent's, which is nearly even."""
    lighting = Lighting.random(rng, np.array([0, 0, 1.0]))
    if rng.random() < 0.5:
        return lighting
    level = rng.uniform(0.55, 0.95)
    return replace(lighting, colours=lighting.colours * (1.25 - level), ambient=np.outer((level, 0.8 * level), [1] * 3))


def camera_at(distance: float, zoom: float, size: int) -> Camera:
    """On the z axis, with so many pixels to a metre at the origin."""
    return Camera.aimed(np.array([0, 0, distance]), np.zeros(3), zoom * distance, (size, size))


def drawn(model: Model, rotation: Array, camera: Camera, lighting: Lighting) -> Drawn:
    paper = Item(panel((9, 9), Material(gloss=0)), rigid(offset=(0, 0, -3)), casts_shadow=False)
    items = [paper, *model.items(rigid(rotation), Label.OBJECT, PRODUCT)]
    radiance, buffer = render(items, camera, lighting, np.zeros(3))
    own = np.array([item is not paper for item in buffer.items], np.float32)[buffer.owner]
    alpha, normals = (
        cv2.resize(each, camera.size, interpolation=cv2.INTER_AREA) for each in (own, buffer.surface[..., 3:6].copy())
    )
    depth = 1 / cv2.resize(buffer.nearness, camera.size, interpolation=cv2.INTER_NEAREST_EXACT)
    return Drawn(radiance + (1 - alpha[..., None]) * (1 - radiance[0, 0]), alpha, normals, depth)
