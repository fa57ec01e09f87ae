"""A case's photos, as the measures of likeness see them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mvhoi.core.types import Array, Cutout
from mvhoi.evaluate.metrics.networks import SIDE, Features, cosines
from mvhoi.product.matte.cutouts import found_in
from mvhoi.vision.crops import tight_on_white


def _crops(cutouts: Sequence[Cutout]) -> Array:
    return np.stack([tight_on_white(cutout, SIDE)[..., :3] for cutout in cutouts])


class ProductPhotos:
    """One or more photos, cut out on white."""

    def __init__(self, paths: Sequence[Path], dino: Features, device: str) -> None:
        self.crops = _crops([Cutout(photo[..., :3], mask) for photo, mask in (found_in(it, device) for it in paths)])
        self._dino, self._features = dino, dino(self.crops)

    def likeness(self, crops: Array) -> Array:
        """(N,) the DINOv2 cosine between each crop (N, SIDE, SIDE, 3) and its nearest photo."""
        return cosines(self._dino(crops), self._features).max(1)

    def likest(self, cutouts: Sequence[Cutout]) -> int:
        return int(self.likeness(_crops(cutouts)).argmax())
