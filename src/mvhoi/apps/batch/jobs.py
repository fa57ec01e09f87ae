"""The rows of a batch's table."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mvhoi.api.arguments import with_project
from mvhoi.api.outputs import Outputs, SheetOutputs
from mvhoi.api.pipeline import files_of
from mvhoi.api.products import ProductFiles
from mvhoi.apps.batch.columns import WEIGHTS, Row, check_spelling, options_in
from mvhoi.core.errors import InputError
from mvhoi.core.parsing import pointed_out
from mvhoi.media.edits import read_edits
from mvhoi.media.files import path_in_table
from mvhoi.media.identity import cache_key, content_digest, weights_key
from mvhoi.media.patterns import files_at, is_sequence, output_for


@dataclass(frozen=True, eq=False)
class Job:
    video: Path
    photos: list[Path]  # or a mesh, or a saved product
    shape: str | None
    outputs: Outputs
    track: Path | None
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


def _files(*paths: Path | None) -> list[Path]:
    for path in (path for path in paths if path and not path.exists() and not any(map(Path.exists, files_at(path)))):
        raise InputError(f"{path} does not exist")
    return files_of(*paths)


def _by_content(options: dict[str, Any]) -> dict[str, Any]:
    """Options with each source of weights replaced by its key."""

    def keys(sources: Any) -> list[str]:
        return [weights_key(source) for source in (sources if isinstance(sources, list) else [sources])]

    return {name: keys(value) if name in WEIGHTS else value for name, value in options.items()}


def _outputs(row: Row, folder: Path, options: dict[str, Any]) -> Outputs:
    """Their options are taken out of `options`."""
    written = {name: options.pop(name) for name in options.keys() & {"layer", "keep", "prores", "overwrite", "passes"}}
    if "preview" in options:
        return SheetOutputs(options.pop("preview"), overwrite=written.get("overwrite", False))
    if "output" not in row:
        raise InputError("output is empty")
    return Outputs(output_for(options["video"], path_in_table(row["output"], folder)), **written)


def _job(row: Row, folder: Path, digest: Callable[[Path], str]) -> Job:
    if "video" not in row:
        raise InputError("video is empty")
    photos = [path_in_table(cell, folder) for cell in row["photos"].split("|")] if "photos" in row else None
    options = {"video": path_in_table(row["video"], folder), "photos": photos} | pointed_out(row)
    options = with_project(options | options_in(row, folder))
    outputs, video = _outputs(row, folder, options), options.pop("video")
    product, device, quiet = (
        ProductFiles.of(options.pop("photos"), options.pop("shape", None)),
        options.pop("device", None),
        options.pop("quiet", False),
    )
    tracking = {name: options.pop(name, None) for name in ("click", "exclude", "box", "at")}
    mask, track, edits_file = options.pop("mask", None), options.pop("track", None), options.pop("edits", None)
    if track and (mask or any(value is not None for value in tracking.values())):
        raise InputError("a track already says where the object is; leave out x, y, click, exclude, box, mask and at")
    edits, footage, inputs = read_edits(edits_file), _files(video, mask, track), product.inputs
    tracking |= {name: options[name] for name in ("start", "end") if name in options}
    if options.get("prior", "rigid") == "rigid" and "motion_encoder" in options:
        tracking["motion_encoder"] = options["motion_encoder"]
    track_key = _key([*map(digest, footage)], _by_content(tracking))
    # A photo's name tells its side.
    product_key = _key([(photo.name, digest(photo)) for photo in inputs], *filter(None, [product.form]))
    corrections = edits.without_folders().as_json(), [*map(digest, elements := _files(*edits.files))]
    names = [path.name for path in files_at(video) if is_sequence(video)]  # They give the frame numbers.
    key = _key(track_key, product_key, _by_content(options), outputs.prores, corrections, *names)
    inputs = [*footage, *inputs, *elements, *[edits_file] * isinstance(edits_file, Path)]
    tracking, options = tracking | {"mask": mask}, options | ({"edits": edits} if edits_file else {})
    keys = track_key, product_key, key
    return Job(video, product.paths, product.form, outputs, track, tracking, options, device, quiet, inputs, *keys)


def _place(path: Path) -> str:
    """The same for two names of one file. Some file systems take no notice of letter case."""
    return str(path.resolve()).casefold()


def _named_inputs(row: Row, folder: Path) -> Iterator[Path]:
    for name in row.keys() & {"video", "mask", "track", "edits"}:
        with suppress(InputError):
            yield path_in_table(row[name], folder)


def read_jobs(table: Path, rows: Mapping[int, Row]) -> dict[int, Job | str]:
    """Each row's job, or why it cannot be done. Paths are relative to the table."""
    jobs, digest = dict[int, Job | str](), cache(content_digest)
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
            elif read & set(map(_place, files_at(path))):
                jobs[number] = f"{path} is one of the inputs; choose another output"
    return jobs
