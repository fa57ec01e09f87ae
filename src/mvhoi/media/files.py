"""Finding the user's files, and writing new ones without harm to them."""

import os
import re
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mvhoi.errors import InputError

PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp"}
)


def check_input(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty")


def read_text(path: Path) -> str:
    check_input(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def in_name_order(paths: Iterable[Path]) -> list[Path]:
    """With 2 before 10."""

    def order(path: Path) -> list[int | str]:
        return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path.stem.casefold()))]

    return sorted(sorted(paths), key=order)


def pictures_in(folder: Path) -> list[Path]:
    """A folder's pictures, without the hidden files that systems leave."""
    found = (path for path in folder.iterdir() if path.suffix.lower() in PICTURE_SUFFIXES)
    return in_name_order(path for path in found if not path.name.startswith("."))


def check_output(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse a path that cannot be written, or whose writing would lose something."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is one of the inputs; choose another output")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists; pass --overwrite to replace it")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder")


@contextmanager
def whole_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only if the block ends well."""
    check_output(path, (), overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    stem = f".mvhoi-{zlib.crc32(os.fsencode(path.name)):08x}"
    for stale in path.parent.glob(f"{stem}-*.part"):  # A killed run could not remove its own.
        stale.unlink(missing_ok=True)
    partial = path.with_name(f"{stem}-{secrets.token_hex(4)}.part")
    try:
        yield partial
        check_output(path, (), overwrite)  # Another program may have written it meanwhile.
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
