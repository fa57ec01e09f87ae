"""A case's photos, as the measures of likeness and legibility see them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mvhoi.core.types import Array, Cutout
from mvhoi.evaluate.metrics.networks import SIDE, Features, cosines
from mvhoi.evaluate.metrics.text import Reader, label_of
from mvhoi.product.matte.cutouts import found_in
from mvhoi.vision.crops import tight_on_white
from mvhoi.vision.image import resize

PATCH, REGION_SIDE = 14, 308  # In a region of that side, a product is about as large as in its cut-out.
READING_SIDE = 640  # At which OCR sees a photo or a region.


def _crops(cutouts: Sequence[Cutout], side: int = SIDE) -> Array:
    return np.stack([tight_on_white(cutout, side) for cutout in cutouts])


class ProductPhotos:
    """One or more photos, cut out on white."""

    def __init__(self, paths: Sequence[Path], dino: Features, read: Reader, device: str) -> None:
        cutouts = [Cutout(photo[..., :3], mask) for photo, mask in (found_in(it, device) for it in paths)]
        crops = _crops(cutouts)
        self.crops, self._dino = crops[..., :3], dino
        self.label = label_of(map(read, _crops(cutouts, READING_SIDE)[..., :3]))
        tokens, covered = dino(self.crops), [resize(crop[..., 3], SIDE // PATCH).ravel() for crop in crops]
        self._wholes = tokens[:, 0]
        self._patches = [its[1:][cover >= cover.max() / 2] for its, cover in zip(tokens, covered, strict=True)]

    def likeness(self, regions: Array) -> Array:
        """(N,) for pictures (N, REGION_SIDE, REGION_SIDE, 3): how well each holds the patches of its nearest photo.

        Each patch of the product takes its best match anywhere in the picture, so nothing needs to be cut out.
        """
        tokens = self._dino(regions)[:, 1:]
        return np.array([max(cosines(its, one).max(1).mean() for its in self._patches) for one in tokens])

    def likest(self, cutouts: Sequence[Cutout]) -> int:
        return int(cosines(self._dino(_crops(cutouts)[..., :3])[:, 0], self._wholes).max(1).argmax())
