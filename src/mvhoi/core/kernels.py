"""Inner loops, compiled by Numba on first use.

A first run waits for that, so kernels are written to compile quickly: with loops over scalars, on arrays that their
callers allocate. One assignment of an array to a slice costs seconds, as the text of its error is compiled too.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event
from typing import Any

from numba import njit
from numba.core.sigutils import normalize_signature
from numba.extending import register_jitable

from mvhoi.core.parallel import Background

Decorator = Callable[[Callable[..., Any]], Any]
FORESEEN: dict[Any, tuple[Any, ...]] = {}  # The types that a swap calls each kernel with.


def kernel(usual: str | None = None, **options: Any) -> Decorator:
    """Compile a function to run without the GIL, and keep the result on disk if there is anywhere to keep it.

    `usual` are the types of its arguments in a swap, in Numba's notation, for `compiling_ahead`. Others work too.
    """

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            dispatcher = njit(function, cache=True, nogil=True, **options)
        except RuntimeError:  # Both the install and the user's cache are read-only.
            dispatcher = njit(function, nogil=True, **options)
        if usual:
            FORESEEN[dispatcher] = normalize_signature(f"({usual},)")[0]
        return dispatcher

    return compiled


def subroutine(**options: Any) -> Decorator:
    """For a function that only kernels call. It needs no entry from Python, and is not compiled anew for a literal."""
    return register_jitable(nogil=True, **options)


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Compile or load the kernels imported so far, while the block waits for downloads, files and networks."""
    ended = Event()

    def compile_all() -> None:
        for dispatcher, types in list(FORESEEN.items()):
            if not ended.is_set():
                dispatcher.compile(types)

    with Background(compile_all):
        try:
            yield
        finally:
            ended.set()
