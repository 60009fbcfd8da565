"""The short training runs that stand in for the user's own, and their validation."""

import copy
import statistics
import time
import timeit
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision import tv_tensors

from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.experiment import Experiment
from sdg_transforms.bench.fits import Fits
from sdg_transforms.bench.methods.combine import build_method
from sdg_transforms.bench.methods.registry import Context
from sdg_transforms.bench.networks import build_network, on_device
from sdg_transforms.bench.training import TrainingMethod, train
from sdg_transforms.bench.tuning.candidates import NONE, steps_of
from sdg_transforms.bench.tuning.families import Family
from sdg_transforms.bench.tuning.ranking import CLEAN
from sdg_transforms.checkpoint.recipe import RecipeConfig
from sdg_transforms.training.devices import seeded_stage
from sdg_transforms.transforms.recipe import Recipe

_CPU = torch.device("cpu")
#: Validation data is scored in this many chunks, whose spread gives the uncertainty.
CHUNKS = 8
#: A network that is already trained goes on at this share of the learning rate.
_CONTINUED_RATE = 0.5


@dataclass(frozen=True)
class Proxy:
    experiment: Experiment
    families: dict[str, Family]
    device: torch.device
    #: Validation samples in each chunk.
    chunk: int
    _shifted: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def network(self) -> nn.Module:
        source, settings = self.experiment.train, self.experiment.settings
        classes = len(source.classes or source.mask_classes)
        with seeded("network", settings.seed):
            model = build_network(self.experiment.task, settings, classes, [])
        return on_device(model, settings, self.device)

    def recipe(self, candidate: str) -> Recipe:
        rate = self.experiment.settings.sample_rate
        modality = self.experiment.train.kind.name
        fields = {"modality": modality, "steps": steps_of(candidate), "sample_rate": rate}
        return Recipe(RecipeConfig.model_validate(fields))

    def augment(self, candidate: str) -> Callable[..., Tensor]:
        recipe = self.recipe(candidate)
        if self.experiment.task.dense:
            return lambda batch, masks: recipe(batch, tv_tensors.Mask(masks))[0]
        return recipe

    def shift(self, family: str) -> Callable[..., Tensor]:
        clamp = self.experiment.train.kind.clamp
        return lambda batch, masks=None: clamp(self.families[family].shift(batch.cpu())).to(
            batch.device
        )

    def trained(
        self,
        model: nn.Module,
        augment: Callable[..., Tensor],
        steps: int,
        stage: str,
        first: bool = False,
    ) -> nn.Module:
        """A copy of `model`, trained further. Within a `stage`, all runs get the same batches."""
        experiment, model = self.experiment, copy.deepcopy(model)
        rate = experiment.settings.learning_rate * (1 if first else _CONTINUED_RATE)
        settings = experiment.settings.model_copy(update={"steps": steps, "learning_rate": rate})
        training, validation = experiment.source_tensors
        context = Context(
            experiment.task, settings, Fits(experiment.train, settings, 0, Path()), [], []
        )
        base = build_method(NONE, context, {}, validation).training().base
        with seeded_stage(self.device, stage, settings.seed):
            train(experiment.task, model, training, None, TrainingMethod(augment, base), settings)
        return model.eval()

    def seconds_per_step(self, model: nn.Module, augment: Callable[..., Tensor]) -> float:
        """Of training. The first, slow steps are left out."""
        times: list[float] = []

        def timed(*batch: Tensor, **masks: Tensor) -> Tensor:
            times.append(time.monotonic())
            return augment(*batch, **masks)

        self.trained(model, timed, 5, "timing")
        return (times[-1] - times[2]) / 2

    def seconds_to_augment(self, candidate: str) -> float:
        rows = torch.arange(self.experiment.settings.batch_size) % (CHUNKS * self.chunk)
        batch, augment = (
            [x[rows].to(self.device) for x in self.validation(CLEAN)],
            self.augment(candidate),
        )
        batch = batch if self.experiment.task.dense else batch[:1]
        return statistics.median(timeit.repeat(lambda: augment(*batch), number=1, repeat=3))

    def validation(self, family: str) -> tuple[Tensor, Tensor]:
        """The same held-out samples and targets, under the same draws each time."""
        if family not in self._shifted:
            with seeded("validation", family, self.experiment.settings.seed):
                if family == CLEAN:
                    data = self.experiment.source_tensors[1].held(_CPU)
                    rows = torch.randperm(max(len(data), CHUNKS * self.chunk))[
                        : CHUNKS * self.chunk
                    ]
                    self._shifted[family] = data.batch(rows % len(data), _CPU)
                else:
                    inputs, targets = self.validation(CLEAN)
                    self._shifted[family] = self.shift(family)(inputs), targets
        return self._shifted[family]

    def scores(self, model: nn.Module, families: Iterable[str]) -> dict[str, list[float]]:
        return {name: self.chunk_scores(model, *self.validation(name)) for name in families}

    @torch.no_grad()
    def chunk_scores(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> list[float]:
        outputs = torch.cat([model.eval()(x.to(self.device)).cpu() for x in inputs.split(64)])
        pairs = zip(outputs.chunk(CHUNKS), targets.chunk(CHUNKS), strict=True)
        return [round(self.experiment.task.batch_score(*pair), 2) for pair in pairs]
