"""Run each method and seed of a benchmark that has no result yet, and write the report."""

import platform
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, get_args

import torch
from torch import Tensor, nn

from sdg_transforms._core.files import check_writable, write_atomically
from sdg_transforms._core.messages import import_extra, warn_of_fit
from sdg_transforms._core.previews import grid_png
from sdg_transforms._core.randomness import seeded, seeded_stage
from sdg_transforms._core.tensors import pick_device
from sdg_transforms._version import __version__
from sdg_transforms.bench.experiment import Experiment, load_experiments
from sdg_transforms.bench.methods.combine import Callables, Method, build_method
from sdg_transforms.bench.methods.ours import plan_fit
from sdg_transforms.bench.methods.registry import DEFINITIONS, Context, Fit
from sdg_transforms.bench.report import REPORT_FILES, Report
from sdg_transforms.bench.results import (
    RESULTS_FILE,
    Kind,
    Result,
    append_result,
    digest,
    read_results,
)
from sdg_transforms.bench.segmentation import OUTLINE_LEGEND
from sdg_transforms.bench.settings import BenchSettings, read_published
from sdg_transforms.bench.training import CPU, Score, train
from sdg_transforms.checkpoint.source import Source, open_checkpoint
from sdg_transforms.data.dataset import Columns
from sdg_transforms.data.progress import Progress
from sdg_transforms.pretrain.batches import ProcessGroup, worker_count
from sdg_transforms.pretrain.networks import load_classifier
from sdg_transforms.slnp.augment import SLNPAugment

Trained = tuple[nn.Module, int | None]


