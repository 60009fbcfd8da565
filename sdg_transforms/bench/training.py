"""Training and scoring, the same for every method. Nothing here sees a target domain."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.data.images import to_float
from sdg_transforms.pretrain.display import Display
from sdg_transforms.pretrain.feed import MOST_HELD_BYTES
from sdg_transforms.pretrain.runtime import descend

Augment = Callable[[Tensor], Tensor]
#: The loss from a model, a batch under the base augmentation, its labels, and the method's own.
Objective = Callable[[nn.Module, Tensor, Tensor, Augment], Tensor]


@dataclass(frozen=True)
class Labelled:
    #: Images (N, 3, H, W), uint8 or in [0, 1], or clips (N, 1, T).
    inputs: Tensor
    labels: Tensor

    def batch(self, rows: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        return to_float(self.inputs[rows].to(device)), self.labels[rows].to(device)

    def held(self, device: torch.device) -> "Labelled":
        """On the device, if it is small enough to stay there."""
        if self.inputs.nbytes > MOST_HELD_BYTES:
            return self
        return Labelled(self.inputs.to(device), self.labels.to(device))


def cross_entropy(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
    return F.cross_entropy(model(augment(inputs)), labels)


def unchanged(batch: Tensor) -> Tensor:
    return batch


@dataclass(frozen=True)
class Recipe:
    augment: Augment = unchanged
    base: Augment = unchanged
    objective: Objective = cross_entropy


def train(
    model: nn.Module,
    training: Labelled,
    validation: Labelled,
    recipe: Recipe,
    settings: BenchSettings,
    display: Display | None = None,
) -> int:
    """Leave in `model` the latest weights with the best validation accuracy; return their step."""
    steps = settings.steps
    assert steps
    device = next(model.parameters()).device
    training = training.held(device)
    optimiser = _optimiser(model, settings)
    checks = {
        math.ceil(steps * (n + 1) / settings.validations) for n in range(settings.validations)
    }
    # The order has its own generator, so that every method sees the same batches under one seed.
    order = torch.Generator().manual_seed(torch.initial_seed())
    batches = _batches(len(training.labels), settings.batch_size, order)
    best, kept, state = -1.0, 0, {}
    for step in (display or Display(False)).track(range(1, steps + 1), "Training"):
        optimiser.param_groups[0]["lr"] = _learning_rate(settings, (step - 0.5) / steps)
        inputs, labels = training.batch(next(batches), device)
        loss = recipe.objective(model.train(), recipe.base(inputs), labels, recipe.augment)
        descend(loss, optimiser, 100.0, f"the classifier, at step {step},")
        if step in checks and (score := accuracy(model, validation)) >= best:
            best, kept, state = score, step, copy.deepcopy(model.state_dict())
    model.eval().load_state_dict(state)
    return kept


@torch.no_grad()
def accuracy(model: nn.Module, data: Labelled, augment: Augment = unchanged) -> float:
    """In per cent, in eval mode."""
    device = next(model.eval().parameters()).device
    batches = (data.batch(rows, device) for rows in torch.arange(len(data.labels)).split(64))
    correct = sum((model(augment(x)).argmax(1) == labels).sum() for x, labels in batches)
    return 100 * float(correct) / len(data.labels)


def _batches(count: int, size: int, order: torch.Generator) -> Iterator[Tensor]:
    size = min(size, count)
    while True:
        yield from torch.randperm(count, generator=order)[: count - count % size].split(size)


def _optimiser(model: nn.Module, settings: BenchSettings) -> torch.optim.Optimizer:
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(model.parameters(), weight_decay=settings.weight_decay, fused=True)
    return torch.optim.SGD(
        model.parameters(),
        momentum=0.9,
        weight_decay=settings.weight_decay,
        nesterov=settings.optimizer == "nesterov",
    )


def _learning_rate(settings: BenchSettings, progress: float) -> float:
    """Stepped at `decay_at`, or else a warm-up over 5% of the run and a cosine."""
    if settings.decay_at:
        factor = settings.decay ** sum(progress >= share for share in settings.decay_at)
    else:
        factor = min(progress / 0.05, 1) * (1 + math.cos(math.pi * progress)) / 2
    return factor * settings.learning_rate
