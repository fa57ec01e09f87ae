"""Running a table of swaps, in one process or in those of a launcher."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mvhoi import pipeline
from mvhoi.batch.jobs import Job, read_jobs
from mvhoi.batch.store import Store
from mvhoi.devices import pick_device
from mvhoi.errors import MvhoiError
from mvhoi.media.files import check_output
from mvhoi.media.writer import container_for
from mvhoi.progress import Progress
from mvhoi.storage import load_product, load_track


@dataclass(frozen=True)
class Outcome:
    state: Literal["done", "skipped", "failed"]
    message: str  # the output's path, or why there is none
    notes: list[str] = field(default_factory=list)


def _swap(job: Job, store: Store, overwrite: bool, device: str, log: Progress) -> Outcome:
    if (made_for := store.made_for(job)) == job.key:
        return Outcome("skipped", str(job.output))
    container_for(job.output)
    check = partial(check_output, job.output, job.inputs, overwrite or made_for is not None)
    check()
    where: dict[str, Any] = {"device": device, "progress": log}
    product = store.once(
        f"{job.product_key}.product", partial(pipeline.build_product, job.photos, **where), load_product
    )
    track = store.once(
        f"{job.track_key}.track", partial(pipeline.analyse_clip, job.video, **job.tracking, **where), load_track
    )
    finished = job.output.with_name(f".mvhoi-{job.output.name}")
    try:
        pipeline.swap(job.video, product, finished, track=track, overwrite=True, **job.swapping, **where)
        check()
        store.deliver(job, finished)
    finally:
        finished.unlink(missing_ok=True)
    return Outcome("done", str(job.output), log.notes)


def _outcome(job: Job | str, store: Store, overwrite: bool, device: str, show: bool) -> Outcome:
    if isinstance(job, str):
        return Outcome("failed", job)
    try:
        return _swap(job, store, overwrite, device, Progress(show))
    except (MvhoiError, OSError) as error:
        return Outcome("failed", str(error))
    except Exception as error:  # Nor may a fault of ours in one row stop the night's others.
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


def _own_device(name: str | None) -> str:
    if (device := pick_device(name)) != "cuda":
        return device
    import torch

    return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def run_batch(
    table: pipeline.File, *, overwrite: bool = False, device: str | None = None, progress: bool = False
) -> dict[int, Outcome]:
    """Swap each row of a table that is not done already, and return the outcomes by row number."""
    jobs, processes, processor = read_jobs(Path(table)), int(os.environ.get("WORLD_SIZE", 1)), _own_device(device)
    store, log, outcomes = Store(Path(table)), Progress(progress), dict[int, Outcome]()
    # A process takes a clip's rows together, so that few wait for another's tracking.
    order = sorted(jobs, key=lambda number: getattr(jobs[number], "track_key", ""))
    with _shared(outcomes, processes):
        for number in sorted(np.array_split(np.array(order), processes)[rank()].tolist()):
            outcomes[number] = _outcome(jobs[number], store, overwrite, processor, progress and processes == 1)
            log.note(f"row {number} {outcomes[number].state}: {outcomes[number].message}")
    if rank() == 0 and all(isinstance(job, Job) for job in jobs.values()):
        store.keep_only(job for job in jobs.values() if isinstance(job, Job))
    return dict(sorted(outcomes.items()))
