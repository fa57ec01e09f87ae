"""Running a table of swaps, in one process or in those of a launcher."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mvhoi.api import pipeline
from mvhoi.api.outputs import SheetOutputs
from mvhoi.api.products import build_product
from mvhoi.api.sheet import contact_sheet
from mvhoi.apps.batch.jobs import Job, read_jobs
from mvhoi.apps.batch.results import Outcome, Result, write_page, write_table
from mvhoi.apps.batch.store import Store
from mvhoi.core.devices import pick_device
from mvhoi.core.errors import MvhoiError, needing_extra
from mvhoi.core.progress import Progress
from mvhoi.core.types import Track
from mvhoi.media.clip import Clip
from mvhoi.media.delivery import check_delivery
from mvhoi.media.files import File, user_path
from mvhoi.media.storage import load_product, load_track
from mvhoi.media.tables import read_table


def _sheet(job: Job, track: Track, finished: Path) -> Image.Image:
    if isinstance(job.outputs, SheetOutputs):
        with Image.open(finished) as preview:
            return preview.copy()
    return contact_sheet(track, Clip.open(job.video).frame, Clip.open(finished).frame)


def _swap(job: Job, store: Store, overwrite: bool, device: str, log: Progress) -> Outcome:
    files = job.outputs.files
    if all(store.made_for(path) == job.key for path in files):
        return Outcome("skipped", str(job.outputs.video), [], *store.verdict_of(job.key))

    def check() -> None:
        replace(job.outputs, overwrite=True).check(job.inputs)
        for path in files:
            check_delivery(path, (), overwrite or job.outputs.overwrite or store.made_for(path) is not None)

    check()
    where: dict[str, Any] = {"device": job.device or device, "progress": log}
    product = store.once(
        f"{job.product_key}.product", partial(build_product, job.photos, shape=job.shape, **where), load_product
    )
    analyse = partial(pipeline.analyse_clip, job.video, **job.tracking, **where)
    track = load_track(job.track) if job.track else store.once(f"{job.track_key}.track", analyse, load_track)
    with job.outputs.staged() as staged:
        written: dict[str, Any] = {name: getattr(staged, name) for name in ("layer", "keep", "passes", "prores")}
        written["preview" if isinstance(job.outputs, SheetOutputs) else "output"] = staged.video
        report = pipeline.swap(job.video, product, track=track, overwrite=True, **written, **job.swapping, **where)
        check()
        store.keep_verdict(job.key, report.verdict, report.problems, _sheet(job, track, staged.video))
        for finished, path in zip(staged.files, files, strict=True):
            store.deliver(finished, path, job.key)
    return Outcome("done", str(job.outputs.video), [] if job.quiet else log.notes, report.verdict, report.problems)


def _outcome(job: Job | str, store: Store, overwrite: bool, device: str, show: bool) -> Outcome:
    if isinstance(job, str):
        return Outcome("failed", job)
    try:
        with store.lock_for(job.outputs.video):
            return _swap(job, store, overwrite, device, Progress(show and not job.quiet))
    except (MvhoiError, OSError) as error:
        return Outcome("failed", str(error))
    except Exception as error:  # A bug that one row meets must not stop the others.
        return Outcome("failed", f"mvhoi itself failed: {error!r}")


@contextmanager
def _shared(outcomes: dict[int, Outcome], processes: int) -> Iterator[None]:
    """Each process gets every outcome as the block ends. A launcher would kill the rest if one failed early."""
    if processes == 1:
        yield
        return
    with needing_extra("gpu"):
        from torch import distributed

    distributed.init_process_group("gloo", timeout=timedelta(days=7))
    yield
    everyone: list[Any] = [None] * processes
    distributed.all_gather_object(everyone, outcomes)
    distributed.destroy_process_group()
    for theirs in everyone:
        outcomes.update(theirs)


def _own_device(name: str | None, log: Progress) -> str:
    if (device := pick_device(name, log.note)) != "cuda":
        return device
    import torch

    return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def _write_results(table: Path, results: list[Result], store: Store, log: Progress) -> None:
    """Beside the table. A file that someone has annotated is theirs now, and the next free name is taken."""
    for suffix, write in (".csv", write_table), (".html", partial(write_page, title=table.name)):
        names = (table.with_name(f"{table.stem}-results{f'-{n}' * (n > 1)}{suffix}") for n in count(1))
        with store.lock_for(table):
            path = next(name for name in names if not os.path.lexists(name) or store.made_for(name))
            try:
                write(results, finished := store.folder / f"results{suffix}")
                store.deliver(finished, path, "results")
                log.note(f"the results are in {path}")
            except OSError as error:  # Windows locks a table while a spreadsheet has it open.
                log.note(f"{path} could not be written: {error.strerror}")


def run_batch(
    table: File, *, overwrite: bool = False, device: str | None = None, progress: bool = False
) -> dict[int, Outcome]:
    """Swap each row of a table that is not done already, and return the outcomes by row number."""
    table, log, processes = user_path(table), Progress(progress), int(os.environ.get("WORLD_SIZE", 1))
    rows = read_table(table, ["video"])
    jobs, processor = read_jobs(table, rows), _own_device(device, log)
    store, outcomes = Store(table), dict[int, Outcome]()
    # A process takes a clip's rows together, so that few wait for another's tracking.
    order = sorted(jobs, key=lambda number: getattr(jobs[number], "track_key", ""))
    with _shared(outcomes, processes):
        for number in sorted(np.array_split(np.array(order), processes)[rank()].tolist()):
            outcomes[number] = _outcome(jobs[number], store, overwrite, processor, progress and processes == 1)
            log.note(f"row {number} {outcomes[number].state}: {outcomes[number].message}")
    sound = {number: job for number, job in jobs.items() if isinstance(job, Job)}
    if rank() == 0:
        sheets = {number: store.sheet_of(job.key) for number, job in sound.items() if outcomes[number].verdict}
        _write_results(table, [Result(n, row, outcomes[n], sheets.get(n)) for n, row in rows.items()], store, log)
        if len(sound) == len(jobs):
            store.keep_only(sound.values())
    return dict(sorted(outcomes.items()))
