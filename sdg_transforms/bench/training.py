"""Train and score a network in the same way for every method, without seeing a target domain."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR

from sdg_transforms._core.devices import send
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.base import CPU, Augment, Task, TrainingData, unchanged
from sdg_transforms.data.progress import Progress
from sdg_transforms.pretrain.batches import SeededBatches, worker_loader
from sdg_transforms.pretrain.optimisation import cosine_schedule, optimizer_step

#: The fraction of a run spent on learning-rate warm-up.
_WARM_UP = 0.05
#: Computes the loss from the model, a batch after `base`, its labels, and the method's `augment`.
Objective = Callable[[nn.Module, Tensor, Tensor, Augment], Tensor]


@dataclass(frozen=True)
class TrainingMethod:
    #: The method's augmentation, which runs after `base`. In segmentation it also gets `masks`.
    augment: Callable[..., Tensor] = unchanged
    base: Augment = unchanged
    #: Replaces the task's loss.
    objective: Objective | None = None
    #: The augmentation that runs before `base`, on the CPU, in `workers` DataLoader workers.
    in_workers: Callable[..., Tensor] | None = None
    workers: int = 0


def train(
    task: Task,
    model: nn.Module,
    training: TrainingData,
    validation: TrainingData | None,
    method: TrainingMethod,
    settings: BenchSettings,
    display: Progress | None = None,
) -> int:
    """Train `model`, restore the checkpoint with the best validation score, and return its step."""
    steps = settings.steps
    assert steps
    device = next(model.parameters()).device
    optimiser = _optimiser(model, settings)
    schedule = _schedule(optimiser, settings, steps)
    count = settings.validations
    # A single validation would have no checkpoints to choose between.
    checks = {math.ceil(steps * (n + 1) / count) for n in range(count) if count > 1}
    # The order has its own generator, so that every method sees the same batches under one seed.
    order = torch.Generator().manual_seed(torch.initial_seed())
    batches = _batches(len(training), settings.batch_size, order)
    loaded = _loaded(task, training, itertools.islice(batches, steps), method, device)
    best, kept, state = -1.0, 0, {}
    for step in (display or Progress(False)).track(range(1, steps + 1), "Training"):
        inputs, labels = next(loaded)
        inputs = method.base(inputs)
        augment = partial(method.augment, masks=labels) if task.dense else method.augment
        if method.objective:
            loss = method.objective(model.train(), inputs, labels, augment)
        else:
            loss = task.loss(model.train()(augment(inputs)), labels)
        optimizer_step(loss, optimiser, 100.0, f"the classifier, at step {step},")
        schedule.step()
        if validation and step in checks and (score := evaluate(task, model, validation)) >= best:
            best, kept, state = score, step, copy.deepcopy(model.state_dict())
    model.eval().load_state_dict(state or model.state_dict())
    return kept or steps


@torch.no_grad()
def evaluate(
    task: Task, model: nn.Module, data: TrainingData, augment: Augment = unchanged
) -> float:
    """Compute the task's metric in per cent, in eval mode."""
    return task.score(model.eval(), data, augment).mean


def _loaded(
    task: Task,
    data: TrainingData,
    batches: Iterator[Tensor],
    method: TrainingMethod,
    device: torch.device,
) -> Iterator[tuple[Tensor, Tensor]]:
    if not (augment := method.in_workers):
        data = data.held(device)
        return (data.batch(rows, device) for rows in batches)

    def read(rows: Tensor) -> tuple[Tensor, Tensor]:
        inputs, labels = data.held(CPU).batch(rows, CPU)
        return augment(inputs, labels if task.dense else None), labels

    jobs = [(torch.initial_seed() + step, rows.tolist()) for step, rows in enumerate(batches)]
    loader = worker_loader(SeededBatches(read), jobs, method.workers, device)
    return ((send(inputs, device), send(labels, device)) for inputs, labels in loader)


def _batches(count: int, size: int, order: torch.Generator) -> Iterator[Tensor]:
    size = min(size, count)
    while True:
        yield from torch.randperm(count, generator=order)[: count - count % size].split(size)


def _optimiser(model: nn.Module, settings: BenchSettings) -> torch.optim.Optimizer:
    weights, rate, decay = model.parameters(), settings.learning_rate, settings.weight_decay
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(weights, rate, weight_decay=decay, fused=True)
    nesterov = settings.optimizer == "nesterov"
    return torch.optim.SGD(weights, rate, momentum=0.9, weight_decay=decay, nesterov=nesterov)


def _schedule(optimiser: torch.optim.Optimizer, settings: BenchSettings, steps: int) -> LRScheduler:
    if not settings.decay_at:
        return cosine_schedule(optimiser, steps, _WARM_UP)
    # `decay_at` holds fractions of the run. Round each to the nearest step.
    milestones = [math.ceil(fraction * steps - 0.5) for fraction in settings.decay_at]
    return MultiStepLR(optimiser, milestones, settings.decay)
