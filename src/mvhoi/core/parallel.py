"""Sharing work among a CPU's cores. No other module starts a thread."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from operator import call
from threading import Lock
from typing import Any, Generic, TypeVar

import cv2
from threadpoolctl import threadpool_limits

MOST_THREADS = 8  # The windows are too small to keep more busy.
Result = TypeVar("Result")


def threads() -> int:
    """As many as OMP_NUM_THREADS says, which launchers set when processes share a machine, or else one a core."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(wanted), 1) if wanted.isdecimal() else min(cv2.getNumberOfCPUs(), MOST_THREADS)


@contextmanager
def lone_blas() -> Iterator[None]:
    """For work on small matrices, where idle BLAS threads would spin on cores that other threads need."""
    with threadpool_limits(1, "blas"):
        yield


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of jobs that run side by side."""
    with ThreadPoolExecutor(threads()) as pool:
        return list(pool.map(call, jobs))


class Background(AbstractContextManager["Background[Result]"], Generic[Result]):
    """A job that runs beside a `with` block, which waits for it as it ends."""

    def __init__(self, job: Callable[[], Result]) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._future = self._pool.submit(job)

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def check(self) -> None:
        """Raise the job's error, if it has failed."""
        if self._future.done():
            self._future.result()

    def result(self) -> Result:
        return self._future.result()


def mapped(function: Callable[..., Result], *columns: Iterable[Any]) -> Iterator[Result]:
    """`map` on all cores. It works only a few items ahead, so that a stream stays a stream."""
    count, pending = threads(), deque[Future[Result]]()
    with ThreadPoolExecutor(count) as pool:
        for row in zip(*columns, strict=True):
            pending.append(pool.submit(function, *row))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def loaded_once(load: Callable[[str], Result]) -> Callable[[str], Result]:
    """A network's loader, which runs once for each device however many threads ask at the same time."""
    cached, lock = cache(load), Lock()

    def loader(device: str) -> Result:
        with lock:
            return cached(device)

    return loader
