"""The photos on the page: their cut-outs and sides, as found and as the user corrects them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mvhoi.api.products import ProductFiles
from mvhoi.core.errors import InputError
from mvhoi.core.form import Form
from mvhoi.core.parallel import mapped
from mvhoi.core.parsing import parse_form
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Product
from mvhoi.media.files import in_name_order
from mvhoi.product.build import reconstruct
from mvhoi.product.cameras.angles import camera_angles
from mvhoi.product.cameras.sides import AROUND, guess_angles, view_name
from mvhoi.product.matte.cutouts import framed, matted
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
        files, self._device, log = ProductFiles.of(in_name_order(paths)), device, Progress()
        self._form: Form | None = None
        self._product = None if files.are_photos else files.product(device, log)
        self._whole, self.notes = self._product is not None, log.notes
        if self._product is None:
            names, found = [path.name for path in files.paths], mapped(lambda path: matted(path, device), files.paths)
        else:
            names, found = list(self._product.names), ((one, one[..., 3] > 127) for one in self._product.photos)
        self.each = [
            Photo(name, *pair, view_name(*aim))
            for name, pair, aim in zip(names, found, guess_angles(names)[0], strict=True)
        ]

    def _to_rebuild(self) -> None:
        if self._whole:
            raise InputError("a mesh or a saved product is used as it is; only photos can be corrected")
        self._product = None

    def set_shape(self, shape: str | None) -> None:
        if (form := parse_form(shape)) != self._form and not self._whole:
            self._form, self._product = form, None

    def correct(self, number: int, point: tuple[int, int], keep: bool) -> None:
        self._to_rebuild()
        photo = self.each[number]
        photo.mask = corrected(self._device, photo.picture, photo.mask, point, keep)

    def set_side(self, number: int, side: str) -> None:
        if side not in SIDES:
            raise InputError(f"a side is one of {', '.join(SIDES)}")
        self._to_rebuild()
        self.each[number].side, self.each[number].chosen = side, True

    def product(self) -> Product:
        if self._product is None:
            for photo in self.each:
                if not photo.mask.any():
                    raise InputError(f"no product was found in {photo.name}; choose that photo and click its product")
            log, by_hand = Progress(), any(photo.chosen for photo in self.each)
            names = [photo.side if by_hand else photo.name for photo in self.each]
            cut = framed([(photo.picture, photo.mask) for photo in self.each])
            self._product, self.notes = reconstruct(cut, names, self._device, log, self._form, by_hand), log.notes
            for photo, (azimuth, elevation, _) in zip(
                self.each, camera_angles(self._product.views.rotation), strict=False
            ):
                photo.side = photo.side if by_hand else view_name(azimuth, elevation)
        return self._product
