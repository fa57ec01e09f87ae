"""Inner loops, compiled by Numba on first use."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function to run without the GIL, and keep the result on disk if there is anywhere to keep it."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return njit(function, cache=True, nogil=True, **options)
        except RuntimeError:  # Both the install and the user's cache are read-only.
            return njit(function, nogil=True, **options)

    return compiled
