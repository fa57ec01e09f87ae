"""Knowing files by their content. Names, sizes and dates are shared by files that differ."""

import hashlib
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from huggingface_hub import cached_assets_path

from mvhoi.media.patterns import Pattern

SHA256 = re.compile(r"[0-9a-f]{64}")
LARGE_BYTES = 2**26  # A smaller file is hashed in a tenth of a second.
SAMPLED_BYTES = 2**20  # At each end of a large file.
CLOCK_TICK = 2  # Seconds: on the coarsest file systems, two writes this close get the same time.


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _key(digests: list[str], *facts: object) -> str:
    return hashlib.sha256(repr((digests, facts)).encode()).hexdigest()[:24]


def output_digest(path: Path) -> str:
    """Of a file, or of every frame that a pattern matches, with its number."""
    if not (pattern := Pattern.of(path)):
        return content_digest(path)
    frames = pattern.existing()
    return cache_key(frames.values(), *frames)


def cache_key(files: Iterable[Path], *facts: object) -> str:
    """A name for what is made from these files, in this order, and from facts that have a stable `repr`."""
    return _key([*map(content_digest, files)], *facts)


def _stamp(path: Path) -> str:
    """Changes with any write. A copy can keep a file's modification time, but not its inode's change time."""
    status = path.stat()
    digest = hashlib.sha256(repr((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    with path.open("rb") as file:  # Windows gives no change time, so some content counts too.
        for offset in (0, max(status.st_size - SAMPLED_BYTES, 0)):
            file.seek(offset)
            digest.update(file.read(SAMPLED_BYTES))
    return digest.hexdigest()


def weights_digest(path: Path) -> str:
    """`content_digest` for files of gigabytes. The hub's are never read, and others only after they change."""
    if path.is_symlink() and (blob := path.readlink()).parent.name == "blobs" and SHA256.fullmatch(blob.name):
        return blob.name
    status = path.stat()
    if status.st_size < LARGE_BYTES or time.time() - status.st_ctime < CLOCK_TICK:
        return content_digest(path)
    try:
        record = cached_assets_path("mvhoi", "digests") / _stamp(path)
    except (OSError, ValueError):  # The cache cannot be written.
        return content_digest(path)
    with suppress(OSError, ValueError):
        if SHA256.fullmatch(digest := record.read_text("ascii")):
            return digest
    digest = content_digest(path)
    with suppress(OSError):
        record.write_text(digest, "ascii")
    return digest


def weights_key(source: str | Path) -> str:
    """A file of weights, or a folder without its hidden files, is known by its content; a hub's model by its name."""
    if not (path := Path(source)).exists():
        return _key([], str(source))
    visible = (file for file in path.rglob("*") if not any(it.startswith(".") for it in file.relative_to(path).parts))
    return _key([weights_digest(file) for file in (sorted(visible) if path.is_dir() else [path]) if file.is_file()])
