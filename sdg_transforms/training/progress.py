"""What a fit or a benchmark shows while it runs."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import rich.progress
from rich.console import Console

T = TypeVar("T")


class Progress:
    """Progress on standard error: bars in a terminal, and lines that also reach a log."""

    def __init__(self, enabled: bool) -> None:
        self.console = Console(stderr=True, quiet=not enabled, markup=False, highlight=False)

    def say(self, line: str) -> None:
        self.console.print(line, soft_wrap=True, emoji=False)

    def track(self, items: Sequence[T], description: str = "Reading") -> Iterable[T]:
        if self.console.quiet or not self.console.is_terminal:
            return items
        return rich.progress.track(items, description, console=self.console, transient=True)
