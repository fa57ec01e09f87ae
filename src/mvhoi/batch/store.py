"""What a batch keeps between its rows, its processes and its runs: tracks, products, and which outputs are its own."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from mvhoi.batch.jobs import Job, stamp
from mvhoi.errors import InputError, MvhoiError
from mvhoi.media.files import whole_file
from mvhoi.storage import save
from mvhoi.types import Product, Track

VERSION = 1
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

    def _record(self, job: Job) -> Path:
        place = os.path.relpath(job.output, self._table.parent)
        return self.folder / f"{hashlib.sha256(os.fsencode(place)).hexdigest()[:24]}.v{VERSION}.json"

    def made_for(self, job: Job) -> str | None:
        """The key of the job that wrote its output, if a batch did and nobody has changed the file since."""
        if not (job.output.is_file() and self._record(job).is_file()):
            return None
        stamps = json.loads(self._record(job).read_text(encoding="utf-8"))
        return next((key for key, its in stamps.items() if its == stamp(job.output)), None)

    def deliver(self, job: Job, finished: Path) -> None:
        """The record names both the old file and the new, so that it is true wherever a kill strikes."""
        stamps = {key: stamp(job.output)} if (key := self.made_for(job)) else {}
        with whole_file(self._record(job), overwrite=True) as partial:
            partial.write_text(json.dumps(stamps | {job.key: stamp(finished)}), encoding="utf-8")
        finished.replace(job.output)

    def keep_only(self, jobs: Iterable[Job]) -> None:
        keys = {key for job in jobs for key in (job.track_key, job.product_key)}
        for path in (*self.folder.glob("*.track*"), *self.folder.glob("*.product*")):
            if path.name.partition(".")[0] not in keys:
                path.unlink(missing_ok=True)
