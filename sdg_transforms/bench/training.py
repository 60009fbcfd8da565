"""Define a task, and train its network alike for every method, without seeing a target domain."""

import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR

from sdg_transforms._core.tensors import to_float
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.dataset import Format, SampleSet
from sdg_transforms.data.progress import QUIET, Progress
from sdg_transforms.pretrain.batches import MOST_HELD_BYTES, BatchLoader
from sdg_transforms.pretrain.loop import cosine_schedule, optimizer_step
from sdg_transforms.pretrain.patches import Patches

Site = Literal["style", "early", "spectrogram", "stages"]
#: For each insertion site, the layers to insert after and their numbers of output channels.
Sites = dict[Site, dict[str, int]]
#: Where a layer goes, and how to make it for a number of channels.
Insertion = tuple[Site, Callable[[int], nn.Module]]
Augment = Callable[[Tensor], Tensor]
CPU = torch.device("cpu")
#: The fraction of a run spent on learning-rate warm-up.
_WARM_UP = 0.05
#: Computes the loss from the model, a batch after `base`, its labels, and the method's `augment`.
Objective = Callable[[nn.Module, Tensor, Tensor, Augment], Tensor]


@dataclass(frozen=True)
class LabelledTensors:
    #: Images (N, 3, H, W), uint8 or in [0, 1], or clips (N, 1, T).
    inputs: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, rows: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        return to_float(self.inputs[rows].to(device)), self.labels[rows].to(device)

    def held(self, device: torch.device) -> "LabelledTensors":
        """Prepare for one run: move the tensors to the device, if they are small enough."""
        fits = self.inputs.nbytes <= MOST_HELD_BYTES
        return LabelledTensors(self.inputs.to(device), self.labels.to(device)) if fits else self


TrainingData = LabelledTensors | Patches


@dataclass(frozen=True)
class Score:
    mean: float  #: In per cent.
    #: The score by case and class, for tasks that score each case separately.
    cases: dict[str, dict[str, float]] = field(default_factory=dict)
    #: Pictures of the lowest-scoring cases, by their captions.
    worst: dict[str, Tensor] = field(default_factory=dict)


class Task(ABC):
    """A learning problem, such as segmentation: its data loading, network, loss and metric."""

    #: The methods that are compared when none are named.
    methods: ClassVar[list[str]]
    #: The default number of epochs in a run.
    epochs: ClassVar[int]
    metric: ClassVar[str] = "accuracy"
    #: Whether each pixel has a target, so that no method may move or mix pixels.
    dense: ClassVar[bool] = False
    #: How inputs are prepared. Runs that were fed in different ways share no table.
    feeding: ClassVar[dict[str, str]] = {}

    @abstractmethod
    def with_defaults(self, settings: BenchSettings, train: SampleSet) -> BenchSettings: ...

    @abstractmethod
    def load(self, samples: SampleSet, settings: BenchSettings) -> TrainingData: ...

    def stored(self, train: SampleSet, settings: BenchSettings) -> BenchSettings:
        """Return the settings to `load` the training samples with, before any base augmentation."""
        return settings

    @abstractmethod
    def network(self, settings: BenchSettings, classes: int, pretrained: bool) -> nn.Module: ...

    @abstractmethod
    def sites(self, model: nn.Module, backbone: str) -> Sites: ...

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def score(self, model: nn.Module, data: Any) -> Score:
        """Put the model in eval mode, and compute its accuracy or Dice on `data`, from `load`."""

    def settings_for(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        Format.of(settings).check(train.modality, train.name)
        scaled = self.with_defaults(settings, train)
        epoch = len(train) / scaled.batch_size
        usual = min(max(round(self.epochs * epoch), 200), 5000)
        asked = settings.epochs and max(round(settings.epochs * epoch), 1)
        return scaled.model_copy(update={"steps": settings.steps or asked or usual, "epochs": None})


@dataclass(frozen=True)
class TrainingMethod:
    #: The method's augmentation, which runs after `base`. In segmentation it also gets `masks`.
    augment: Callable[..., Tensor]
    base: Augment = torch.clone
    #: Replaces the task's loss.
    objective: Objective | None = None
    #: The augmentation that runs before `base`, on the CPU, in `workers` DataLoader workers.
    in_workers: Any = None
    workers: int = 0


def train(
    task: Task,
    model: nn.Module,
    training: TrainingData,
    validation: TrainingData | None,
    method: TrainingMethod,
    settings: BenchSettings,
    display: Progress = QUIET,
) -> int:
    """Train `model`, restore the checkpoint with the best validation score, and return its step."""
    steps = settings.steps
    assert steps
    device = next(model.parameters()).device
    sgd = partial(torch.optim.SGD, momentum=0.9, nesterov=settings.optimizer == "nesterov")
    make: Any = partial(torch.optim.AdamW, fused=True) if settings.optimizer == "adamw" else sgd
    optimiser = make(model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)
    if drops := [math.ceil(fraction * steps - 0.5) for fraction in settings.decay_at]:
        schedule: LRScheduler = MultiStepLR(optimiser, drops, settings.decay)
    else:
        schedule = cosine_schedule(optimiser, steps, _WARM_UP)
    count = settings.validations
    # A single validation would have no checkpoints to choose between.
    checks = {math.ceil(steps * (n + 1) / count) for n in range(count) if count > 1}
    # The order has its own generator, so that every method sees the same batches under one seed.
    order = torch.Generator().manual_seed(torch.initial_seed())
    size = min(settings.batch_size, len(training))
    epochs = (torch.randperm(len(training), generator=order).split(size) for _ in range(steps))
    batches = itertools.islice((x for epoch in epochs for x in epoch if len(x) == size), steps)

    def read(rows: Tensor) -> tuple[Tensor, Tensor]:
        inputs, labels = training.held(CPU).batch(rows, CPU)
        return method.in_workers(inputs, labels if task.dense else None), labels

    if method.in_workers:
        loaded = BatchLoader(read, device, method.workers).stream(batches)
    else:
        loaded = map(partial(training.held(device).batch, device=device), batches)
    best, kept, state = -1.0, 0, {}
    for step in display.track(range(1, steps + 1), "Training"):
        inputs, labels = next(loaded)
        inputs = method.base(inputs)
        augment = partial(method.augment, masks=labels) if task.dense else method.augment
        if method.objective:
            loss = method.objective(model.train(), inputs, labels, augment)
        else:
            loss = task.loss(model.train()(augment(inputs)), labels)
        optimizer_step(loss, optimiser, 100.0, f"the classifier, at step {step},")
        schedule.step()
        if validation and step in checks and (new := task.score(model, validation).mean) >= best:
            best, kept, state = new, step, copy.deepcopy(model.state_dict())
    model.eval().load_state_dict(state or model.state_dict())
    return kept or steps
