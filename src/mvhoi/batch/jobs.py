"""The rows of a batch's table."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mvhoi.errors import InputError
from mvhoi.media.files import pictures_in
from mvhoi.media.photos import find_photos
from mvhoi.media.tables import read_table
from mvhoi.parsing import parse_number, parse_numbers, parse_time, pointed_out

REQUIRED = "video", "photos", "output"
COLUMNS = *REQUIRED, "click", "x", "y", "box", "mask", "at", "start", "end", "turn", "scale", "offset", "prior"


def stamp(path: Path) -> list[int]:
    """It changes when a file does."""
    return [path.stat().st_size, path.stat().st_mtime_ns]


def _key(*facts: object) -> str:
    return hashlib.sha256(repr((version("mvhoi"), facts)).encode()).hexdigest()[:24]


def _stamps(paths: list[Path]) -> list[tuple[str, list[int]]]:
    return [(path.name, stamp(path)) for path in paths]


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    return pictures_in(path) if path.is_dir() else [path]


@dataclass(frozen=True, eq=False)
class Job:
    video: Path
    photos: list[Path]
    output: Path
    tracking: dict[str, Any]  # for `analyse_clip`
    swapping: dict[str, Any]  # for `swap`
    inputs: list[Path]
    track_key: str  # the same for jobs that can share a track
    product_key: str

    @property
    def key(self) -> str:
        """It changes with anything that the output depends on."""
        return _key(self.track_key, self.product_key, self.swapping)


def _path(folder: Path, text: str) -> Path:
    return folder / text.strip().replace("\\", "/")


def _place(path: Path) -> str:
    """The same for two names of one file. Some file systems take no notice of letter case."""
    return str(path.resolve()).casefold()


def _job(row: dict[str, str], folder: Path) -> Job:
    if missing := [name for name in REQUIRED if name not in row]:
        raise InputError(f"{missing[0]} is empty")
    path = partial(_path, folder)
    video, mask = path(row["video"]), path(row["mask"]) if "mask" in row else None
    photos = find_photos([path(text) for text in row["photos"].split("|")])
    footage = _files(video) + (_files(mask) if mask else [])
    times: dict[str, Any] = {name: parse_time(row[name], name) for name in ("start", "end") if name in row}
    swapping: dict[str, Any] = {name: parse_number(row[name], name) for name in ("turn", "scale") if name in row}
    swapping |= {"offset": parse_numbers(row.get("offset", "0,0"), "offset", "X,Y")}
    swapping |= {"prior": row.get("prior", "rigid").casefold(), **times}
    pointed = pointed_out(row) | times
    keys = _key(_stamps(footage), pointed), _key(_stamps(photos))
    return Job(video, photos, path(row["output"]), pointed | {"mask": mask}, swapping, footage + photos, *keys)


def read_jobs(table: Path) -> dict[int, Job | str]:
    """Each row's job, or why it cannot be done. Paths are relative to the table."""
    rows, jobs = read_table(table, REQUIRED), dict[int, Job | str]()
    # A shop's own columns are left alone, but a misspelling of ours would silently give another result.
    for name in sorted({name for row in rows.values() for name in row} - set(COLUMNS)):
        if meant := get_close_matches(name, COLUMNS, cutoff=0.8):
            raise InputError(f"{table} has a column {name}; name it {meant[0]}, or something unlike that")
    for number, row in rows.items():
        try:
            jobs[number] = _job(row, table.parent)
        except (InputError, OSError, ValueError) as error:
            jobs[number] = str(error)
    sound = {number: job for number, job in jobs.items() if isinstance(job, Job)}
    places = {number: _place(job.output) for number, job in sound.items()}
    # What a failed row was to read is the user's too.
    named = [_path(table.parent, row[name]) for row in rows.values() for name in row.keys() & {"video", "mask"}]
    read = set(map(_place, [*named, *(path for job in sound.values() for path in job.inputs)]))
    written = Counter(places.values())
    for number, place in places.items():
        if written[place] > 1:
            jobs[number] = f"{sound[number].output} is the output of another row too"
        elif place in read:
            jobs[number] = f"{sound[number].output} is one of the inputs; choose another output"
    return jobs
