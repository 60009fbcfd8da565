"""Run each method and seed of a benchmark that has no result yet, and write the report."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from sdg_transforms._core.devices import pick_device
from sdg_transforms._core.files import check_writable
from sdg_transforms._core.messages import import_extra, warn_of_fit
from sdg_transforms.bench import suites
from sdg_transforms.bench.experiment import Experiment, load_experiments
from sdg_transforms.bench.methods.combine import Callables
from sdg_transforms.bench.methods.registry import DEFINITIONS
from sdg_transforms.bench.report.render import REPORT_FILES, Report
from sdg_transforms.bench.results import RESULTS_FILE, Result, append_result, read_results
from sdg_transforms.bench.run import Run
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.data.manifests import Columns
from sdg_transforms.data.progress import Progress
from sdg_transforms.pretrain.batches import worker_count
from sdg_transforms.pretrain.processes import ProcessGroup


def run_bench(
    data: Source,
    *,
    out: Source,
    source: str | Sequence[str] | None = None,
    methods: str | Sequence[str] | None = None,
    reference: str | None = None,
    callables: Callables | None = None,
    suite: str | None = None,
    preset: str | None = None,
    config: Source | None = None,
    columns: Columns | None = None,
    device: str | torch.device | None = None,
    workers: int | None = None,
    distributed: bool = True,
    progress: bool = True,
    **settings: Any,
) -> Report:
    """Compare methods: train a network with each on a source domain, and test on other domains.

    Args:
        data: A folder `DATA/<domain>/<class>/<file>`, a manifest, or the root of a suite's data.
        out: The folder for `results.jsonl`, the report and the fits. The same call resumes.
        source: The domain to train on, or several, in turn.
        methods: Names, with options as in "slnp:p=0.5", and combined as in "affine+randconv".
        reference: The method that every row is paired with; by default the best baseline. It is run
            even if `methods` leaves it out.
        callables: Your own transforms, by name. Each maps a float sample, (3, H, W) in [0, 1] or
            (1, T), to another. Any that `methods` does not name runs as a method of its own.
        suite: The name of a bundled protocol, which sets the layout, sources, methods and settings.
        preset: "quick", or a suite's name, to take only its training and fit settings.
        config: A TOML file of settings, which override the suite's and the preset's.
        columns: A manifest's nonstandard column names, as in `{"domain": "ward"}`.
        device: By default CUDA, MPS or the CPU, whichever is present first.
        workers: The number of processes that run per-sample augmentations; by default up to 8
            with a GPU, and else 0.
        distributed: Under `torchrun`, share the runs. Every process must then make this call.
        progress: Show progress and each run's result on standard error.
        **settings: `seeds`, `backbone`, `steps` or any other setting in `docs/api.md`.
    """
    sources = [source] if isinstance(source, str) else source
    names = methods.split(",") if isinstance(methods, str) else methods
    if not all(isinstance(name, str) for name in [*(sources or ()), *(names or ())]):
        raise TypeError('Sources and methods are names. Pass a callable as callables={"name": f}.')
    named = {
        "sources": sources and [x.rstrip("/") for x in sources],  # A shell adds the slash.
        "methods": names and [x.strip() for x in names],
        "reference": reference and reference.strip(),
    }
    given = settings | {name: value for name, value in named.items() if value is not None}
    chosen = BenchSettings.over_suite(suite, preset, config, given)
    processes = ProcessGroup.join(pick_device(device), distributed)
    display, out = Progress(progress and processes.is_main), Path(out).expanduser()
    callables, workers = callables or {}, worker_count(workers, processes)
    _check(chosen, callables, out)
    results = read_results(out)
    display.say(f"Reading {data}")
    runs = [
        Run.plan(experiment, spec, seed, callables, out)
        for experiment in load_experiments(Path(data).expanduser(), chosen, columns, display)
        for seed in range(chosen.seed, chosen.seed + chosen.seeds)
        for spec in _specs(experiment, callables)
    ]
    keys, shown = {run.key for run in runs}, {run.experiment.source for run in runs}
    finished = keys & {result.key for result in results}
    runs = [run for run in runs if run.key not in finished]
    count = len(runs)
    display.say(f"{count} run(s) to do on {processes.describe()}, {len(finished)} finished")
    processes.barrier()
    for numbers in processes.rounds(range(1, count + 1)):
        started = [runs.pop(0) for _ in numbers]  # Popping lets finished runs be freed.
        for number, run in zip(numbers, started, strict=True):
            display.say(f"[{number}/{count}] {run.experiment.source}: {run.spec}, seed {run.seed}")
            for fit in run.required_fits:
                fit.ensure(processes, progress)
        own = [run.execute(processes.device, display, workers) for run in processes.own(started)]
        for result in processes.gather_objects(own):
            results.append(result)
            if processes.is_main:
                append_result(out, result)
            leak = f"; its weights saw {', '.join(result.leaks)}" if result.leaks else ""
            display.say(f"source {result.source_accuracy:.1f}, targets {result.mean:.1f}{leak}")
    report = Report([x for x in results if x.source in shown], keys, chosen.reference)
    if processes.is_main:
        report.save(out)
        _warn_of_identical_results(report.results)
    processes.barrier()
    return report


def _check(settings: BenchSettings, callables: Callables, out: Path) -> None:
    """Raise an error before any training if the benchmark could not finish."""
    for module in ("matplotlib", "scipy"):
        import_extra(module, "bench")
    for table in settings.published:
        suites.read_published(table)
    for name, function in callables.items():
        if name in DEFINITIONS or set(name) & set("+:"):
            raise ValueError(f"The name {name!r} is built in, or holds + or :. Choose another.")
        if not callable(function):
            raise TypeError(f"callables[{name!r}] is {type(function).__name__}, not a callable.")
    check_writable(out)
    taken = [out / name for name in REPORT_FILES if (out / name).exists()]
    if taken and not (out / RESULTS_FILE).exists():
        raise FileExistsError(f"{taken[0]} is no benchmark's report. Choose another output folder.")


def _specs(experiment: Experiment, callables: Callables) -> list[str]:
    specs = experiment.settings.methods or experiment.task.methods
    specs = [*specs, *filter(None, [experiment.settings.reference])]
    used = {term.strip() for spec in [*specs, experiment.settings.base] for term in spec.split("+")}
    return list(dict.fromkeys([*specs, *(name for name in callables if name not in used)]))


def _warn_of_identical_results(results: list[Result]) -> None:
    """Warn if methods score exactly the same: what sets them apart probably had no effect."""
    by_scores = defaultdict(list)
    for x in results:
        if 0 < x.mean < 100:
            by_scores[x.protocol, x.seed, x.source_accuracy, *x.targets.values()].append(x.method)
    for methods in {tuple(x) for x in by_scores.values() if len(x) > 1}:
        warn_of_fit(
            f"The methods {' and '.join(methods)} gave identical results. Either their difference "
            "never took effect, or the runs are too short or the tests too few to show it."
        )
