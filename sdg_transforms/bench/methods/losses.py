"""Methods that bring their own loss: adversarial augmentation, consistency, MixUp and CutMix."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms import v2

from sdg_transforms._core.baselines import uniform
from sdg_transforms._core.records import Count, NonNegative, Positive
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.tasks.base import Augment


@method("image", dense=False)
def ada(context: Context, ascents: Count = 15, gamma: NonNegative = 1.0) -> Component:
    """Apply adversarial data augmentation (Volpi et al. 2018) during training.

    Every tenth batch gets `ascents` steps of gradient ascent, and joins a pool of the latest 100.
    About half of each later batch comes from that pool.
    """
    pool: list[tuple[Tensor, Tensor]] = []
    steps = itertools.count(1)

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        if next(steps) % 10 == 0:
            pool[:] = [*pool[-99:], (_ascend(model, inputs, labels, ascents, gamma), labels)]
        if pool:
            old_inputs, old_labels = pool[int(torch.randint(len(pool), ()))]
            swapped = uniform(labels) < 0.5
            inputs = torch.where(swapped[:, None, None, None], old_inputs, inputs)
            labels = torch.where(swapped, old_labels, labels)
        return F.cross_entropy(model.train()(augment(inputs)), labels)

    return Component(objective=objective)


def _ascend(model: nn.Module, inputs: Tensor, labels: Tensor, steps: int, gamma: float) -> Tensor:
    """Raise the loss by gradient ascent on the inputs. `gamma` penalises changed features."""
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


@method("any", dense=False)
def jsd(context: Context, weight: NonNegative = 12.0) -> Component:
    """Add AugMix's Jensen–Shannon loss between a batch and two views, as in "augmix+jsd"."""

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        logits = model(torch.cat([inputs, augment(inputs), augment(inputs)]))
        log_p = logits.log_softmax(1).unflatten(0, (3, -1))
        log_mean = log_p.exp().mean(0).clamp(min=1e-7).log()
        divergence = (log_p.exp() * (log_p - log_mean)).sum(2).mean()
        return F.nll_loss(log_p[0], labels) + weight * divergence

    return Component(objective=objective)


@method("image", dense=False)
def mixup(context: Context, alpha: Positive = 1.0) -> Component:
    return _mixing(v2.MixUp(alpha=alpha, num_classes=len(context.train.classes)))


@method("image", dense=False)
def cutmix(context: Context, alpha: Positive = 1.0) -> Component:
    return _mixing(v2.CutMix(alpha=alpha, num_classes=len(context.train.classes)))


def _mixing(mix: v2.Transform) -> Component:
    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        mixed, soft_labels = mix(augment(inputs), labels)
        return F.cross_entropy(model(mixed), soft_labels)

    return Component(objective=objective)
