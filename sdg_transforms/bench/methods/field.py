"""Image baselines from the domain generalisation literature."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.bench.methods.part import Context, Part, method, uniform
from sdg_transforms.bench.training import Augment, cross_entropy
from sdg_transforms.checkpoint.config import NonNegative, Positive, Share
from sdg_transforms.nn import Destylization
from sdg_transforms.pretrain.geada.settings import SMALL_SIDE
from sdg_transforms.pretrain.settings import Count


@method("randconv", "image")
def randconv(context: Context) -> Part:
    return Part(random_convolution)


def random_convolution(batch: Tensor) -> Tensor:
    """RandConv (Xu et al. 2021): each image's own kernel of size 1, 3, 5 or 7, and own blend."""
    centred = 2 * batch - 1
    filtered = torch.empty_like(centred)
    sizes = 1 + 2 * torch.randint(4, (len(batch),))
    for size in sizes.unique().tolist():
        chosen = centred[sizes == size]
        weight = torch.randn(3 * len(chosen), 3, size, size).to(batch) / (3 * size**2) ** 0.5
        flat = F.conv2d(chosen.flatten(0, 1), weight, padding=size // 2, groups=len(chosen))
        filtered[sizes == size] = flat.reshape(chosen.shape)
    return (centred.lerp(filtered, uniform(batch)) + 1) / 2


@method("prorandconv", "image")
def prorandconv(context: Context, repeats: Count = 10) -> Part:
    """Pro-RandConv (Choi et al. 2023): one random block for a batch, trained with the clean one."""

    def augment(batch: Tensor) -> Tensor:
        reach = 0.2 if batch.shape[-1] <= SMALL_SIDE else 0.5
        offsets = reach * torch.rand(()) * _smooth_fields(18, batch.shape[-1])
        window = torch.exp(-torch.tensor([1.0, 0, 1]) / (2 * (0.01 + torch.rand(())) ** 2))
        weight = (torch.randn(3, 3, 3, 3) / 27**0.5 * window * window[:, None]).to(batch)
        scale, shift = 0.5 * torch.randn(2, 3).to(batch)
        x = 2 * batch - 1
        for _ in range(int(torch.randint(repeats, ())) + 1):
            x = deformed_convolution(x, offsets.to(x), weight)
            x = F.instance_norm(x, weight=scale, bias=shift).tanh()
        return (x + 1) / 2

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        return F.cross_entropy(model(torch.cat([inputs, augment(inputs)])), labels.repeat(2))

    return Part(augment, objective=objective)


def deformed_convolution(x: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """torchvision's 3×3 `deform_conv2d`, but faster, for square images that share offsets."""
    side = x.shape[-1]
    taps, pixels = (
        torch.cartesian_prod(axis, axis).to(x) for axis in (torch.arange(-1, 2), torch.arange(side))
    )
    positions = taps[:, None] + pixels + offsets.view(9, 2, -1).mT
    grid = ((2 * positions + 1) / side - 1).flip(-1)
    sampled = F.grid_sample(x.reshape(1, -1, side, side), grid[None], align_corners=False)
    return (weight.flatten(1) @ sampled.view(len(x), -1, side**2)).view(x.shape)


def _smooth_fields(count: int, side: int) -> Tensor:
    fields = F.interpolate(torch.randn(1, count, 4, 4), (side, side), mode="bicubic")
    return F.instance_norm(fields)


class MixStatistics(nn.Module):
    """Mixes each sample's mean and deviation over `axes` with those of another in its batch."""

    def __init__(self, axes: tuple[int, ...], alpha: float, p: float) -> None:
        super().__init__()
        self.axes = axes
        self.beta = torch.distributions.Beta(alpha, alpha)
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or torch.rand(()) >= self.p:
            return x
        variance, mean = torch.var_mean(x.detach(), self.axes, correction=0, keepdim=True)
        deviation = (variance + 1e-6).sqrt()
        share = self.beta.sample((len(x), *[1] * (x.ndim - 1))).to(x)
        other = torch.randperm(len(x))
        mixed_mean, mixed_deviation = (y[other].lerp(y, share) for y in (mean, deviation))
        return (x - mean) / deviation * mixed_deviation + mixed_mean


@method("mixstyle", "image")
def mixstyle(context: Context, alpha: Positive = 0.1, p: Share = 0.5) -> Part:
    """MixStyle (Zhou et al. 2021), after the first two stages."""
    return Part(insertions=[("early", lambda _: MixStatistics((2, 3), alpha, p))])


@method("destylization", "image")
def destylization(context: Context) -> Part:
    return Part(insertions=[("style", Destylization)])


@method("ada", "image")
def ada(context: Context, ascents: Count = 15, gamma: NonNegative = 1.0) -> Part:
    """ADA (Volpi et al. 2018), online: every tenth batch adds its adversarial copy to a pool.

    From then on, half of each batch comes from the pool, which keeps the latest 100 copies.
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
        return cross_entropy(model.train(), inputs, labels, augment)

    return Part(objective=objective)


def _ascend(model: nn.Module, inputs: Tensor, labels: Tensor, steps: int, gamma: float) -> Tensor:
    """Raise the loss, less γ times the squared move of the last layer's input."""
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
