"""What a fit or a benchmark shows while it runs."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import rich.progress
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

T = TypeVar("T")


class Progress:
    """Progress on standard error: bars in a terminal, and lines that also reach a log."""

    def __init__(self, enabled: bool) -> None:
        self.console = Console(stderr=True, quiet=not enabled, markup=False, highlight=False)

    def say(self, line: str) -> None:
        self.console.print(line, soft_wrap=True, emoji=False)

    @contextmanager
    def clock(self, description: str, start: float, seconds: float) -> Iterator[None]:
        """While the block runs, a bar of the time since `start`, out of `seconds`."""

        def bar() -> Table:
            used, line = time.monotonic() - start, Table.grid(padding=(0, 1))
            left = f"{max(seconds - used, 0):.0f} s left"
            line.add_row(ProgressBar(seconds, used, width=40), Text(left), Text(description))
            return line

        shown = self.console.is_terminal and not self.console.quiet
        with (
            Live(console=self.console, transient=True, get_renderable=bar)
            if shown
            else nullcontext()
        ):
            yield

    def track(self, items: Sequence[T], description: str = "Reading") -> Iterable[T]:
        if self.console.quiet or not self.console.is_terminal:
            return items
        return rich.progress.track(items, description, console=self.console, transient=True)
