"""Progress bars, notes to the user, and the time that each stage took."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console


class Progress:
    """Follows one job. It draws on stderr if `show` is set, and always keeps the seconds and the notes."""

    def __init__(self, show: bool = False) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.notes: list[str] = []
        self._console = Console(stderr=True, quiet=not show)

    def note(self, message: str) -> None:
        self.notes.append(message)
        self._console.print(f"note: {message}", markup=False, highlight=False, emoji=False, soft_wrap=True)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - began

    @contextmanager
    def bar(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        """Show a bar, and yield the function that advances it."""
        columns = bars.TextColumn(f"{title:<10}"), bars.BarColumn(), bars.TaskProgressColumn()
        clock = bars.TimeRemainingColumn(elapsed_when_finished=True)
        with bars.Progress(*columns, clock, console=self._console, disable=not self._console.is_terminal) as live:
            task = live.add_task(title, total=total)
            yield lambda amount: live.advance(task, amount)
            live.update(task, completed=total)
