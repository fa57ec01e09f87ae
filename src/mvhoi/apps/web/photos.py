"""The photos on the page: their cut-outs and sides, as found and as the user corrects them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.parallel import mapped
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Product
from mvhoi.media.files import in_name_order
from mvhoi.media.photos import find_photos
from mvhoi.product.build import framed, matted, reconstruct
from mvhoi.product.cameras.fit import camera_angles
from mvhoi.product.cameras.sides import AROUND, guess_angles, view_name
from mvhoi.product.matte.matting import corrected
from mvhoi.vision.image import mix, to_bytes, to_float

SIDES = (*AROUND, "top", "bottom")


@dataclass(eq=False)
class Photo:
    name: str
    picture: Array  # uint8 RGBA
    mask: Array
    side: str
    chosen: bool = False  # the user has set its side

    def shown(self) -> Array:
        """With all but the cut-out faded to a chequerboard."""
        y, x = np.indices(self.mask.shape) * 40 // max(self.mask.shape)
        board = np.repeat(np.where((x + y) % 2, 0.55, 0.7).astype(np.float32)[..., None], 3, -1)
        return to_bytes(mix(board, to_float(self.picture[..., :3]), np.where(self.mask, 1, 0.22)))


class Photos:
    def __init__(self, paths: list[Path], device: str) -> None:
        paths, self._device = find_photos(in_name_order(paths)), device
        angles, found = guess_angles([path.name for path in paths])[0], mapped(lambda it: matted(it, device), paths)
        self.each = [
            Photo(path.name, *pair, view_name(*aim)) for path, pair, aim in zip(paths, found, angles, strict=True)
        ]
        self._product: Product | None = None
        self.notes: list[str] = []

    def correct(self, number: int, point: tuple[int, int], keep: bool) -> None:
        photo = self.each[number]
        photo.mask, self._product = corrected(self._device, photo.picture, photo.mask, point, keep), None

    def set_side(self, number: int, side: str) -> None:
        if side not in SIDES:
            raise InputError(f"a side is one of {', '.join(SIDES)}")
        self.each[number].side, self.each[number].chosen, self._product = side, True, None

    def product(self) -> Product:
        if self._product is None:
            for photo in self.each:
                if not photo.mask.any():
                    raise InputError(f"no product was found in {photo.name}; choose that photo and click its product")
            log, by_hand = Progress(), any(photo.chosen for photo in self.each)
            names = [photo.side if by_hand else photo.name for photo in self.each]
            cut = framed([(photo.picture, photo.mask) for photo in self.each])
            self._product, self.notes = reconstruct(cut, names, self._device, log, trust_names=by_hand), log.notes
            for photo, (azimuth, elevation, _) in zip(
                self.each, camera_angles(self._product.views.rotation), strict=False
            ):
                photo.side = photo.side if by_hand else view_name(azimuth, elevation)
        return self._product
