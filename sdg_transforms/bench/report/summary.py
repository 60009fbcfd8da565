"""Summarise results as tables of means, standard deviations and paired differences."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.results import Result, digest

#: A score for each seed.
Series = dict[int, float]


def mean(series: Series) -> float:
    return statistics.fmean(series.values())


def spread(series: Series) -> float | None:
    """Return the sample standard deviation of a score over the seeds, or None for one seed."""
    return statistics.stdev(series.values()) if len(series) > 1 else None


@dataclass(frozen=True)
class Row:
    """One method's runs, from one source or from several."""

    method: str
    results: list[Result]

    @property
    def source(self) -> Series:
        return _means(("", x.seed, x.source_accuracy) for x in self.results)[""]

    @property
    def overall(self) -> Series:
        """Return the mean over the targets."""
        return _means(("", x.seed, x.mean) for x in self.results)[""]

    @property
    def columns(self) -> dict[str, Series]:
        """Return the score for each group of targets or, with several sources, for each source."""
        if len({x.source for x in self.results}) > 1:
            return _means((f"from {x.source}", x.seed, x.mean) for x in self.results)
        scores = ((name, x.seed, score) for x in self.results for name, score in x.targets.items())
        return _means((name.partition("/")[0], seed, score) for name, seed, score in scores)

    @property
    def classes(self) -> dict[str, Series]:
        """Return each mask class's Dice, averaged over the cases of all targets."""
        return _means((name, x.seed, dice) for x in self.results for *_, name, dice in case_dice(x))

    @property
    def kind(self) -> str:
        return self.results[0].kind

    @property
    def test_samples(self) -> int:
        return sum({result.source: result.test_samples for result in self.results}.values())

    @property
    def leaks(self) -> list[str]:
        return sorted({name for result in self.results for name in result.leaks})

    @property
    def seconds(self) -> float:
        """Return the classifier's mean training time in seconds."""
        return statistics.fmean(x.seconds if x.kept_step else x.fit_seconds for x in self.results)

    @property
    def fit_seconds(self) -> float:
        return statistics.fmean(x.fit_seconds if x.kept_step else 0 for x in self.results)


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    #: The method that the others are paired with, if the user chose one.
    reference: str | None = None

    def row(self, method: str) -> Row:
        return {row.method: row for row in self.rows}[method]

    def compare(self, row: Row) -> tuple[Series, str]:
        """Return a method's mean target score minus the reference's, by seed, and a verdict."""
        if self.reference:
            rivals = [x for x in self.rows if x.method == self.reference]
        else:
            rivals = [x for x in self.rows if x.kind == "baseline" and not x.leaks]
        best = max(rivals, key=lambda x: mean(x.overall), default=None)
        if row.leaks:
            return {}, f"INVALID: its weights saw {', '.join(row.leaks)}"
        if row is best:
            return {}, "reference" if self.reference else "best baseline"
        if best is None:
            return {}, "no row to pair with: set --reference"
        if best.leaks:
            return {}, "INVALID: the reference saw a target"
        own, other = row.overall, best.overall
        paired = {seed: own[seed] - other[seed] for seed in own if seed in other}
        if (deviation := spread(paired)) is None:
            return paired, "one seed: may be noise" if paired else "no seed in common"
        critical = import_extra("scipy.stats", "bench").t.ppf(0.975, len(paired) - 1)
        # Seeds share one test set and can agree by chance, so allow for its sampling error too.
        sampling = 100 / row.test_samples**0.5 if row.results[0].metric == "accuracy" else 0
        margin = max(critical * deviation / len(paired) ** 0.5, sampling)
        if abs(mean(paired)) <= margin:
            return paired, "within noise"
        return paired, "better" if mean(paired) > 0 else "worse"


def tabulate(results: list[Result], current: Collection[Any], reference: str | None) -> list[Table]:
    """Build a table of the methods' scores for each source domain and, if several, for their mean.

    Runs with different settings are never mixed. The settings shown are those of the runs whose
    `Result.key` is in `current`, or else those of the latest runs.
    """
    ranked = sorted(results, key=lambda result: result.key in current)
    protocols = {result.source: result.protocol for result in ranked}
    variants = {(result.protocol, result.method): result.variant for result in ranked}
    contents = {key: content for result in ranked for key, content in _contents(result).items()}
    runs: dict[str, dict[str, dict[int, Result]]] = defaultdict(lambda: defaultdict(dict))
    for x in results:
        same = x.protocol == protocols[x.source] and x.variant == variants[x.protocol, x.method]
        if same and _contents(x).items() <= contents.items():
            runs[x.source][x.method][x.seed] = x
    found = {}
    for source, methods in runs.items():
        found[f"Trained on {source}"] = [Row(x, [*seeds.values()]) for x, seeds in methods.items()]
    if len(runs) > 1:
        names = dict.fromkeys(x.method for x in results)
        shared = [_across(name, [methods[name] for methods in runs.values()]) for name in names]
        found["Mean over the sources"] = [row for row in shared if row.results]
    for rows in found.values():
        rows.sort(key=lambda row: (bool(row.leaks), -mean(row.overall)))
    return [Table(title, rows, reference) for title, rows in found.items() if rows]


def _contents(result: Result) -> dict[str, object]:
    """Return the hashes of a run's callables and weights. A newer hash makes the run outdated."""
    parts = [part for part in result.parts if "content" in part]
    return {digest(result.protocol, x["name"], x["options"]): x["content"] for x in parts}


def _across(method: str, by_source: list[dict[int, Result]]) -> Row:
    """Join a method's runs from every source, on the seeds that all the sources have."""
    seeds = set.intersection(*map(set, by_source))
    return Row(method, [x for runs in by_source for seed, x in runs.items() if seed in seeds])


def _means(scores: Iterable[tuple[str, int, float]]) -> dict[str, Series]:
    """Average the (name, seed, score) triples that have the same name and seed."""
    groups: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name, seed, score in scores:
        groups[name][seed].append(score)
    return {name: {n: statistics.fmean(x[n]) for n in x} for name, x in groups.items()}


def case_dice(result: Result) -> Iterator[tuple[str, str, str, float]]:
    """Yield (target, case, class, Dice) for each class of each case that a run scored."""
    for target, cases in result.cases.items():
        for case, scores in cases.items():
            yield from ((target, case, name, dice) for name, dice in scores.items())
