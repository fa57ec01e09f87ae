"""Inner loops, compiled by Numba on first use."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(fastmath: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function to run without the GIL, and keep the result on disk if there is anywhere to keep it."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return njit(function, cache=True, fastmath=fastmath, nogil=True)
        except RuntimeError:  # Both the install and the user's cache are read-only.
            return njit(function, fastmath=fastmath, nogil=True)

    return compiled
