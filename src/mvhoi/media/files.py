"""Finding the user's files, and writing new ones without harm to them."""

import errno
import os
import re
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from mvhoi.core.errors import InputError, MvhoiError

File = str | os.PathLike[str]
PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".hif", ".avif", ".tif", ".tiff", ".bmp"}
)


def user_path(name: File) -> Path:
    """A path as someone typed it, where no shell has seen it."""
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", os.fspath(name)):
        raise InputError(f"{name} is a Windows path, and this is not Windows")
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's would fail on a file named "~draft.mp4".)


def files_named(given: File | Sequence[File]) -> list[Path]:
    return [*map(user_path, [given] if isinstance(given, str | os.PathLike) else given)]


def path_in_table(cell: str, folder: Path) -> Path:
    """A path in a table that is kept in `folder`, and may have been written on Windows."""
    return folder / user_path(str(user_path(cell.strip())).replace("\\", "/"))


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


def pictures_in(folder: Path, suffixes: Set[str] = PICTURE_SUFFIXES) -> list[Path]:
    """A folder's pictures, without the hidden files that systems leave."""
    found = (path for path in folder.iterdir() if path.suffix.lower() in suffixes)
    return in_name_order(path for path in found if not path.name.startswith("."))


def _destination(path: Path) -> Path:
    """Where a write would land. `new/../name` names nothing until `new` is made, and then names `name`."""
    return path.resolve() if path.name == ".." else path.parent.resolve() / path.name


def check_output(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse a path that cannot be written, or whose writing would lose something."""
    target = _destination(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
        raise InputError(f"{path} is one of the inputs; choose another output")
    if os.path.lexists(target) and not overwrite:
        raise InputError(f"{path} exists; pass --overwrite to replace it")
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not an ordinary file")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder")


@contextmanager
def sole_use(path: Path) -> Iterator[None]:
    """Keep other threads and processes off a path. The system ends the claim if this process is killed."""
    lock = _destination(path).with_name(f"{path.name}.lock")
    with FileLock(lock):
        try:
            yield
        finally:
            with suppress(PermissionError):  # Windows keeps an open file.
                lock.unlink(missing_ok=True)


def remove_abandoned(folder: Path, stem: str = ".mvhoi") -> None:
    """Remove what killed runs had half written, and leave what is still being written."""
    for part in folder.glob(f"{stem}-*.part"):
        with suppress(OSError):
            if part.is_file():  # As earlier releases left them.
                part.unlink()
            else:
                with FileLock(part / "lock", blocking=False):
                    shutil.rmtree(part)


@contextmanager
def _own_part(stem: Path) -> Iterator[Path]:
    """A new folder that is locked while the block runs. The system releases the lock if this process is killed."""
    with ExitStack() as stack:
        while True:
            part = stem.with_name(f"{stem.name}-{secrets.token_hex(4)}.part")
            part.mkdir()
            stack.callback(shutil.rmtree, part, ignore_errors=True)
            with suppress(FileNotFoundError, FileExistsError):  # Until it is locked, another run may tidy it away.
                stack.enter_context(FileLock(part / "lock"))
                (part / "lock").stat()
                break
        yield part


def folder_of(partial: Path) -> Path:
    """The folder that a path from `whole_file` is bound for."""
    return partial.parents[partial.parent.suffix == ".part"]


@contextmanager
def staging_folder(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`, which is removed as the block ends, or by the next run after a kill."""
    target = _destination(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    stem = f".mvhoi-{zlib.crc32(os.fsencode(target.name)):08x}"
    remove_abandoned(target.parent, stem)
    with _own_part(target.with_name(stem)) as part:
        yield part


@contextmanager
def whole_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only if the block ends well."""
    check_output(path, (), overwrite)
    with staging_folder(path) as part:
        partial = part / f"new{path.suffix}"
        yield partial
        check_output(path, (), overwrite)  # Another program may have written it meanwhile.
        partial.replace(_destination(path))


@contextmanager
def temporary_room() -> Iterator[None]:
    """Round writes to the temporary folder, so that a full one is named as the cause."""
    try:
        yield
    except Exception as error:  # Libraries tell of a failed write with errors of their own.
        folder = tempfile.gettempdir()
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or shutil.disk_usage(folder).free < 2**20:
            raise MvhoiError(f"the temporary folder {folder} is full; make room, or set TMPDIR to another") from error
        raise
