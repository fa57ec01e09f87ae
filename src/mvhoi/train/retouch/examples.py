"""Generated stills with their plates, as stacks of 8-bit planes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from mvhoi.core.types import Array, Label
from mvhoi.data.studio.truth import Still
from mvhoi.models.retouch.sides import INPAINTING_SIDE
from mvhoi.train.perception.examples import NewExamples as NewStills
from mvhoi.train.pool import Batch, stacked
from mvhoi.vision.image import masked_blur, resize, to_bytes
from mvhoi.vision.masks import grow
from mvhoi.vision.rotations import along_rays

# Each plane's number of channels. Those of `maps` are kept at half the size.
LAYERS = {"picture": 3, "clean": 3, "backdrop": 3, "product": 1, "hand": 1, "whole_hand": 1, "skin": 1, "clothes": 1}
MAPS = {"whole_product": 1, "shadow": 1, "visibility": 2, "normals": 3}
DEEPEST_SHADOW, LEAST_PRODUCT = 1.2, 400  # In log brightness; in pixels.


def is_usable(still: Still) -> bool:
    return still.plates is not None and still.product.sum() > LEAST_PRODUCT


def example(still: Still) -> dict[str, Array]:
    plates, amodal = still.plates, still.amodal
    assert plates and amodal is not None and still.pose is not None and still.key is not None
    masks = [still.product, still.hand, amodal[..., 0], plates.classes == Label.SKIN, plates.classes == Label.CLOTHING]
    layers = [still.picture, plates.clean, plates.backdrop, *(mask * np.uint8(255) for mask in masks)]
    place = still.pose[:3, 3]
    shadow = -masked_blur(plates.shadow, ~grow(still.product, 1.5), 1.5).clip(-DEEPEST_SHADOW, 0) / DEEPEST_SHADOW
    maps = [amodal[..., 1], shadow, plates.visibility, along_rays(still.normals, place) / 2 + 0.5]
    return {
        "layers": np.dstack([resize(layer, INPAINTING_SIDE) for layer in layers]),
        "maps": np.dstack([resize(to_bytes(plane), INPAINTING_SIDE // 2) for plane in maps]),
        "directions": along_rays(np.array([still.key, still.up]), place).T.astype(np.float32),
        "resting": np.array([still.resting], np.float32),
    }


@dataclass(frozen=True)
class NewExamples:
    count: int
    scans: Path | None = None
    photos: Path | None = None

    def __call__(self, rng: Generator) -> Batch:
        stills, examples = NewStills(1, self.scans, self.photos), list[dict[str, Array]]()
        while len(examples) < self.count:
            if is_usable(still := stills.still(rng, plates=True)):
                examples.append(example(still))
        return stacked(examples)
