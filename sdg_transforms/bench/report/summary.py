"""Summarise results as tables of means, standard deviations and paired differences."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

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
    method: str
    #: The runs behind the row.
    results: list[Result]
    columns: dict[str, Series]
    source: Series
    #: The mean over the targets.
    overall: Series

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
    def outside_networks(self) -> list[str]:
        return sorted({name for result in self.results for name in result.outside_networks})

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

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0].columns)

    @property
    def best_baseline(self) -> Row | None:
        rivals = [row for row in self.rows if row.kind == "baseline" and not row.leaks]
        return max(rivals, key=lambda row: mean(row.overall), default=None)

    def row(self, method: str) -> Row:
        return {row.method: row for row in self.rows}[method]

    def compare(self, row: Row) -> tuple[Series, str]:
        """Return a method's mean target score minus the reference's, by seed, and a verdict."""
        chosen = (x for x in self.rows if x.method == self.reference)
        best = next(chosen, None) if self.reference else self.best_baseline
        if row.leaks:
            return {}, f"INVALID: its weights saw {', '.join(row.leaks)}"
        if row is best:
            return {}, "reference" if self.reference else "best baseline"
        if best is None:
            return {}, "no row to pair with: set --reference"
        if best.leaks:
            return {}, "INVALID: the reference saw a target"
        paired = {
            seed: score - best.overall[seed]
            for seed, score in row.overall.items()
            if seed in best.overall
        }
        if (deviation := spread(paired)) is None:
            return paired, "one seed: may be noise" if paired else "no seed in common"
        critical = import_extra("scipy.stats", "bench").t.ppf(0.975, len(paired) - 1)
        # Seeds share one test set and can agree by chance, so allow for its sampling error too.
        sampling = 100 / row.test_samples**0.5 if row.results[0].metric == "accuracy" else 0
        margin = max(critical * deviation / len(paired) ** 0.5, sampling)
        if abs(mean(paired)) <= margin:
            return paired, "within noise"
        return paired, "better" if mean(paired) > 0 else "worse"


def tables(
    results: list[Result], current: Collection[object] = (), reference: str | None = None
) -> list[Table]:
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
    by_source = {
        source: _table(f"Trained on {source}", (_row(*pair) for pair in methods.items()))
        for source, methods in runs.items()
    }
    shared = [_across(method, by_source) for method in dict.fromkeys(x.method for x in results)]
    overall = _table("Mean over the sources", filter(None, shared))
    found = [*by_source.values(), *([overall] if len(by_source) > 1 and overall.rows else [])]
    return [replace(table, reference=reference) for table in found]


def _contents(result: Result) -> dict[str, object]:
    """Return hashes of the callables, weights and files that a run used, keyed by name and options.

    When one of them changes, every result that used the old one is out of date.
    """
    return {
        digest(result.protocol, part["name"], part["options"]): part["content"]
        for part in result.parts
        if "content" in part
    }


def _table(title: str, rows: Iterable[Row]) -> Table:
    return Table(title, sorted(rows, key=lambda row: (bool(row.leaks), -mean(row.overall))))


def _row(method: str, runs: dict[int, Result]) -> Row:
    groups = defaultdict(list)
    first = next(iter(runs.values()))
    for name in first.targets:
        groups[name.partition("/")[0]].append(name)

    def series(names: list[str]) -> Series:
        return {seed: statistics.fmean(x.targets[n] for n in names) for seed, x in runs.items()}

    return Row(
        method,
        list(runs.values()),
        {group: series(names) for group, names in groups.items()},
        {seed: x.source_accuracy for seed, x in runs.items()},
        series(first.counted),
    )


def _across(method: str, by_source: dict[str, Table]) -> Row | None:
    """Average a method's scores over the source domains, on the seeds that all of them have."""
    rows = {name: row for name, x in by_source.items() for row in x.rows if row.method == method}
    if len(rows) < len(by_source):
        return None
    seeds = set.intersection(*(set(row.overall) for row in rows.values()))

    def averaged(figures: list[Series]) -> Series:
        return {seed: statistics.fmean(series[seed] for series in figures) for seed in seeds}

    results = [x for row in rows.values() for x in row.results if x.seed in seeds]
    columns = {f"from {name}": averaged([row.overall]) for name, row in rows.items()}
    source = averaged([row.source for row in rows.values()])
    return Row(method, results, columns, source, averaged([*columns.values()])) if seeds else None
