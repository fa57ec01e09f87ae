"""Sharing work among a CPU's cores. No other module starts a thread."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from threading import Event, Lock
from typing import Any, Generic, TypeVar

import cv2
from threadpoolctl import threadpool_limits

MOST_THREADS = 8  # The windows are too small to keep more busy.
Result = TypeVar("Result")
# For each job that this code is within, whether its caller has given up on it, as after an error or Ctrl-C.
_ABANDONED: ContextVar[tuple[Event, ...]] = ContextVar("abandoned", default=())


def threads() -> int:
    """As many as OMP_NUM_THREADS says, which launchers set when processes share a machine, or else one a core."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(wanted), 1) if wanted.isdecimal() else min(cv2.getNumberOfCPUs(), MOST_THREADS)


@contextmanager
def lone_blas() -> Iterator[None]:
    """For work on small matrices, where idle BLAS threads would spin on cores that other threads need."""
    with threadpool_limits(1, "blas"):
        yield


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it needs a pool of its own."""
    return ThreadPoolExecutor(count, "mvhoi")


class _Job(Generic[Result]):
    """It runs in the pool, unless its caller takes it first."""

    def __init__(self, work: Callable[[], Result], abandoned: Event) -> None:
        if any(flag.is_set() for flag in _ABANDONED.get()):
            raise CancelledError
        self._work, self._flags = work, (*_ABANDONED.get(), abandoned)
        self.future = _pool(threads(), os.getpid()).submit(self._run)

    def _run(self) -> Result:
        token = _ABANDONED.set(self._flags)
        try:
            return self._work()
        finally:
            _ABANDONED.reset(token)

    def take(self) -> None:
        if self.future.cancel():
            result, self.future = self._run(), Future()
            self.future.set_result(result)

    def collect(self) -> Result:
        """A job that was taken stays in the pool's queue for a while, and must not keep its pictures alive there."""
        result = self.future.result()
        del self._work
        self.future = Future()
        return result


def _in_order(works: Iterable[Callable[[], Result]], ahead: int) -> Iterator[Result]:
    if threads() == 1:
        yield from (work() for work in works)
        return
    pending, abandoned = deque[_Job[Result]](), Event()

    def oldest() -> Result:
        # Within a job, to wait would be to leave one of the pool's threads idle, or all of them for good.
        for job in pending if _ABANDONED.get() else [pending[0]]:
            if not pending[0].future.done():
                job.take()
        result = pending[0].collect()
        pending.popleft()
        return result

    try:
        for work in works:
            pending.append(_Job(work, abandoned))
            if len(pending) > ahead:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        if pending:
            abandoned.set()
        wait([job.future for job in pending if not job.future.cancel()])


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of jobs that run side by side."""
    return list(_in_order(jobs, len(jobs)))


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


def mapped(function: Callable[..., Result], *columns: Iterable[Any], ahead: int = 0) -> Iterator[Result]:
    """`map` on all cores. By default it works only a few items ahead, so that a stream stays a stream."""
    return _in_order((partial(function, *row) for row in zip(*columns, strict=True)), ahead or threads())


def pipelined(items: Iterator[Result], use: Callable[[Result], object]) -> None:
    """Use each item in turn while the next is being made. No more than two are in memory."""
    item = next(items, None)
    while item is not None:
        _, item = together(partial(use, item), partial(next, items, None))


def loaded_once(load: Callable[[str], Result]) -> Callable[[str], Result]:
    """A network's loader, which runs once for each device however many threads ask at the same time."""
    cached, lock = cache(load), Lock()

    def loader(device: str) -> Result:
        with lock:
            return cached(device)

    return loader
