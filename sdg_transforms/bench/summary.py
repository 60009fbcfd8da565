"""Summarise results as tables of means, standard deviations and paired differences."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.results import Result, digest

#: A score for each seed.
Series = dict[int, float]


def mean(series: Series) -> float:
    return fmean(series.values())


def spread(series: Series) -> float | None:
    return stdev(series.values()) if len(series) > 1 else None


class Row:
    """One method's runs, from one source or from several, and their scores by seed."""

    def __init__(self, method: str, results: list[Result]) -> None:
        self.method, self.results, self.kind = method, results, results[0].kind
        self.source = _means(("", x.seed, x.source_accuracy) for x in results)[""]
        #: The mean over the targets, and each mask class's Dice over the cases of all targets.
        self.overall = _means(("", x.seed, x.mean) for x in results)[""]
        self.classes = _means((c, x.seed, dice) for x in results for *_, c, dice in case_dice(x))
        #: The score for each group of targets or, with several sources, for each source.
        self.columns = _means((f"from {x.source}", x.seed, x.mean) for x in results)
        if len(self.columns) == 1:
            scores = ((name, x.seed, score) for x in results for name, score in x.targets.items())
            self.columns = _means((name.partition("/")[0], n, x) for name, n, x in scores)
        self.test_samples = sum({x.source: x.test_samples for x in results}.values())
        self.leaks = sorted({name for x in results for name in x.leaks})
        #: The mean times of training and of fits. A fit that trains the classifier is training.
        self.seconds = fmean(x.seconds if x.kept_step else x.fit_seconds for x in results)
        self.fit_seconds = fmean(x.fit_seconds if x.kept_step else 0 for x in results)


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
    for name in dict.fromkeys(x.method for x in results if len(runs) > 1):
        if shared := set.intersection(*(set(methods[name]) for methods in runs.values())):
            own = [x for row in runs.values() for x in row[name].values() if x.seed in shared]
            found.setdefault("Mean over the sources", []).append(Row(name, own))
    for rows in found.values():
        rows.sort(key=lambda row: (bool(row.leaks), -mean(row.overall)))
    return [Table(title, rows, reference) for title, rows in found.items()]


def _contents(result: Result) -> dict[str, object]:
    """Return the hashes of a run's callables and weights. A newer hash makes the run outdated."""
    parts = [part for part in result.parts if "content" in part]
    return {digest(result.protocol, x["name"], x["options"]): x["content"] for x in parts}


def _means(scores: Iterable[tuple[str, int, float]]) -> dict[str, Series]:
    """Average the (name, seed, score) triples that have the same name and seed."""
    groups: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name, seed, score in scores:
        groups[name][seed].append(score)
    return {name: {n: fmean(x[n]) for n in x} for name, x in groups.items()}


def case_dice(result: Result) -> Iterator[tuple[str, str, str, float]]:
    for target, cases in result.cases.items():
        for case, scores in cases.items():
            yield from ((target, case, name, dice) for name, dice in scores.items())
