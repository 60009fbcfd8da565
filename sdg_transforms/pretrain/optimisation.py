"""Take optimiser steps, and schedule the learning rate."""

import math

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from sdg_transforms.pretrain.processes import ProcessGroup


def optimizer_step(
    loss: Tensor,
    optimiser: torch.optim.Optimizer,
    clip: float,
    what: str,
    processes: ProcessGroup | None = None,
) -> None:
    """Backpropagate `loss` to the optimiser's weights alone, average over `processes`, and step.

    `clip` bounds the gradient's norm, unless it is 0. A non-finite loss or gradient raises a
    ValueError that names `what`, before any weight changes.
    """
    optimiser.zero_grad()
    parameters = [x for group in optimiser.param_groups for x in group["params"] if x.requires_grad]
    loss.backward(inputs=parameters)
    if processes:
        processes.average(weight.grad for weight in parameters)
    norm = nn.utils.clip_grad_norm_(parameters, clip or math.inf)
    if not (loss.isfinite() & norm.isfinite()):
        raise ValueError(
            f"The fit diverged: {what} has a non-finite loss or gradient. Its weights were not "
            "saved. Lower the learning rate, or go back to the default settings."
        )
    optimiser.step()


def cosine_schedule(
    optimiser: torch.optim.Optimizer, steps: int, warm_up: float, first_step: int = 0
) -> LambdaLR:
    """Make a learning-rate schedule that decays to zero along a cosine over `steps`.

    It warms up linearly over the fraction `warm_up` of them. A resumed run starts at `first_step`.
    """

    def factor(step: int) -> float:
        progress = (first_step + step + 0.5) / steps
        return min(progress / warm_up, 1) * (1 + math.cos(math.pi * progress)) / 2

    return LambdaLR(optimiser, factor)
