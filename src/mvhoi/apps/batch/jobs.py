"""The rows of a batch's table."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mvhoi.api.outputs import Outputs
from mvhoi.api.products import ProductFiles
from mvhoi.apps.batch.columns import REQUIRED, WEIGHTS, Row, check_spelling, options_in
from mvhoi.core.errors import InputError
from mvhoi.core.parsing import pointed_out
from mvhoi.media.files import path_in_table, pictures_in
from mvhoi.media.identity import cache_key, content_digest, weights_key
from mvhoi.media.tables import read_table


@dataclass(frozen=True, eq=False)
class Job:
    video: Path
    photos: list[Path]  # or a mesh, or a saved product
    shape: str | None
    outputs: Outputs
    tracking: dict[str, Any]  # for `analyse_clip`
    swapping: dict[str, Any]  # for `swap`
    device: str | None
    quiet: bool
    inputs: list[Path]
    track_key: str  # the same for jobs that can share a track
    product_key: str
    key: str  # changes with anything that the outputs depend on


def _key(*facts: object) -> str:
    return cache_key((), version("mvhoi"), *facts)


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    return pictures_in(path) if path.is_dir() else [path]


def _by_content(options: dict[str, Any]) -> dict[str, Any]:
    """Options with each source of weights replaced by its key."""

    def keys(sources: Any) -> list[str]:
        return [weights_key(source) for source in (sources if isinstance(sources, list) else [sources])]

    return {name: keys(value) if name in WEIGHTS else value for name, value in options.items()}


def _job(row: Row, folder: Path, digest: Callable[[Path], str]) -> Job:
    if missing := [name for name in REQUIRED if name not in row]:
        raise InputError(f"{missing[0]} is empty")
    options, video = options_in(row, folder), path_in_table(row["video"], folder)
    product = ProductFiles.of(
        [path_in_table(cell, folder) for cell in row["photos"].split("|")], options.pop("shape", None)
    )
    photos = product.inputs
    mask, device, quiet = options.pop("mask", None), options.pop("device", None), options.pop("quiet", False)
    files = path_in_table(row["output"], folder), options.pop("layer", None), options.pop("keep", None)
    outputs = Outputs(*files, options.pop("prores", False), options.pop("overwrite", False))
    footage = _files(video) + (_files(mask) if mask else [])
    tracking = pointed_out(row) | {name: options[name] for name in ("start", "end") if name in options}
    if options.get("prior", "rigid") == "rigid" and "motion_encoder" in options:
        tracking["motion_encoder"] = options["motion_encoder"]
    track_key = _key([*map(digest, footage)], _by_content(tracking))
    # A photo's name tells its side.
    product_key = _key([(photo.name, digest(photo)) for photo in photos], *filter(None, [product.form]))
    key = _key(track_key, product_key, _by_content(options), outputs.prores)
    inputs, keys = footage + photos, (track_key, product_key, key)
    return Job(
        video, product.paths, product.form, outputs, tracking | {"mask": mask}, options, device, quiet, inputs, *keys
    )


def _place(path: Path) -> str:
    """The same for two names of one file. Some file systems take no notice of letter case."""
    return str(path.resolve()).casefold()


def _named_inputs(row: Row, folder: Path) -> Iterator[Path]:
    for name in row.keys() & {"video", "mask"}:
        with suppress(InputError):
            yield path_in_table(row[name], folder)


def read_jobs(table: Path) -> dict[int, Job | str]:
    """Each row's job, or why it cannot be done. Paths are relative to the table."""
    rows, jobs, digest = read_table(table, REQUIRED), dict[int, Job | str](), cache(content_digest)
    check_spelling(rows.values(), table)
    for number, row in rows.items():
        try:
            jobs[number] = _job(row, table.parent, digest)
        except (InputError, OSError, ValueError) as error:
            jobs[number] = str(error)
    sound = {number: job for number, job in jobs.items() if isinstance(job, Job)}
    # A failed row's inputs must not be overwritten either.
    named = [path for row in rows.values() for path in _named_inputs(row, table.parent)]
    read = set(map(_place, [*named, *(path for job in sound.values() for path in job.inputs)]))
    written = Counter(place for job in sound.values() for place in set(map(_place, job.outputs.files)))
    for number, job in sound.items():
        for path in reversed(job.outputs.files):
            if written[_place(path)] > 1:
                jobs[number] = f"{path} is the output of another row too"
            elif _place(path) in read:
                jobs[number] = f"{path} is one of the inputs; choose another output"
    return jobs
