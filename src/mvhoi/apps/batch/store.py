"""What a batch keeps between its rows, its processes and its runs: tracks, products, verdicts, and its own outputs."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from PIL import Image, ImageOps

from mvhoi.api.verdict import VERDICTS, Problem
from mvhoi.apps.batch.jobs import Job
from mvhoi.core.errors import InputError, MvhoiError
from mvhoi.core.types import Product, Track
from mvhoi.media.delivery import deliver
from mvhoi.media.files import whole_file
from mvhoi.media.identity import output_digest
from mvhoi.media.storage import save

VERSION = 2
# How each version of the record knows a file, from the latest back.
IDENTITIES: dict[int, Callable[[Path], object]] = {
    2: output_digest,
    1: lambda path: [path.stat().st_size, path.stat().st_mtime_ns],
}
VERDICT, SHEET, SHEET_SIZE = ".verdict-1.json", ".sheet.jpg", (1200, 400)
Kept = TypeVar("Kept", Track, Product)


class Store:
    def __init__(self, table: Path) -> None:
        self._table, self.folder = table, table.with_name(f".{table.name}.mvhoi")
        self._refused: dict[str, MvhoiError] = {}
        self.folder.mkdir(exist_ok=True)

    def once(self, name: str, make: Callable[[], Kept], load: Callable[[Path], Kept]) -> Kept:
        """The first process to need it makes it, and the others wait."""
        if name in self._refused:
            raise self._refused[name]
        with FileLock(self.folder / f"{name}.lock"):
            with suppress(InputError):
                return load(self.folder / name)
            try:
                made = make()
            except MvhoiError as error:
                self._refused[name] = error
                raise
            save(made, self.folder / name, overwrite=True)
            return made

    def _record(self, output: Path, version: int = VERSION) -> Path:
        place = os.path.relpath(output, self._table.parent)
        return self.folder / f"{hashlib.sha256(os.fsencode(place)).hexdigest()[:24]}.v{version}.json"

    def lock_for(self, output: Path) -> FileLock:
        """Another run of the table waits for this, and then finds the row done."""
        return FileLock(self._record(output).with_suffix(".lock"))

    def made_for(self, output: Path) -> str | None:
        """The key of the job that wrote a file, if a batch did and nobody has changed the file since."""
        for version, identify in IDENTITIES.items():
            with suppress(OSError, ValueError, AttributeError):  # A missing or damaged record vouches for nothing.
                known = json.loads(self._record(output, version).read_text(encoding="utf-8"))
                identity = identify(output.resolve())
                return next((key for key, its in known.items() if its == identity), None)
        return None

    def deliver(self, finished: Path, output: Path, key: str) -> None:
        """The record names both the old file and the new, so that it is true wherever a kill strikes."""
        known = {old: output_digest(output.resolve())} if (old := self.made_for(output)) else {}
        with whole_file(self._record(output), overwrite=True) as partial:
            # The new comes first, in case both jobs gave the same bytes.
            partial.write_text(json.dumps({key: ""} | known | {key: output_digest(finished)}), encoding="utf-8")
        deliver(finished, output)

    def keep_verdict(self, key: str, verdict: str, problems: list[Problem], sheet: Image.Image) -> None:
        with whole_file(self.folder / f"{key}{SHEET}", overwrite=True) as partial:
            ImageOps.contain(sheet, SHEET_SIZE).save(partial)
        with whole_file(self.folder / f"{key}{VERDICT}", overwrite=True) as partial:
            partial.write_text(json.dumps([verdict, problems], default=asdict), encoding="utf-8")

    def verdict_of(self, key: str) -> tuple[str | None, list[Problem]]:
        with suppress(OSError, ValueError, TypeError, KeyError):
            verdict, problems = json.loads((self.folder / f"{key}{VERDICT}").read_bytes())
            found = [Problem(**one | {"frames": [*map(tuple, one["frames"])]}) for one in problems]
            return VERDICTS[VERDICTS.index(verdict)], found
        return None, []

    def sheet_of(self, key: str) -> Path | None:
        return path if (path := self.folder / f"{key}{SHEET}").is_file() else None

    def keep_only(self, jobs: Iterable[Job]) -> None:
        keys = {key for job in jobs for key in (job.track_key, job.product_key, job.key)}
        for path in (
            path for kind in (".track*", ".product*", VERDICT, SHEET) for path in self.folder.glob(f"*{kind}")
        ):
            if path.name.partition(".")[0] not in keys:
                path.unlink(missing_ok=True)
