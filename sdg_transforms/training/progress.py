"""Show the progress of a fit or a benchmark."""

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

from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.loading import Tracker
from sdg_transforms.data.summary import summarise

T = TypeVar("T")


class Progress(Tracker):
    """Write progress to standard error: bars only in a terminal, and lines of text anywhere."""

    def __init__(self, enabled: bool) -> None:
        self.console = Console(stderr=True, quiet=not enabled, markup=False, highlight=False)
        self._shows_bars = enabled and self.console.is_terminal
        self._reported: set[str] = set()

    def track(self, items: Sequence[T], description: str = "Reading") -> Iterable[T]:
        if not self._shows_bars:
            return items
        return rich.progress.track(items, description, console=self.console, transient=True)

    def report(self, samples: SampleSet) -> None:
        """Show a summary of the samples, unless it has been shown already."""
        if not self.console.quiet and (summary := summarise(samples)) not in self._reported:
            self._reported.add(summary)
            self.say(summary)

    def say(self, line: str) -> None:
        self.console.print(line, soft_wrap=True, emoji=False)

    @contextmanager
    def clock(self, description: str, start: float, seconds: float) -> Iterator[None]:
        """Show a bar of the time elapsed since `start`, out of `seconds`, while the block runs."""

        def bar() -> Table:
            used, line = time.monotonic() - start, Table.grid(padding=(0, 1))
            left = f"{max(seconds - used, 0):.0f} s left"
            line.add_row(ProgressBar(seconds, used, width=40), Text(left), Text(description))
            return line

        live = Live(console=self.console, transient=True, get_renderable=bar)
        with live if self._shows_bars else nullcontext():
            yield
