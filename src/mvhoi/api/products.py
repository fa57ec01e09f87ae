"""The public calls that make a product and write it out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from PIL import Image

from mvhoi.api.sheet import SHEETS, write_sheet
from mvhoi.core.devices import pick_device
from mvhoi.core.errors import InputError
from mvhoi.core.form import Form
from mvhoi.core.parsing import parse_form, parse_height
from mvhoi.core.progress import Progress
from mvhoi.core.types import Product
from mvhoi.media.files import File, check_input, check_output, files_named, user_path, whole_file
from mvhoi.media.meshes import MESH_SUFFIXES, read_mesh
from mvhoi.media.photos import find_photos
from mvhoi.media.storage import load_product, save
from mvhoi.product.build import make_product
from mvhoi.product.export import as_glb
from mvhoi.product.imported import import_mesh
from mvhoi.product.turntable import turntable

SAVED = ".product"
WHOLE = (SAVED, *MESH_SUFFIXES)  # The suffixes of files that are a product by themselves.


@dataclass(frozen=True)
class ProductFiles:
    """Photos, a mesh or a saved product, checked as far as is quick."""

    paths: list[Path]
    form: Form | None

    @classmethod
    def of(cls, given: File | Sequence[File], shape: str | None = None) -> Self:
        paths, form = files_named(given), parse_form(shape)
        if not (whole := [path for path in paths if path.suffix.lower() in WHOLE and not path.is_dir()]):
            return cls(find_photos(paths), form)
        if len(paths) > 1:
            raise InputError(f"{whole[0]} is a whole product, so give it alone")
        if form:
            raise InputError(f"{whole[0]} has a shape of its own; --shape is for photos")
        check_input(whole[0])
        return cls(whole, None)

    @property
    def are_photos(self) -> bool:
        return self.paths[0].suffix.lower() not in WHOLE

    @property
    def inputs(self) -> list[Path]:
        """With the buffers, materials and textures that a mesh names."""
        return read_mesh(self.paths[0])[1] if self.paths[0].suffix.lower() in (".gltf", ".obj") else self.paths

    def product(self, device: str, log: Progress) -> Product:
        if self.are_photos:
            return make_product(self.paths, device, log, self.form)
        (path,) = self.paths
        return load_product(path) if path.suffix.lower() == SAVED else import_mesh(path, device, log)


def build_product(
    photos: File | Sequence[File],
    *,
    shape: str | None = None,
    height: float | str | None = None,
    device: str | None = None,
    progress: bool | Progress = False,
) -> Product:
    """Make a textured shape from 1 to 12 photos, a folder of them, or a mesh. The result serves any clip.

    `shape` overrules the guess at its form. `height` is its real one, in metres or as text with a unit.
    """
    log, metres = Progress.of(progress), parse_height(height)
    product = ProductFiles.of(photos, shape).product(pick_device(device, log.note), log)
    return replace(product, metres=float(metres / 2 / product.extent[1]), measured=True) if metres else product


def check_export(path: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    if path.suffix.lower() not in (SAVED, ".glb", *SHEETS):
        raise InputError(f"{path} must end in {SAVED}, .glb, or .jpg or .png for a sheet")
    check_output(path, inputs, overwrite)


def export_product(product: Product, path: File, *, overwrite: bool = False) -> None:
    """Write a .product, a .glb, or a .jpg or .png sheet that shows it from all round."""
    check_export(path := user_path(path), (), overwrite)
    if (suffix := path.suffix.lower()) == SAVED:
        return save(product, path, overwrite=overwrite)
    if suffix in SHEETS:
        return write_sheet(Image.fromarray(turntable(product)), path, overwrite)
    with whole_file(path, overwrite) as partial:
        partial.write_bytes(as_glb(product))
