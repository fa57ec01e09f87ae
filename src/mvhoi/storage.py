"""Tracks and products on disk: zip files of NumPy arrays and PNG pictures, with a format version."""

import json
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, get_origin

import cv2
import numpy as np

from mvhoi.errors import InputError
from mvhoi.media.files import check_input, whole_file
from mvhoi.types import Layers, Product, Track

VERSIONS = {Track: 2, Product: 1}
HEADER = "mvhoi.json"


class LayerStore(Mapping[int, Layers]):
    """A track's per-frame pictures, kept in a zip file so that memory does not grow with the clip."""

    def __init__(self, archive: zipfile.ZipFile | None = None) -> None:
        self._archive = archive or zipfile.ZipFile(tempfile.TemporaryFile(), "w")  # noqa: SIM115
        self._lock = Lock()
        weakref.finalize(self, _close, self._archive)

    def add(self, frame: int, layers: Layers) -> None:
        masks = cv2.merge([layers.mask, layers.hand, layers.front, layers.hole])
        for name, picture in (("masks", masks), ("fill", layers.fill[..., ::-1])):
            data = cv2.imencode(".png", picture)[1].tobytes()
            with self._lock:
                self._archive.writestr(f"{name}/{frame}.png", data)

    def __getitem__(self, frame: int) -> Layers:
        with _readable(self._archive.filename, zipfile.BadZipFile), self._lock:
            files = [self._archive.read(f"{name}/{frame}.png") for name in ("masks", "fill")]
        masks, fill = (cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) for data in files)
        mask, hand, front, hole = cv2.split(masks)
        return Layers(mask, hand, front, hole, cv2.cvtColor(fill, cv2.COLOR_BGR2RGB))

    def __iter__(self) -> Iterator[int]:
        return (int(Path(name).stem) for name in self._archive.namelist() if name.startswith("masks/"))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def copy_into(self, archive: zipfile.ZipFile) -> None:
        for name in self._archive.namelist():
            if name.endswith(".png"):
                with self._archive.open(name) as source, archive.open(name, "w") as target:
                    shutil.copyfileobj(source, target)


def _close(archive: zipfile.ZipFile) -> None:
    file = archive.fp
    archive.close()
    if file:
        file.close()


@contextmanager
def _readable(path: object, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except errors as error:
        raise InputError(f"{path} is damaged, or was not saved by mvhoi") from error


def _write(archive: zipfile.ZipFile, value: Any, prefix: str) -> None:
    for name, part in vars(value).items():
        if isinstance(part, LayerStore):
            part.copy_into(archive)
        elif is_dataclass(part):
            _write(archive, part, f"{prefix}{name}.")
        else:
            with archive.open(f"{prefix}{name}.npy", "w") as file:
                np.save(file, part, allow_pickle=False)


def _read(archive: zipfile.ZipFile, kind: Any, prefix: str, later: tuple[str, ...] = ()) -> Any:
    """`later` names the fields that the file's format did not have yet, which are left None."""
    parts: dict[str, Any] = dict.fromkeys(later)
    for field in (field for field in fields(kind) if field.name not in later):
        form = get_origin(field.type) or field.type
        if form is Mapping:
            parts[field.name] = LayerStore(archive)
        elif is_dataclass(form):
            parts[field.name] = _read(archive, form, f"{prefix}{field.name}.")
        else:
            with archive.open(f"{prefix}{field.name}.npy") as file:
                array = np.load(file, allow_pickle=False)
            parts[field.name] = form(array.tolist()) if form in (int, float, tuple) else array
    return kind(**parts)


def save(value: Track | Product, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a track or a product to one file."""
    with whole_file(Path(path), overwrite) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(HEADER, json.dumps({"kind": type(value).__name__.lower(), "version": VERSIONS[type(value)]}))
        _write(archive, value, "")


def _load(path: Path, kind: Any) -> Any:
    check_input(path)
    with _readable(path, zipfile.BadZipFile, KeyError, ValueError, TypeError):
        archive = zipfile.ZipFile(path)
        header = json.loads(archive.read(HEADER))
        if header["kind"] != kind.__name__.lower():
            raise InputError(f"{path} holds a {header['kind']}, not a {kind.__name__.lower()}")
        if header["version"] > VERSIONS[kind]:
            raise InputError(f"{path} was saved by a later mvhoi (format {header['version']}); upgrade to open it")
        if (kind, header["version"]) == (Track, 1):
            track = _read(archive, kind, "", later=("misfit",))
            return replace(track, misfit=np.zeros(len(track.seen)))
        return _read(archive, kind, "")


def load_track(path: str | PathLike[str]) -> Track:
    return _load(Path(path), Track)


def load_product(path: str | PathLike[str]) -> Product:
    product = _load(Path(path), Product)
    # The renderer's kernels do not check their indices.
    vertices, views = len(product.vertices), len(product.views)
    shapes = (
        product.weights.shape,
        product.plain.shape,
        product.normals.shape,
        product.view_photo.shape,
        product.faces.shape[1:],
    )
    indices = (product.faces, vertices), (product.view_photo, len(product.photos))
    if shapes != ((vertices, views), (vertices, 3), (vertices, 3), (views,), (3,)) or any(
        index.min(initial=0) < 0 or index.max(initial=0) >= count for index, count in indices
    ):
        raise InputError(f"{path} is damaged")
    return product
