"""Run `tune` at its default budget on eight tasks, and compare its choice with the manual's recipe.

The tuner sees a source's training split alone. If it leaves the manual's recipe, both recipes are
scored on the targets under the suite's protocol. Tasks that have a result are skipped.
"""

import argparse
import json
import statistics
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks import RESULTS
from sdg_transforms._core.devices import pick_device
from sdg_transforms.bench import tune
from sdg_transforms.bench.experiment import Experiment, load_experiments
from sdg_transforms.bench.results import append_result, read_results
from sdg_transforms.bench.run import Run
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.training.progress import Progress

TUNING_RESULTS = RESULTS / "tuning.jsonl"


class Task(NamedTuple):
    suite: str
    source: str
    title: str
    #: Whether one class is to hold 80% of the training data.
    skewed: bool = False


TASKS = {
    "inks": Task("inks", "inks", "coloured digits, balanced"),
    "inks-80-20": Task("inks", "inks", "coloured digits, 80:20", skewed=True),
    "bssfp": Task("real-scans", "bssfp", "heart MRI, from bSSFP"),
    "drive": Task("real-scans", "drive", "retinas, from DRIVE"),
    "tecom": Task("real-scans", "tecom", "blood cells, from Tecom"),
    "photo": Task("real-photos", "photo", "PACS, from photos"),
    "mnist": Task("real-small", "mnist", "digits, from MNIST"),
    "fsdd": Task("real-speech", "fsdd", "spoken digits, from FSDD"),
}


def skewed(samples: SampleSet) -> SampleSet:
    """Keep all of the first class, and thin the others until they make up 20% together."""
    first, *others = samples.by_class(torch.arange(len(samples)))
    count = len(first) // 4 // len(others)
    return samples.subset(torch.cat([first, *(x[:count] for x in others)]).sort().values)


def target_scores(experiment: Experiment, method: str, suite: str, work: Path) -> list[float]:
    """Score a method on the targets under each of the suite's seeds, reusing finished runs."""
    known = {x.key: x for folder in (work, RESULTS / suite) for x in read_results(folder)}
    settings, scores = experiment.settings, []
    for seed in range(settings.seed, settings.seed + settings.seeds):
        run = Run.plan(experiment, method, seed, {}, work)
        if (result := known.get(run.key)) is None:
            result = run.execute(pick_device(None), Progress(True))
            append_result(work, result)
        scores.append(round(statistics.fmean(result.targets[x] for x in result.counted), 2))
    return scores


def measure(task: Task, data: Path, work: Path) -> dict[str, Any]:
    settings = BenchSettings.over_suite(task.suite, None, None, {"sources": [task.source]})
    (experiment,) = load_experiments(data, settings)
    if task.skewed:
        experiment = replace(experiment, train=skewed(experiment.train))
    cpu_start = time.process_time()
    tuning = tune(experiment.train, out=work / "tuned")
    cpu_seconds = time.process_time() - cpu_start
    methods = [] if tuning.chosen == tuning.menu.default else [tuning.menu.default, tuning.chosen]
    return {
        "default": tuning.menu.default,
        "chosen": tuning.chosen,
        "reasons": tuning.measured.reasons,
        "stopped": tuning.measured.stopped,
        "destroyed": [name for name, check in tuning.measured.checks.items() if check.destroys],
        "seconds": tuning.measured.seconds,
        # A resumed run counts only the CPU time since it resumed.
        "cpu_seconds": round(cpu_seconds, 1),
        "targets": {x: target_scores(experiment, x, task.suite, work / "scored") for x in methods},
    }


def read_runs(path: Path) -> dict[str, dict[str, Any]]:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {run["task"]: run for run in map(json.loads, lines)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--work", type=Path, default=Path("runs/tuning"))
    parser.add_argument("--results", type=Path, default=TUNING_RESULTS)
    arguments = parser.parse_args()
    for name in arguments.only:
        if name not in read_runs(arguments.results):
            run = {"task": name} | measure(TASKS[name], arguments.data, arguments.work / name)
            with arguments.results.open("a", encoding="utf-8") as file:
                print(json.dumps(run), file=file)


if __name__ == "__main__":
    main()
