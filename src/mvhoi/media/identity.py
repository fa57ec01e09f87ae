"""Knowing files by their content. Names, sizes and dates are shared by files that differ."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_key(files: Iterable[Path], *facts: object) -> str:
    """A name for what is made from these files, in this order, and from facts that have a stable `repr`."""
    return hashlib.sha256(repr(([*map(content_digest, files)], facts)).encode()).hexdigest()[:24]
