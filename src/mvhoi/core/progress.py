"""Progress bars, notes to the user, and the time that each stage took."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich import progress as bars
from rich.console import Console

Item = TypeVar("Item")
Watcher = Callable[[str, float], object]  # It is told a stage and its share done, and stops the job by raising.


class Progress:
    """Follows one job. It draws on stderr if `show` is set, and always keeps the seconds and the notes."""

    def __init__(self, show: bool = False) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.notes: list[str] = []
        self._console = Console(stderr=True, quiet=not show)
        self._watchers: list[Watcher] = []
        self._advance: Callable[[float], None] | None = None  # of the latest bar

    @classmethod
    def of(cls, given: "bool | Progress") -> "Progress":
        return given if isinstance(given, Progress) else cls(given)

    def note(self, message: str) -> None:
        self.notes.append(message)
        self._console.print(f"note: {message}", markup=False, highlight=False, emoji=False, soft_wrap=True)

    @contextmanager
    def watched(self, watcher: Watcher) -> Iterator[None]:
        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - began

    def timed_items(self, stage: str, items: Iterator[Item]) -> Iterator[Item]:
        """Count the time that a generator takes, and not that of the loop over it."""

        def following() -> Item | None:
            with self.timed(stage):
                return next(items, None)

        return iter(following, None)

    def counted(self, items: Iterable[Item]) -> Iterator[Item]:
        """Advance the bar by one for each item."""
        for item in items:
            if self._advance:
                self._advance(1)
            yield item

    @contextmanager
    def bar(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        """Show a bar, and yield the function that advances it."""
        columns = bars.TextColumn(f"{title:<10}"), bars.BarColumn(), bars.TaskProgressColumn()
        clock = bars.TimeRemainingColumn(elapsed_when_finished=True)
        with bars.Progress(*columns, clock, console=self._console, disable=not self._console.is_terminal) as live:
            task = live.add_task(title, total=total)

            def advance(amount: float) -> None:
                live.advance(task, amount)
                for watcher in self._watchers:
                    watcher(title, live.tasks[0].percentage / 100)

            self._advance = advance
            advance(0)
            yield advance
            live.update(task, completed=total)
