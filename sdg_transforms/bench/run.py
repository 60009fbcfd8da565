"""Train and score one run of a benchmark: one method, with one seed, on one source domain."""

import platform
import re
import time
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor, nn

from sdg_transforms._core.files import write_atomically
from sdg_transforms._core.pictures import Row, grid_png
from sdg_transforms._core.seeding import seeded, seeded_stage
from sdg_transforms._version import __version__
from sdg_transforms.bench.experiment import Experiment
from sdg_transforms.bench.methods.combine import Callables, Method, build_method
from sdg_transforms.bench.methods.ours import plan_fit
from sdg_transforms.bench.methods.registry import Context, Fit
from sdg_transforms.bench.results import Result, digest
from sdg_transforms.bench.tasks.base import CPU, Score
from sdg_transforms.bench.tasks.segmentation import OUTLINE_LEGEND
from sdg_transforms.bench.training import evaluate, train
from sdg_transforms.checkpoint.source import open_checkpoint
from sdg_transforms.data.progress import Progress
from sdg_transforms.pretrain.geada.classifier import load_classifier
from sdg_transforms.slnp.augment import SLNPAugment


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
    def plan(
        cls, experiment: Experiment, spec: str, seed: int, callables: Callables, out: Path
    ) -> "Run":
        """Prepare a run of the method `spec`, and check that it suits the data and the backbone."""
        context = Context(experiment.task, experiment.settings, experiment.train, seed, out)
        with seeded("method", seed):
            method = build_method(spec, context, callables, experiment.source_tensors[1])
            if insertions := [x for part in method.parts for x in part.insertions]:
                experiment.network(CPU, insertions, pretrained=False)
        drift = plan_fit(context, "slnp", {}) if experiment.settings.drift else None
        return cls(experiment, spec, seed, method, out, drift)

    @property
    def required_fits(self) -> list[Fit]:
        """List the fits that must finish before `trained` or `execute` is called."""
        return [fit for fit in [*(part.fit for part in self.method.parts), self.drift] if fit]

    @cached_property
    def key(self) -> tuple[str, str, str, int]:
        """Return the `Result.key` that this run will have, to tell whether it is already done."""
        source, settings = self.experiment.source, self.experiment.settings
        protocol = digest(source, settings.protocol(), self.experiment.fingerprints)
        return protocol, self.spec, digest([x.describe() for x in self.method.parts]), self.seed

    def trained(
        self, device: torch.device, display: Progress, workers: int = 0
    ) -> tuple[nn.Module, int | None]:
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
        """Train the network, score it on the targets, and draw any worst cases."""
        experiment, settings, parts = self.experiment, self.experiment.settings, self.method.parts
        start, cpu_start = time.monotonic(), time.process_time()
        model, kept_step = self.trained(device, display, workers)
        seconds, cpu_seconds = time.monotonic() - start, time.process_time() - cpu_start
        task, targets = experiment.task, experiment.target_tensors
        with torch.no_grad():
            scores = {name: task.score(model.eval(), x) for name, x in targets.items()}
        test_samples = sum(len(scores[name].cases or x) for name, x in targets.items())
        if self.drift:
            scores, test_samples = self._score_drift(model, self.drift), len(experiment.validation)
        self._save_worst_cases(scores)
        fits = {part.fit.folder: part.fit for part in parts if part.fit}
        origins = [origin for part in parts for origin in part.origins]
        origins += [open_checkpoint(folder).config.parts[0].origin for folder in fits]
        hashes = [origin.sketch for origin in origins]
        return Result(
            source=experiment.source,
            method=self.spec,
            seed=self.seed,
            kind=self.method.kind,
            source_accuracy=round(evaluate(task, model, experiment.source_tensors[1]), 2),
            targets={name: round(score.mean, 2) for name, score in scores.items()},
            test_samples=test_samples,
            leaks=[name for name, x in experiment.targets.items() if any(map(x.overlaps, hashes))],
            outside_networks=sorted({x.pretrained_network or "" for x in origins} - {""}),
            kept_step=kept_step,
            seconds=round(seconds, 1),
            cpu_seconds=round(cpu_seconds, 1),
            fit_seconds=round(sum(fit.seconds for fit in fits.values()), 1),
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

    def _save_worst_cases(self, scores: dict[str, Score]) -> None:
        rows = [Row(f"{name}: {OUTLINE_LEGEND}", x.worst) for name, x in scores.items() if x.worst]
        if rows:
            name = re.sub(r"[^\w.=+-]+", "_", f"{self.experiment.source}-{self.spec}")[:150]
            (self.out / "worst").mkdir(parents=True, exist_ok=True)
            write_atomically(self.out / "worst" / f"{name}-{self.seed}.png", grid_png(rows, 384))

    @torch.no_grad()
    def _score_drift(self, model: nn.Module, fit: Fit) -> dict[str, Score]:
        """Score the source's validation split under each strength level of SLNP."""
        slnp = SLNPAugment.from_pretrained(fit.folder)
        count, validation = slnp.weights.architecture.levels, self.experiment.source_tensors[1]

        def score(level: int) -> Score:
            def perturb(batch: Tensor) -> Tensor:
                levels = torch.full((len(batch),), count - level)
                return slnp.transform(batch, slnp.make_params([batch]) | {"level": levels})

            return self.experiment.task.score(model.eval(), validation, perturb)

        with seeded_stage(next(model.parameters()).device, "drift", self.seed):
            return {f"level {level}": score(level) for level in range(1, count + 1)}


def _describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"cpu, {torch.get_num_threads()} thread(s)" if device.type == "cpu" else device.type
