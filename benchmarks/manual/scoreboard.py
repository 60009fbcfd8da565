"""The scoreboard's tables. A row counts only the seeds that it has on every task of its suite."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from benchmarks.manual.records import name_of, results_of, with_code
from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.report import figure
from sdg_transforms.bench.results import Result
from sdg_transforms.bench.settings import read_suite
from sdg_transforms.bench.summary import Series, mean

NUCLEI = ("fluorescence", "histology")


@dataclass(frozen=True)
class Scores:
    """One method's figures in one suite. A task is a source, or a target of the only source."""

    by_task: dict[str, Series]
    results: list[Result]

    @property
    def seeds(self) -> list[int]:
        return sorted(set.intersection(*map(set, self.by_task.values())))

    def overall(self, without: tuple[str, ...] = ()) -> Series:
        tasks = [x for name, x in self.by_task.items() if name not in without]
        return {seed: statistics.fmean(x[seed] for x in tasks) for seed in self.seeds}


@cache
def scores_of(suite: str) -> dict[str, Scores]:
    """Collect the runs of each method that the suite names, in its order."""
    settings = read_suite(suite)
    sources, runs = settings["sources"], defaultdict(list)
    for result in results_of(suite):
        runs[result.method].append(result)
    scores = {}
    for method in settings["methods"]:
        by_task: dict[str, Series] = defaultdict(dict)
        if len(sources) > 1 or not runs[method]:
            by_task |= {source: {} for source in sources}
        for x in runs[method]:
            own = x.targets
            if len(sources) > 1:
                own = {x.source: x.mean}
            for task, score in own.items():
                by_task[task][x.seed] = score
        scores[method] = Scores(by_task, runs[method])
    return scores


def difference(first: Series, second: Series) -> Series:
    return {seed: first[seed] - second[seed] for seed in first.keys() & second.keys()}


def with_interval(differences: Series) -> str:
    """Format the mean of paired differences, with its 95% t-interval over the seeds."""
    if len(differences) < 2:
        return f"{mean(differences):+.1f}" if differences else ""
    centre, count = mean(differences), len(differences)
    critical = import_extra("scipy.stats", "bench").t.ppf(0.975, count - 1)
    margin = critical * statistics.stdev(differences.values()) / count**0.5
    return f"{centre:+.1f} ({centre - margin:+.1f} to {centre + margin:+.1f})"


def scoreboard(suite: str, ours: str) -> str:
    """Tabulate each method's mean over the tasks, and the lead that the row `ours` has over it."""
    scores, scans = scores_of(suite), NUCLEI[0] in read_suite(suite)["sources"]
    plain, wanted = scores["none"], read_suite(suite)["seeds"]
    several = len(plain.by_task) > 1
    head = ["method", "mean", *["without nuclei"] * scans, "our lead", *["worst gain"] * several]
    rows, missing = [[*head, "source"]], []
    for method, own in scores.items():
        if not (seeds := own.seeds):
            missing.append(name_of(method))
            continue
        lead = difference(scores[ours].overall(), own.overall())
        by_task = {
            task: mean(difference(x, plain.by_task[task]))
            for task, x in own.by_task.items()
            if own is not plain
        }
        worst = min(by_task, key=by_task.__getitem__, default=None)
        results = [x for x in own.results if x.seed in seeds]
        rows.append(
            [
                name_of(method) + f", {len(seeds)} of {wanted} seeds" * (len(seeds) < wanted),
                figure(own.overall()),
                *[figure(own.overall(NUCLEI))] * scans,
                "ours" if method == ours else with_interval(lead),
                *[f"{by_task[worst]:+.1f}, {worst}" if worst else ""] * several,
                f"{statistics.fmean(x.source_accuracy for x in results):.1f}",
            ]
        )
    note = f"Not complete yet: {'; '.join(missing)}." if missing else ""
    return f"{with_code(rows)}\n\n{note}".strip()


def scoreboard_tasks(suite: str) -> str:
    """Tabulate each task that has runs. A cell that lacks seeds says how many it has."""
    wanted = read_suite(suite)["seeds"]
    scores = {method: x.by_task for method, x in scores_of(suite).items() if x.results}
    tasks = [task for task in scores["none"] if any(x[task] for x in scores.values())]

    def cell(runs: Series) -> str:
        count = f" ({len(runs)} of {wanted})" if len(runs) < wanted else ""
        return figure(runs) + count if runs else ""

    rows = [[name_of(method), *(cell(x[task]) for task in tasks)] for method, x in scores.items()]
    return with_code([["method", *tasks], *rows])
