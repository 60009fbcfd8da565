"""Train and score the small network that stands in for the user's own."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision import tv_tensors

from sdg_transforms._core.seeding import seeded, seeded_stage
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
from sdg_transforms.transforms.recipe import Recipe

_CPU = torch.device("cpu")
#: Held-out data is scored in this many chunks, whose spread gives the standard error.
CHUNKS = 8
#: Segmentation is scored on this many patches. A smaller classification set is repeated up to this
#: number, so that each family of shifts is sampled often enough.
_LEAST_SCORED = 96
#: A network that is already trained continues at this fraction of the learning rate.
_CONTINUED_RATE = 0.5


class OutOfTimeError(Exception):
    """The time limit has been reached."""


def check_time(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise OutOfTimeError


@dataclass(frozen=True)
class Proxy:
    experiment: Experiment
    families: dict[str, Family]
    device: torch.device
    _shifted: dict[str, Tensor] = field(default_factory=dict)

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
        return lambda batch, masks=None: recipe(batch)

    def shift(self, family: str) -> Callable[..., Tensor]:
        clamp, shift = self.experiment.train.kind.clamp, self.families[family].shift
        return lambda batch, masks=None: clamp(shift(batch.cpu())).to(batch.device)

    def train(
        self,
        model: nn.Module,
        augment: Callable[..., Tensor],
        steps: int,
        deadline: float,
        first: bool = False,
    ) -> None:
        """Train `model` in place, raising `OutOfTimeError` once `time.monotonic` passes `deadline`.

        Set `first` for a new model's initial training. Otherwise the learning rate is halved, and
        every call sees the same batches, so that augmentations are compared fairly.
        """

        def timed(batch: Tensor, **masks: Tensor) -> Tensor:
            check_time(deadline)
            return augment(batch, **masks)

        experiment, (training, validation) = self.experiment, self.experiment.source_tensors
        rate = experiment.settings.learning_rate * (1 if first else _CONTINUED_RATE)
        settings = experiment.settings.model_copy(update={"steps": steps, "learning_rate": rate})
        fits = Fits(experiment.train, settings, 0, Path())
        context = Context(experiment.task, settings, fits, [], [])
        base = build_method(NONE, context, {}, validation).training().base
        with seeded_stage(self.device, "probe" if first else "round", settings.seed):
            train(experiment.task, model, training, None, TrainingMethod(timed, base), settings)

    @cached_property
    def held_out(self) -> tuple[Tensor, Tensor]:
        """The validation inputs and their targets, on the CPU.

        For classification, they are sorted by class, and repeated if there are few. For
        segmentation, they are random patches and their masks.
        """
        with seeded("validation", self.experiment.settings.seed):
            data = self.experiment.source_tensors[1].held(_CPU)
            if self.experiment.task.dense:
                return data.batch(torch.randperm(len(data))[:_LEAST_SCORED], _CPU)
            rows = self.experiment.validation.labels.argsort(stable=True)
            return data.batch(rows.repeat_interleave(-(-_LEAST_SCORED // len(rows))), _CPU)

    @property
    def chance(self) -> float:
        """The score of a network that has learned nothing."""
        return 0 if self.experiment.task.dense else 100 / len(self.held_out[1].unique())

    @torch.no_grad()
    def scores(self, model: nn.Module, family: str, deadline: float) -> list[float]:
        """Score the model on the held-out data under the simulated shift `family`, such as "blur".

        Pass `CLEAN` for no shift. Return one score for each of up to `CHUNKS` parts of the data, so
        that their spread gives a standard error. Their mean is the balanced accuracy or the Dice,
        in per cent.
        """
        check_time(deadline)
        inputs, targets = self.held_out
        if family != CLEAN and family not in self._shifted:
            with seeded("validation", family, self.experiment.settings.seed):
                self._shifted[family] = self.shift(family)(inputs)
        batches = self._shifted.get(family, inputs).split(64)
        outputs = torch.cat([model.eval()(x.to(self.device)).cpu() for x in batches])
        if self.experiment.task.dense:
            pairs = zip(outputs.chunk(CHUNKS), targets.chunk(CHUNKS), strict=True)
            return [round(self.experiment.task.batch_score(*pair), 2) for pair in pairs]
        # Each class can earn the same number of points, however many samples it has.
        points = (outputs.argmax(1) == targets) * self.chance / targets.bincount()[targets]
        return [round(CHUNKS * points[n::CHUNKS].sum().item(), 2) for n in range(CHUNKS)]
