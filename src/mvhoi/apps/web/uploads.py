"""Taking a file into a project. One that cannot serve its purpose is refused at once."""

import asyncio
import hashlib
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mvhoi.api.products import ProductFiles
from mvhoi.api.project import FILES, Project
from mvhoi.apps.web.footage import open_clip
from mvhoi.core.errors import InputError
from mvhoi.media.decoding import open_video
from mvhoi.media.elements import CleanPlate, Matte

LARGEST_UPLOAD = 20 * 10**9
LONGEST_STEM, LONGEST_SUFFIX = 50, 12  # Characters. In any script, the name then fits a file system's 255 bytes.
UNFIT = re.compile(r'[\0-\x1f/\\<>:"|?*]' if os.name == "nt" else r"[\0-\x1f/\\]")
PLAYLISTS = "hls", "concat", "dash", "imf"  # They could name any video on this machine.
Check = Callable[[Path], object]


def check_for(kind: str, project: Project) -> Check:
    def clip_of(path: Path) -> object:
        return (Matte if kind == "matte" else CleanPlate)(path, open_clip(project.folder / project.video))

    return ProductFiles.of if kind == "photo" else clip_of


def _file_name(given: str) -> str:
    stem, suffix = os.path.splitext(UNFIT.sub("_", given).lstrip("."))  # noqa: PTH122
    return (stem[:LONGEST_STEM] or "file") + suffix[:LONGEST_SUFFIX]


def _is_playlist(path: Path) -> bool:
    with suppress(InputError), open_video(path) as (container, _):
        return container.format.name in PLAYLISTS
    return False


async def receive(folder: Path, name: str, chunks: AsyncIterator[bytes], check: Check) -> str:
    """The file's path within the project."""
    (files := folder / FILES).mkdir(exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=files) as staging:
        path, digest = Path(staging, _file_name(name)), hashlib.sha256()
        digest.update(path.name.encode())
        with path.open("wb") as file:
            async for chunk in chunks:
                digest.update(chunk)
                await asyncio.to_thread(file.write, chunk)
        if await asyncio.to_thread(_is_playlist, path):
            raise InputError(f"{path} is a playlist; add the video itself")
        await asyncio.to_thread(check, path)
        # Each has a folder to itself, so that a mesh can name no other file.
        (place := files / digest.hexdigest()[:16]).mkdir(exist_ok=True)
        if not (place / path.name).exists():
            path.replace(place / path.name)
        return f"{FILES}/{place.name}/{path.name}"
