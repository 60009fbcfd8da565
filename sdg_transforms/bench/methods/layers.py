"""Methods that put layers into the network: normalisation, and mixing of feature statistics."""

import torch
from torch import Tensor, nn

from sdg_transforms._core.records import Count, Fraction, Positive
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.unet import UNet
from sdg_transforms.slnp.destylization import add_destylization
from sdg_transforms.slnp.local_normalize import local_normalize
from sdg_transforms.slnp.norms import Destylization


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
        weight = self.beta.sample((len(x), *[1] * (x.ndim - 1))).to(x)
        other = torch.randperm(len(x))
        mixed_mean, mixed_deviation = (y[other].lerp(y, weight) for y in (mean, deviation))
        return (x - mean) / deviation * mixed_deviation + mixed_mean


@method("mixstyle", "image")
def mixstyle(context: Context, alpha: Positive = 0.1, p: Fraction = 0.5) -> Component:
    """Insert MixStyle (Zhou et al. 2021) after each of the network's first two stages."""
    return Component(insertions=[("early", lambda _: MixStatistics((2, 3), alpha, p))])


@method("destylization", "image")
def destylization(context: Context) -> Component:
    """Insert instance normalisation, which the SLNP paper calls destylization, where it does."""
    return Component(insertions=[("style", Destylization)])


@method("add-destylization", "image")
def added_destylization(context: Context) -> Component:
    """Insert instance normalisation (destylization) after the network's first stage."""

    def prepare(model: nn.Module, batch: Tensor) -> None:
        first_stage, *_ = context.task.sites(model, context.settings.backbone)["early"]
        add_destylization(model, batch, after=first_stage)

    return Component(prepare=prepare)


@method("local-normalize", "image")
def local_normalization(context: Context, window: Count = 40) -> Component:
    """Normalise the input's local mean and contrast over `window` pixels, with `LocalNormalize`."""

    def prepare(model: nn.Module, batch: Tensor) -> None:
        first = model.get_submodule("down.0" if isinstance(model, UNet) else "backbone")
        first.register_forward_pre_hook(
            lambda _, inputs: local_normalize(inputs[0], max(round(window / 5), 1), 0.01, False)
        )

    return Component(prepare=prepare)
