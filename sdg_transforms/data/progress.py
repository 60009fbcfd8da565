"""Show the progress of a fit or a benchmark, and how its data was read."""

from collections import Counter
from collections.abc import Iterable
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
        self._shows_bars = enabled and (self.console.is_terminal or self.console.is_jupyter)
        self._reported: set[str] = set()

    def track(self, items: Iterable[T], description: str = "Reading") -> Iterable[T]:
        if not self._shows_bars:
            return items
        return rich.progress.track(items, description, console=self.console, transient=True)

    def report(self, samples: SampleSet) -> None:
        if not self.console.quiet and (summary := summarise(samples)) not in self._reported:
            self._reported.add(summary)
            self.say(summary)

    def say(self, line: str) -> None:
        self.console.print(line, soft_wrap=True, emoji=False)


QUIET = Progress(False)


def summarise(samples: SampleSet) -> str:
    """Describe a data set in two lines of text, so that the user can see how it was read."""
    cases, patients = (len(samples.groups(by)) for by in ("case", "patient"))
    counts = [_counted(cases, "case") + f" in {len(samples):,} slices" * (cases < len(samples))]
    counts.append(_counted(patients, "patient") if samples.patients else "no patients named")
    if spans := [f"{low:.6g} to {high:.6g}" for low, high in samples.ranges]:
        values = spans[0] if len(set(spans)) == 1 else f"by channel {name_some(spans, 16)}"
        counts += [_counted(len(spans), "channel"), f"values {values}"]
    totals, names, unit = Counter(samples.labels.tolist()), samples.classes, "samples"
    if samples.masks:
        totals, unit = Counter(), "pixels"
        for file, table in {x.file: x.table for x in samples.masks}.items():
            for value, count in file.pixels.items():
                totals[table[value]] += count
        names = [*samples.mask_classes] + ["ignored"] * (len(samples.mask_classes) in totals)
    percents = (f"{name} ({100 * totals[n] / totals.total():.3g}%)" for n, name in enumerate(names))
    labels = f"labels, by share of {unit}: {name_some(percents, 65)}"
    labels = labels if names else "no classes, and no masks in use"
    return f"{samples.name}: {', '.join(counts)}\n  {labels}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
