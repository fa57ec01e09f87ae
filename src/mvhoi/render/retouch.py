"""The user's say in the composite: the product's look, and their own matte and clean plate."""

from dataclasses import dataclass, field, replace
from typing import Self

import cv2
import numpy as np

from mvhoi.core.edits import Edits
from mvhoi.core.types import DEEPEST, WINDOW, Array, Box, Product
from mvhoi.media.clip import Clip
from mvhoi.media.elements import CleanPlate, Matte
from mvhoi.render.cleared import Cleared
from mvhoi.vision.crops import recrop
from mvhoi.vision.image import LUMA, mix
from mvhoi.vision.masks import faded_square

WARMTH, TINT = np.array([0.5, 0, -0.5]), np.array([0.25, -0.25, 0.25])  # Stops in each channel, at a setting of 1.
FEATHER = 8  # Pixels of the window


@dataclass(frozen=True, eq=False)
class Retouch:
    edits: Edits = field(default_factory=Edits)
    matte: Matte | None = None
    plate: CleanPlate | None = None

    @classmethod
    def open(cls, edits: Edits, clip: Clip) -> Self:
        matte = Matte(edits.matte, clip) if edits.matte else None
        return cls(edits, matte, CleanPlate(edits.plate, clip) if edits.plate else None)

    @property
    def fills_window(self) -> bool:
        """A plate for each frame is the user's own paint-out, which may mend more than the old object's mask."""
        return bool(self.plate and not self.plate.is_still)

    def polished(self, product: Product) -> Product:
        return replace(product, finish=(product.finish * np.array([self.edits.gloss, 1], np.float32)).clip(0, 1))

    def graded(self, light: Array) -> Array:
        """Premultiplied linear RGBA."""
        edits, matrix = self.edits, np.eye(4)
        balance = 2 ** (edits.warmth * WARMTH + edits.tint * TINT)
        gains = balance * 2**edits.exposure / np.average(balance, weights=LUMA)
        matrix[:3, :3] = gains[:, None] * (edits.saturation * np.eye(3) + (1 - edits.saturation) * LUMA)
        return light if np.allclose(matrix, np.eye(4)) else cv2.transform(light, matrix)

    def scene(self, scene: Cleared, before: Array, index: int, window: Box, box: Box) -> Cleared:
        """`scene` and `before` are of that box."""
        size = before.shape[1::-1]
        if self.plate:
            # A still has no hands, so the parts of them that the old object hid are still ours to fill.
            share = scene.new * (1 - scene.occluders)
            if self.fills_window:
                share = recrop(faded_square(WINDOW, FEATHER), window, box, size, outside=0)
            plate = mix(scene.plate, self.plate.read(index, box, size), share)
            scene = replace(scene, plate=plate, new=np.maximum(scene.new, share))
        if self.matte:
            front = self.matte.read(index, box, size)
            kept = front * (not self.fills_window)
            z = np.full_like(front, DEEPEST)
            scene = replace(
                scene, plate=mix(scene.plate, before, kept), new=scene.new * (1 - kept), occluders=front, z=z
            )
        return scene
