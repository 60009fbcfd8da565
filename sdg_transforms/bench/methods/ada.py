"""Adversarial data augmentation."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.records import Count, NonNegative
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.nn.ops.weightless import uniform


@method("ada", "image", dense=False)
def ada(context: Context, ascents: Count = 15, gamma: NonNegative = 1.0) -> Component:
    """Apply adversarial data augmentation (Volpi et al. 2018) during training.

    Every tenth batch gets `ascents` steps of gradient ascent, with `gamma` weighting the penalty on
    changed features, and joins a pool of the latest 100. About half of each later batch comes from
    that pool.
    """
    pool: list[tuple[Tensor, Tensor]] = []
    step = 0

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        nonlocal step
        step += 1
        if step % 10 == 0:
            pool[:] = [*pool[-99:], (_ascend(model, inputs, labels, ascents, gamma), labels)]
        if pool:
            old_inputs, old_labels = pool[int(torch.randint(len(pool), ()))]
            swapped = uniform(labels) < 0.5
            inputs = torch.where(swapped[:, None, None, None], old_inputs, inputs)
            labels = torch.where(swapped, old_labels, labels)
        return F.cross_entropy(model.train()(augment(inputs)), labels)

    return Component(objective=objective)


def _ascend(model: nn.Module, inputs: Tensor, labels: Tensor, steps: int, gamma: float) -> Tensor:
    """Make an adversarial batch by `steps` steps of gradient ascent on the inputs.

    It maximises the cross-entropy minus `gamma` times the mean squared change in the features that
    enter the last linear layer.
    """
    features: list[Tensor] = []
    head = [module for module in model.eval().modules() if isinstance(module, nn.Linear)][-1]
    with head.register_forward_pre_hook(lambda _, given: features.append(given[0])):
        for _ in range(steps):
            inputs = inputs.detach().requires_grad_()
            loss = F.cross_entropy(model(inputs), labels)
            loss = loss - gamma * F.mse_loss(features[-1], features[0].detach())
            # The published step is 1, on the mean loss of 32 samples.
            inputs = inputs + len(inputs) / 32 * torch.autograd.grad(loss, inputs)[0]
    return inputs.detach()
