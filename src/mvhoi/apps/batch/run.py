"""Running a table of swaps, in one process or in those of a launcher."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import Any, Literal

import numpy as np

from mvhoi.api import pipeline
from mvhoi.api.products import build_product
from mvhoi.apps.batch.jobs import Job, read_jobs
from mvhoi.apps.batch.store import Store
from mvhoi.core.devices import pick_device
from mvhoi.core.errors import MvhoiError
from mvhoi.core.progress import Progress
from mvhoi.media.delivery import check_delivery
from mvhoi.media.files import File, user_path
from mvhoi.media.storage import load_product, load_track


@dataclass(frozen=True)
class Outcome:
    state: Literal["done", "skipped", "failed"]
    message: str  # the output's path, or why there is none
    notes: list[str] = field(default_factory=list)


def _swap(job: Job, store: Store, overwrite: bool, device: str, log: Progress) -> Outcome:
    files = job.outputs.files
    if all(store.made_for(path) == job.key for path in files):
        return Outcome("skipped", str(job.outputs.video))

    def check() -> None:
        replace(job.outputs, overwrite=True).check(job.inputs)
        for path in files:
            check_delivery(path, (), overwrite or job.outputs.overwrite or store.made_for(path) is not None)

    check()
    where: dict[str, Any] = {"device": job.device or device, "progress": log}
    product = store.once(
        f"{job.product_key}.product", partial(build_product, job.photos, shape=job.shape, **where), load_product
    )
    track = store.once(
        f"{job.track_key}.track", partial(pipeline.analyse_clip, job.video, **job.tracking, **where), load_track
    )
    with job.outputs.staged() as staged:
        written: dict[str, Any] = {name: getattr(staged, name) for name in ("layer", "keep", "passes", "prores")}
        pipeline.swap(job.video, product, staged.video, track=track, overwrite=True, **written, **job.swapping, **where)
        check()
        for finished, path in zip(staged.files, files, strict=True):
            store.deliver(finished, path, job.key)
    return Outcome("done", str(job.outputs.video), [] if job.quiet else log.notes)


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


def run_batch(
    table: File, *, overwrite: bool = False, device: str | None = None, progress: bool = False
) -> dict[int, Outcome]:
    """Swap each row of a table that is not done already, and return the outcomes by row number."""
    table, log, processes = user_path(table), Progress(progress), int(os.environ.get("WORLD_SIZE", 1))
    jobs, processor = read_jobs(table), _own_device(device, log)
    store, outcomes = Store(table), dict[int, Outcome]()
    # A process takes a clip's rows together, so that few wait for another's tracking.
    order = sorted(jobs, key=lambda number: getattr(jobs[number], "track_key", ""))
    with _shared(outcomes, processes):
        for number in sorted(np.array_split(np.array(order), processes)[rank()].tolist()):
            outcomes[number] = _outcome(jobs[number], store, overwrite, processor, progress and processes == 1)
            log.note(f"row {number} {outcomes[number].state}: {outcomes[number].message}")
    if rank() == 0 and all(isinstance(job, Job) for job in jobs.values()):
        store.keep_only(job for job in jobs.values() if isinstance(job, Job))
    return dict(sorted(outcomes.items()))
