"""Show the progress of a fit or a benchmark, and how its data was read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

import rich.progress
from rich.console import Console

from sdg_transforms._core.messages import name_some
from sdg_transforms.data.dataset import SampleSet

T = TypeVar("T")


class Progress:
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


def summarise(samples: SampleSet) -> str:
    """Describe a data set in two lines of text, so that the user can see how it was read."""
    cases = len(samples.groups("case"))
    counts = [_counted(cases, "case")]
    if cases < len(samples):
        counts[0] += f" in {len(samples):,} slices"
    patients = samples.patients and _counted(len(samples.groups("patient")), "patient")
    counts.append(patients or "no patients named")
    if ranges := samples.ranges:
        counts.append(_counted(len(ranges), "channel"))
        spans = [f"{low:.6g} to {high:.6g}" for low, high in ranges]
        alike = len(set(spans)) == 1
        counts.append(f"values {spans[0] if alike else 'by channel ' + name_some(spans, 16)}")
    return f"{samples.name}: {', '.join(counts)}\n  {_labels(samples)}"


def _labels(samples: SampleSet) -> str:
    if samples.masks:
        totals = Counter[int]()
        for file, table in {x.file: x.table for x in samples.masks}.items():
            for value, count in file.pixels.items():
                totals[table[value]] += count
        ignored = ["ignored"] if len(samples.mask_classes) in totals else []
        names, unit = [*samples.mask_classes, *ignored], "pixels"
    elif samples.classes:
        totals, names, unit = Counter(samples.labels.tolist()), samples.classes, "samples"
    else:
        return "no classes, and no masks in use"
    percents = (f"{name} ({100 * totals[n] / totals.total():.3g}%)" for n, name in enumerate(names))
    return f"labels, by share of {unit}: {name_some(percents, 65)}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
