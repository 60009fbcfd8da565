"""Taking a step, and scheduling the learning rate."""

import math

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from sdg_transforms.training.processes import ProcessGroup


def optimizer_step(
    loss: Tensor,
    optimiser: torch.optim.Optimizer,
    clip: float,
    what: str,
    processes: ProcessGroup | None = None,
) -> None:
    """One step with a clipped gradient. A non-finite one stops the fit before any weight moves."""
    optimiser.zero_grad()
    loss.backward()
    parameters = [weight for group in optimiser.param_groups for weight in group["params"]]
    if processes:
        processes.average(weight.grad for weight in parameters)
    norm = nn.utils.clip_grad_norm_(parameters, clip)
    if not (loss.isfinite() & norm.isfinite()):
        raise ValueError(
            f"The fit diverged: {what} has a non-finite loss or gradient. Its weights were not "
            "saved. Lower the learning rate, or go back to the default settings."
        )
    optimiser.step()


def cosine_schedule(
    optimiser: torch.optim.Optimizer, steps: int, warm_up: float, first_step: int = 0
) -> LambdaLR:
    """A cosine to zero, times a linear warm-up over the share `warm_up` of the steps."""

    # LinearLR and CosineAnnealingLR take the rate at a step's start, and this takes it at its
    # middle. Released fits and results were made so, and would not repeat under those two.
    def factor(step: int) -> float:
        progress = (first_step + step + 0.5) / steps
        return min(progress / warm_up, 1) * (1 + math.cos(math.pi * progress)) / 2

    return LambdaLR(optimiser, factor)