@dataclass(frozen=True)
class Run:
    experiment: Experiment
    spec: str
    seed: int
    method: Method
    out: Path
    #: With the setting `drift`, the SLNP fit whose levels stand in for the targets.
    drift: Fit | None

    @classmethod
    def plan(cls, experiment: Experiment, spec: str, seed: int, own: Callables, out: Path) -> Self:
        context = Context(experiment.task, experiment.settings, experiment.train, seed, out)
        with seeded("method", seed):
            method = build_method(spec, context, own, experiment.source_tensors[1])
            if insertions := [x for part in method.parts for x in part.insertions]:
                experiment.network(CPU, insertions, pretrained=False)
        drift = plan_fit(context, "slnp", {}) if experiment.settings.drift else None
        return cls(experiment, spec, seed, method, out, drift)

    @cached_property
    def key(self) -> tuple[str, str, str, int]:
        """Return the `Result.key` that this run will have, to tell whether it is already done."""
        source, settings = self.experiment.source, self.experiment.settings
        protocol = digest(source, settings.protocol(), self.experiment.fingerprints)
        return protocol, self.spec, digest([x.describe() for x in self.method.parts]), self.seed

    def trained(self, device: torch.device, display: Progress, workers: int = 0) -> Trained:
        """Return the trained network and its best step, or a joint fit's classifier and None."""
        experiment, parts = self.experiment, self.method.parts
        for part in parts:
            if part.joint and part.fit:
                return load_classifier(part.fit.folder).to(device), None
        task, (training, validation) = experiment.task, experiment.source_tensors
        with seeded_stage(device, "run", self.seed):
            model = experiment.network(device, [x for part in parts for x in part.insertions])
            for prepare in (part.prepare for part in parts if part.prepare):
                rows = torch.arange(0, len(validation), -(-len(validation) // 32))  # Up to 32.
                prepare(model, validation.held(CPU).batch(rows, device)[0])
            method = self.method.training(workers)
            step = train(task, model, training, validation, method, experiment.settings, display)
        return model, step

    def execute(self, device: torch.device, display: Progress, workers: int = 0) -> Result:
        experiment, settings, parts = self.experiment, self.experiment.settings, self.method.parts
        start, cpu_start = time.monotonic(), time.process_time()
        model, kept_step = self.trained(device, display, workers)
        seconds, cpu_seconds = time.monotonic() - start, time.process_time() - cpu_start
        task, targets = experiment.task, experiment.target_tensors
        scores = {name: task.score(model, x) for name, x in targets.items()}
        test_samples = sum(len(scores[name].cases or x) for name, x in targets.items())
        if self.drift:
            scores, test_samples = self._score_drift(model, self.drift), len(experiment.validation)
        if rows := [(f"{key}: {OUTLINE_LEGEND}", x.worst) for key, x in scores.items() if x.worst]:
            name = re.sub(r"[^\w.=+-]+", "_", f"{experiment.source}-{self.spec}")[:150]
            write_atomically(self.out / "worst" / f"{name}-{self.seed}.png", grid_png(rows, 384))
        fits = {part.fit.folder: part.fit for part in parts if part.fit}
        origins = [origin for part in parts for origin in part.origins]
        origins += [open_checkpoint(folder).config.parts[0].origin for folder in fits]
        hashes = [origin.sketch for origin in origins]
        return Result(
            source=experiment.source,
            method=self.spec,
            seed=self.seed,
            kind=max((part.kind for part in self.method.own), key=get_args(Kind).index),
            source_accuracy=round(task.score(model, experiment.source_tensors[1]).mean, 2),
            targets={name: round(score.mean, 2) for name, score in scores.items()},
            test_samples=test_samples,
            leaks=[name for name, x in experiment.targets.items() if any(map(x.overlaps, hashes))],
            outside_networks=sorted({x.pretrained_network or "" for x in origins} - {""}),
            kept_step=kept_step,
            seconds=round(seconds, 1),
            cpu_seconds=round(cpu_seconds, 1),
            fit_seconds=round(sum(x.ensure(ProcessGroup(device), False) for x in fits.values()), 1),
            device=_describe(device) + (", bfloat16" if getattr(model, "mixed", False) else ""),
            versions={"sdg-transforms": __version__, "python": platform.python_version()}
            | {name: version(name) for name in ("torch", "torchvision", "torchaudio", "timm")},
            description=settings.description,
            reduced=settings.reduced,
            published=settings.published,
            protocol=self.key[0],
            variant=self.key[2],
            settings=settings.protocol(),
            parts=[part.describe() for part in parts],
            metric=task.metric,
            cases={name: score.cases for name, score in scores.items() if score.cases},
        )

    def _score_drift(self, model: nn.Module, fit: Fit) -> dict[str, Score]:
        """Score the source's validation split under each strength level of SLNP."""
        slnp, scores = SLNPAugment.from_pretrained(fit.folder), {}
        count, validation = slnp.weights.architecture.levels, self.experiment.source_tensors[1]

        def perturb(index: int, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            levels = torch.full((len(inputs[0]),), index)
            return slnp.transform(inputs[0], slnp.make_params([*inputs]) | {"level": levels})

        with seeded_stage(next(model.parameters()).device, "drift", self.seed):
            for level in range(1, count + 1):
                with model.register_forward_pre_hook(partial(perturb, count - level)):
                    scores[f"level {level}"] = self.experiment.task.score(model, validation)
        return scores


def _describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"cpu, {torch.get_num_threads()} thread(s)" if device.type == "cpu" else device.type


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
        reference: The method to run and pair every row with; by default the best baseline.
        callables: Your own transforms, by name. Each maps a float sample, (3, H, W) in [0, 1] or
            (1, T), to another. Any that `methods` does not name runs as a method of its own.
        suite: The name of a bundled protocol, which sets the layout, sources, methods and settings.
        preset: "quick", or a suite's name, to take only its training and fit settings.
        config: A TOML file of settings, which override the suite's and the preset's.
        columns, device, distributed, progress: As in the fits of `sdg_transforms.pretrain`.
        workers: Processes that run per-sample augmentations; by default up to 8 with a GPU.
        **settings: `seeds`, `backbone`, `steps` or any other setting in `docs/api.md`.
    """
    sources = [source] if isinstance(source, str) else source
    names = methods.split(",") if isinstance(methods, str) else methods
    if not all(isinstance(x, str) for x in [*(sources or ()), *(names or ()), reference or ""]):
        raise TypeError("A source, method or reference is a name. Put functions in callables=.")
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
            for fit in filter(None, [*(part.fit for part in run.method.parts), run.drift]):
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
    for module in ("matplotlib", "scipy"):
        import_extra(module, "bench")
    for table in settings.published:
        read_published(table)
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
    scores: dict[str, set[object]] = defaultdict(set)
    for x in (x for x in results if 0 < x.mean < 100):
        scores[x.method].add((x.protocol, x.seed, x.source_accuracy, *x.targets.values()))
    alike = {tuple(name for name in scores if scores[name] == own) for own in scores.values()}
    for methods in (x for x in alike if len(x) > 1):
        warn_of_fit(
            f"The methods {' and '.join(methods)} gave identical results. Either their difference "
            "never took effect, or the runs are too short or the tests too few to show it."
        )
