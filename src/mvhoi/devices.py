"""Where networks run, and how work is shared among a CPU's cores."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from ctypes.util import find_library
from operator import call
from typing import Any, TypeVar

import cv2
from threadpoolctl import threadpool_limits

from mvhoi.errors import InputError, first_line

MOST_THREADS = 8  # The windows are too small to keep more busy.
Result = TypeVar("Result")


def pick_device(name: str | None, note: Callable[[str], object] = warnings.warn) -> str:
    """The named device, or else a CUDA GPU if there is one that works. `note` is told of one that does not."""
    # PyTorch takes seconds to import, and the default swap on a CPU does without it.
    if name == "cpu" or (name is None and not find_library("nvcuda" if os.name == "nt" else "cuda")):
        return "cpu"
    import torch

    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        # A card that is full, or too old for this build of PyTorch, is listed but fails at its first kernel.
        probe = torch.ones(1, 1, 8, 8, device=device)
        torch.nn.functional.conv2d(probe @ probe, probe).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        if name is not None:
            raise InputError(f"device {name!r} is not available here: {first_line(error)}") from error
        note(f"the GPU cannot be used ({first_line(error)}), so the CPU is used instead")
        return "cpu"
    return "cpu" if device.type == "cpu" else str(device)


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
