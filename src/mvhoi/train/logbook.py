"""Progress as plain lines, for a job whose output goes to a file or a pipe, where no bar is drawn."""

import math
import sys
import time
from datetime import timedelta

INTERVAL = 30  # Seconds between lines.


class Logbook:
    def __init__(self, show: bool, title: str, first: int, total: int) -> None:
        """`first` of the `total` items were done before."""
        self._show, self._title, self._first, self._total = show and not sys.stderr.isatty(), title, first, total
        self._began, self._written = time.monotonic(), -math.inf

    def reached(self, done: int, **figures: float) -> None:
        """The first and the last item always get a line."""
        now = time.monotonic()
        if self._show and (done == self._total or now - self._written >= INTERVAL):
            left = timedelta(seconds=round((now - self._began) / (done - self._first) * (self._total - done)))
            parts = [f"{done} of {self._total}", *(f"{name} {value:.4g}" for name, value in figures.items())]
            print(f"{self._title}: {', '.join(parts)}, {left} left", file=sys.stderr, flush=True)
            self._written = now
