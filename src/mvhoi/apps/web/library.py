"""The folder of projects, and who may open each."""

import os
import secrets
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from mvhoi.api.project import FILES, MADE, SETTINGS, Project
from mvhoi.apps.web.results import RESULTS
from mvhoi.core.errors import InputError

PRIVATE = 0o700
VISITOR, ANY_VISITOR, OWNERS = "visitor", "[0-9a-f]" * 24, ".owners"  # An empty file marks each.
SPARE_SECONDS = 86400  # What the settings no longer name is kept this long, for undo.


def usual_folder() -> Path:
    """Where this system keeps a user's data."""
    systems = {"win32": ("LOCALAPPDATA", "AppData/Local"), "darwin": ("", "Library/Application Support")}
    variable, usual = systems.get(sys.platform, ("XDG_DATA_HOME", ".local/share"))
    return Path(os.environ.get(variable) or Path.home() / usual) / "mvhoi/projects"


def _is_old(path: Path) -> bool:
    return path.stat().st_mtime < time.time() - SPARE_SECONDS


def _tidy(folder: Path) -> None:
    """Remove uploads, tracks and products that have long been unused, and what a killed server left."""
    if not (folder / SETTINGS).exists():
        if any(map(_is_old, folder.glob(f"{VISITOR}-{ANY_VISITOR}"))):
            shutil.rmtree(folder)
    elif _is_old(folder / SETTINGS):
        project = Project.read(folder)
        used = {project.track_file, project.product_file, *((folder / name).parent for name in project.files)}
        for path in {*folder.glob(f"{FILES}/*"), *folder.glob(f"{MADE}/*"), *folder.glob(f"{RESULTS}/.*")} - used:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


class Library:
    """A visitor may open the projects that they made. An owner, who has shown `key`, may open all."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.key = folder.resolve(), secrets.token_urlsafe(16)
        self._withdrawn: set[Path] = set()
        self.folder.mkdir(PRIVATE, parents=True, exist_ok=True)
        for each in self.folder.iterdir():
            with suppress(InputError, OSError):
                _tidy(each)

    def _folders(self) -> list[Path]:
        return [file.parent for file in self.folder.glob(f"*/{SETTINGS}")]

    def admit_owner(self, visitor: str, key: str) -> None:
        if not secrets.compare_digest(key.encode(), self.key.encode()):
            raise InputError("that link is from an earlier run; open the one that mvhoi serve printed last")
        (self.folder / OWNERS).mkdir(PRIVATE, exist_ok=True)
        (self.folder / OWNERS / visitor).touch()

    def is_owner(self, visitor: str) -> bool:
        return (self.folder / OWNERS / visitor).exists()

    def _admits(self, folder: Path, visitor: str) -> bool:
        """Another program's folder may have a project.json too, and must not be offered for deletion."""
        return (folder / f"{VISITOR}-{visitor}").exists() or (self.is_owner(visitor) and (folder / FILES).is_dir())

    def folders_of(self, visitor: str) -> list[Path]:
        """The last changed first."""
        own = (folder for folder in self._folders() if self._admits(folder, visitor))
        return sorted(own, key=lambda folder: -(folder / SETTINGS).stat().st_mtime)

    def find(self, name: str, visitor: str) -> Path | None:
        folder = self.folder / name
        return folder if folder in self._folders() and self._admits(folder, visitor) else None

    def withdraw(self, folder: Path) -> None:
        """The first half of deleting a project, after which no request finds it."""
        (folder / SETTINGS).unlink()
        self._withdrawn.add(folder)

    def sweep(self, folder: Path) -> None:
        """The second half."""
        if folder in self._withdrawn and not (folder / SETTINGS).exists():
            shutil.rmtree(folder, ignore_errors=True)

    def new_folder(self, visitor: str) -> Path:
        (folder := self.folder / secrets.token_hex(6)).mkdir(PRIVATE)
        (folder / f"{VISITOR}-{visitor}").touch()
        return folder
