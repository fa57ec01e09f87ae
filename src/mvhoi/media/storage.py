"""Tracks and products on disk: zip files of NumPy arrays and PNG pictures, with a format version."""

import json
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, get_origin

import cv2
import numpy as np

from mvhoi.core.errors import InputError
from mvhoi.core.parallel import mapped
from mvhoi.core.types import NO_SHADOW, Hands, Layers, Product, Track
from mvhoi.media.files import check_input, temporary_room, user_path, whole_file

VERSIONS = {Track: 5, Product: 3}
# The format in which a field first came.
ADDED = {
    Track: {"misfit": 2, "closeup_frames": 3, "closeups": 3, "hands": 4, "support": 4, "metres": 4, "invented": 5},
    Product: {"metres": 2, "finish": 3, "measured": 3, "atlas": 3, "uvs": 3},
}
USUAL_METRES = 0.065  # In a unit of an object that nothing measured: half the length of a usual product.
USUAL_FINISH = 0.4, 0  # Of a product whose gloss and metalness nothing measured.
HEADER, PICTURES = "mvhoi.json", ("masks", "fill", "nearness", "backdrop", "shadow")


class LayerStore(Mapping[int, Layers]):
    """A track's per-frame pictures, kept in a zip file so that memory does not grow with the clip."""

    def __init__(self, archive: zipfile.ZipFile | None = None) -> None:
        self._archive = archive or zipfile.ZipFile(tempfile.TemporaryFile(), "w")  # noqa: SIM115
        self._lock = Lock()
        weakref.finalize(self, _close, self._archive)

    def add(self, frame: int, layers: Layers) -> None:
        masks = cv2.merge([layers.mask, layers.hand, layers.front, layers.hole])
        backdrop = np.dstack([layers.backdrop[..., ::-1], layers.whole_hand])
        pictures = masks, layers.fill[..., ::-1], layers.nearness, backdrop, layers.shadow
        for name, picture in zip(PICTURES, pictures, strict=True):
            data = cv2.imencode(".png", picture)[1].tobytes()
            with self._lock, temporary_room():
                self._archive.writestr(f"{name}/{frame}.png", data)

    def extend(self, frames: Sequence[int], layers: Sequence[Layers]) -> None:
        list(mapped(self.add, frames, layers))

    def __getitem__(self, frame: int) -> Layers:
        with _readable(self._archive.filename), self._lock:
            names = [f"{name}/{frame}.png" for name in PICTURES]
            files = list(map(self._archive.read, [*names[:2], *filter(self._archive.NameToInfo.get, names[2:])]))
        masks, fill, *later = (cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) for data in files)
        mask, hand, front, hole = cv2.split(masks)
        # Before format 4, an occluder was in front of any product, and no hand could be moved.
        nearness, backdrop = later[:2] or (np.full_like(mask, 255), np.dstack([fill, front]))
        (shadow,) = later[2:] or [np.full((1, 1, 3), NO_SHADOW, np.uint8)]  # Before 5, the old shadow stayed.
        fill, plain = cv2.cvtColor(fill, cv2.COLOR_BGR2RGB), cv2.cvtColor(backdrop, cv2.COLOR_BGRA2RGB)
        return Layers(mask, hand, front, hole, fill, nearness, np.ascontiguousarray(backdrop[..., 3]), plain, shadow)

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
    with suppress(OSError), archive.fp or nullcontext():  # Nothing will read what a full disk has no room for.
        archive.close()


@contextmanager
def _readable(path: object) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError):
        raise
    except Exception as error:  # A damaged archive fails in its directory, its compression or its arrays' headers.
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


def _read(archive: zipfile.ZipFile, kind: Any, prefix: str, version: int) -> Any:
    parts: dict[str, Any] = {}
    for field in (field for field in fields(kind) if ADDED.get(kind, {}).get(field.name, 1) <= version):
        form = get_origin(field.type) or field.type
        if form is Mapping:
            parts[field.name] = LayerStore(archive)
        elif is_dataclass(form):
            parts[field.name] = _read(archive, form, f"{prefix}{field.name}.", version)
        else:
            with archive.open(f"{prefix}{field.name}.npy") as file:
                array = np.load(file, allow_pickle=False)
            parts[field.name] = form(array.tolist()) if form in (int, float, bool, tuple) else array
    if kind is Track:
        count = len(parts["seen"])
        unknown = {"misfit": np.zeros(count), "hands": Hands.absent(count), "support": np.zeros((count, 3))}
        parts = unknown | {"metres": USUAL_METRES, "invented": np.zeros(count)} | parts
    elif kind is Product:
        parts = {"finish": np.full((len(parts["vertices"]), 2), USUAL_FINISH, np.float32)} | parts
    return kind(**parts)


def save(value: Track | Product, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a track or a product to one file."""
    with (
        whole_file(user_path(path), overwrite) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(HEADER, json.dumps({"kind": type(value).__name__.lower(), "version": VERSIONS[type(value)]}))
        _write(archive, value, "")


def _track_is_whole(track: Track) -> bool:
    by_frame = [track.windows, track.grip_side, track.misfit, track.support, track.invented]
    by_frame += [values for part in (track.poses, track.look, track.hands) for values in vars(part).values()]
    if track.hands.frames.shape[1:] != (2, 4, 4) or track.hands.angles.shape[1:] != (2, 5, 4):
        return False
    needed = {track.at, *np.flatnonzero(track.seen).tolist(), *track.closeup_frames.tolist()}
    return {*map(len, by_frame)} == {len(track.seen)} and needed <= set(track.layers)


def _product_is_whole(product: Product) -> bool:
    """The renderer's kernels do not check their indices."""
    vertices, views = len(product.vertices), len(product.views)
    parts = product.weights, product.plain, product.normals, product.finish, product.view_photo, product.uvs
    textures, mapped_vertices = (1, vertices) if product.atlas.size else (views, 0)
    indices = (product.faces, vertices), (product.view_photo, len(product.photos))
    return (
        [each.shape for each in parts]
        == [(vertices, textures), (vertices, 3), (vertices, 3), (vertices, 2), (views,), (mapped_vertices, 2)]
        and product.atlas.shape == (len(product.atlas), len(product.atlas), 4)
        and product.faces.shape[1:] == (3,)
        and all(index.min(initial=0) >= 0 and index.max(initial=0) < count for index, count in indices)
    )


def _load(path: Path, kind: Any, is_whole: Callable[[Any], bool]) -> Any:
    check_input(path)
    with _readable(path):
        archive = zipfile.ZipFile(path)
        header = json.loads(archive.read(HEADER))
        if header["kind"] != kind.__name__.lower():
            raise InputError(f"{path} holds a {header['kind']}, not a {kind.__name__.lower()}")
        if header["version"] > VERSIONS[kind]:
            raise InputError(f"{path} was saved by a later mvhoi (format {header['version']}); upgrade to open it")
        # Pictures are read only as they are needed, which would be too late to find them damaged.
        if archive.testzip() or not is_whole(value := _read(archive, kind, "", header["version"])):
            raise InputError(f"{path} is damaged")
        return value


def load_track(path: str | PathLike[str]) -> Track:
    return _load(user_path(path), Track, _track_is_whole)


def load_product(path: str | PathLike[str]) -> Product:
    return _load(user_path(path), Product, _product_is_whole)
