"""The learnt depth map, put in the old object's units and tied to its fitted surface."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mvhoi.core.types import WINDOW, Array, Poses
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.fitting.cylinder import FACES, GeneralisedCylinder
from mvhoi.vision.image import pixel_grid, resize
from mvhoi.vision.raster import depth_span

SIDE = WINDOW // 4  # Of the maps.


@dataclass(frozen=True, eq=False)
class Depths:
    """(SIDE, SIDE) maps of z, towards the viewer from the object's centre."""

    seen: Array  # of whatever each pixel shows
    front: Array  # of the fitted solid's two sides, carried on beyond its outline
    back: Array

    @classmethod
    def of(cls, key: TrackedFrame, pose: Poses, cylinder: GeneralisedCylinder) -> Self:
        assert key.percept
        pose = pose.in_crop(key.box, SIDE)
        front, back, covered = depth_span(cylinder.vertices, FACES, pose, (SIDE, SIDE))
        # The map measures along each ray, so it has a plane that faces the camera curve away.
        aside = np.square((pixel_grid(SIDE) - pose.centre[0]) / pose.scale[0]).sum(-1)
        seen = aside * pose.perspective[0] / 2 - key.percept.depth * SIDE / WINDOW / pose.scale[0]
        inner = resize(key.distance, SIDE)
        on_it = covered & (inner >= min(4, inner.max()))
        shift = np.median((front - seen)[on_it]) if on_it.any() else -seen.flat[inner.argmax()]
        return cls((seen + shift).astype(np.float32), front, back)
