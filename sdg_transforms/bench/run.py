"""Train and score one run of a benchmark: one method, with one seed, on one source domain."""

import platform
import re
import time
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._core.files import write_atomically
from sdg_transforms._core.pictures import Row, grid_png
from sdg_transforms._core.seeding import seeded, seeded_stage
from sdg_transforms._version import __version__
from sdg_transforms.bench.experiment import Experiment
from sdg_transforms.bench.fits import Fit, Fits
from sdg_transforms.bench.methods.combine import Callables, Method, build_method
from sdg_transforms.bench.methods.registry import Context
from sdg_transforms.bench.networks import build_network, on_device
from sdg_transforms.bench.results import Result, digest
from sdg_transforms.bench.tasks.base import Score
from sdg_transforms.bench.tasks.segmentation import OUTLINE_LEGEND
from sdg_transforms.bench.training import evaluate, train
from sdg_transforms.checkpoint.source import open_checkpoint
from sdg_transforms.pretrain.geada.classifier import load_classifier
from sdg_transforms.pretrain.progress import Progress
from sdg_transforms.slnp.augment import SLNPAugment

WORST_FOLDER = "worst"


@dataclass(frozen=True)
class Run:
    experiment: Experiment
    spec: str
    seed: int
    method: Method
    fits: Fits
    out: Path

    @classmethod
    def plan(
        cls, experiment: Experiment, spec: str, seed: int, callables: Callables, out: Path
    ) -> "Run":
        """Prepare a run of the method `spec`, such as "affine+randconv", without training anything.

        Raise an error if the method does not suit the data or the backbone.
        """
        fits = Fits(experiment.train, experiment.settings, seed, out / "fits")
        context = Context(experiment.task, experiment.settings, fits, [])
        with seeded("method", seed):
            method = build_method(spec, context, callables, experiment.source_tensors[1])
            if method.insertions:
                build_network(
                    experiment.task, experiment.settings, 2, method.insertions, pretrained=False
                )
        return cls(experiment, spec, seed, method, fits, out)

    @property
    def required_fits(self) -> list[Fit]:
        """List the fits that must finish before `execute` is called."""
        drift = [self.fits.slnp({})] if self.experiment.settings.drift else []
        return self._method_fits() + drift

    @cached_property
    def key(self) -> tuple[str, str, str, int]:
        """Return the identity of this run, as in `Result.key`, to tell whether it is already done.

        It is a hash of the settings and data, the method's specification, a hash of the method's
        options and weights, and the seed.
        """
        experiment = self.experiment
        protocol = digest(
            experiment.source, experiment.settings.protocol(), experiment.fingerprints
        )
        return protocol, self.spec, digest(self._described()), self.seed

    def trained(
        self, device: torch.device, display: Progress, workers: int = 0
    ) -> tuple[nn.Module, int | None]:
        """Train the task's network, and return it with the step of its best validated checkpoint.

        `required_fits` must have finished. If one of those fits (GEADA) has already trained the
        network, it is loaded instead, and the step is None.
        """
        for part in self.method.parts:
            if part.joint and part.fit:
                return load_classifier(part.fit.folder).to(device), None
        task, train_set = self.experiment.task, self.experiment.train
        settings = self.experiment.settings
        classes = len(train_set.classes or train_set.mask_classes)
        with seeded_stage(device, "run", self.seed):
            model = build_network(task, settings, classes, self.method.insertions)
            model = on_device(model, settings, device)
            for prepare in (part.prepare for part in self.method.parts if part.prepare):
                prepare(model, self._example_batch(device))
            method = self.method.training(workers)
            return model, train(
                task, model, *self.experiment.source_tensors, method, settings, display
            )

    def execute(self, device: torch.device, display: Progress, workers: int = 0) -> Result:
        experiment, settings, fits = self.experiment, self.experiment.settings, self._method_fits()
        start, cpu_start = time.monotonic(), time.process_time()
        model, kept_step = self.trained(device, display, workers)
        seconds, cpu_seconds = time.monotonic() - start, time.process_time() - cpu_start
        scores: dict[str, Score] = {}
        if settings.drift:
            targets = self._drift(model, device)
            test_samples = len(experiment.validation)
        else:
            with torch.no_grad():
                scores = {
                    x: experiment.task.score(model.eval(), y)
                    for x, y in experiment.target_tensors.items()
                }
            test_samples = sum(
                len(scores[x].cases or y) for x, y in experiment.target_tensors.items()
            )
            targets = {name: score.mean for name, score in scores.items()}
            self._save_worst_cases(scores)
        given = [part.origin for part in self.method.parts if part.origin]
        made = [open_checkpoint(fit.folder).config.parts[0].origin for fit in fits]
        protocol, _, variant, _ = self.key
        return Result(
            source=experiment.source,
            method=self.spec,
            seed=self.seed,
            kind=self.method.kind,
            source_accuracy=round(
                evaluate(self.experiment.task, model, experiment.source_tensors[1]), 2
            ),
            targets={name: round(score, 2) for name, score in targets.items()},
            test_samples=test_samples,
            leaks=[
                name
                for name, x in experiment.targets.items()
                if any(x.overlaps(y.sketch) for y in given + made)
            ],
            outside_networks=sorted({x.pretrained_network or "" for x in given + made} - {""}),
            kept_step=kept_step,
            seconds=round(seconds, 1),
            cpu_seconds=round(cpu_seconds, 1),
            fit_seconds=round(sum(fit.seconds for fit in fits), 1),
            device=_describe(device) + (", bfloat16" if getattr(model, "mixed", False) else ""),
            versions={"sdg-transforms": __version__, "python": platform.python_version()}
            | {name: version(name) for name in ("torch", "torchvision", "torchaudio", "timm")},
            description=settings.description,
            reduced=settings.reduced,
            published=settings.published,
            protocol=protocol,
            variant=variant,
            settings=settings.protocol(),
            parts=self._described(),
            metric=experiment.task.metric,
            cases={name: score.cases for name, score in scores.items() if score.cases},
        )

    def _example_batch(self, device: torch.device) -> Tensor:
        """Take up to 32 evenly spaced samples of the source's validation split."""
        samples = self.experiment.source_tensors[1]
        rows = torch.arange(0, len(samples), -(-len(samples) // 32))
        return samples.held(torch.device("cpu")).batch(rows, device)[0]

    def _save_worst_cases(self, scores: dict[str, Score]) -> None:
        rows = [Row(f"{name}: {OUTLINE_LEGEND}", x.worst) for name, x in scores.items() if x.worst]
        if rows:
            name = re.sub(r"[^\w.=+-]+", "_", f"{self.experiment.source}-{self.spec}")[:150]
            (self.out / WORST_FOLDER).mkdir(parents=True, exist_ok=True)
            write_atomically(
                self.out / WORST_FOLDER / f"{name}-{self.seed}.png", grid_png(rows, 384)
            )

    def _method_fits(self) -> list[Fit]:
        return list({part.fit.folder: part.fit for part in self.method.parts if part.fit}.values())

    def _described(self) -> list[dict[str, Any]]:
        return [term.describe() for term in self.method.base + self.method.own]

    def _drift(self, model: nn.Module, device: torch.device) -> dict[str, float]:
        """Measure accuracy on the source's validation split under each strength level of SLNP."""
        slnp = SLNPAugment.from_pretrained(self.fits.slnp({}).folder)
        count = slnp.weights.architecture.levels

        def score(level: int) -> float:
            def augment(batch: Tensor) -> Tensor:
                levels = torch.full((len(batch),), count - level)
                return slnp.transform(batch, slnp.make_params([batch]) | {"level": levels})

            return evaluate(self.experiment.task, model, self.experiment.source_tensors[1], augment)

        with seeded_stage(device, "drift", self.seed):
            return {f"level {level}": score(level) for level in range(1, count + 1)}


def _describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"cpu, {torch.get_num_threads()} thread(s)" if device.type == "cpu" else device.type
