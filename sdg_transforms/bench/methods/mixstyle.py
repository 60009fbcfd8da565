"""MixStyle, which mixes feature statistics between the samples of a batch."""

import torch
from torch import Tensor, nn

from sdg_transforms._core.records import Fraction, Positive
from sdg_transforms.bench.methods.registry import Component, Context, method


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
    """Insert MixStyle (Zhou et al. 2021) after each of the network's first two stages.

    With probability `p`, a layer mixes feature statistics between the samples of a batch, by
    weights drawn from Beta(`alpha`, `alpha`).
    """
    return Component(insertions=[("early", lambda _: MixStatistics((2, 3), alpha, p))])
