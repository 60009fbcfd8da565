"""Methods that put layers into the network: masking, normalisation, and mixing of statistics."""

import torch
from torch import Tensor, nn

from sdg_transforms._core.records import Count, Fraction, Positive
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.tasks.base import Site
from sdg_transforms.bench.unet import UNet
from sdg_transforms.slnp.destylization import add_destylization as destylize
from sdg_transforms.slnp.local_normalize import local_normalize as normalize
from sdg_transforms.slnp.norms import RFN, Destylization


class MixStatistics(nn.Module):
    """Mix each sample's mean and deviation over `axes` with those of another in its batch."""

    def __init__(self, axes: tuple[int, ...], alpha: float, p: float) -> None:
        super().__init__()
        self.axes, self.p = axes, p
        self.beta = torch.distributions.Beta(alpha, alpha)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or torch.rand(()) >= self.p:
            return x
        variance, mean = torch.var_mean(x.detach(), self.axes, correction=0, keepdim=True)
        deviation = (variance + 1e-6).sqrt()
        weight = self.beta.sample((len(x), *[1] * (x.ndim - 1))).to(x)
        other = torch.randperm(len(x))
        mixed_mean, mixed_deviation = (y[other].lerp(y, weight) for y in (mean, deviation))
        return (x - mean) / deviation * mixed_deviation + mixed_mean


@method("image")
def mixstyle(context: Context, alpha: Positive = 0.1, p: Fraction = 0.5) -> Component:
    """Insert MixStyle (Zhou et al. 2021) after each of the network's first two stages."""
    return Component(insertions=[("early", lambda _: MixStatistics((2, 3), alpha, p))])


@method("image")
def destylization(context: Context) -> Component:
    """Insert instance normalisation where the SLNP paper has its destylization."""
    return Component(insertions=[("style", Destylization)])


@method("image")
def add_destylization(context: Context) -> Component:
    """Insert instance normalisation (destylization) after the network's first stage."""

    def prepare(model: nn.Module, batch: Tensor) -> None:
        first_stage, *_ = context.task.sites(model, context.settings.backbone)["early"]
        destylize(model, batch, after=first_stage)

    return Component(prepare=prepare)


@method("image")
def local_normalize(context: Context, window: Count = 40) -> Component:
    """Normalise the input's local mean and contrast over `window` pixels, with `LocalNormalize`."""

    def prepare(model: nn.Module, batch: Tensor) -> None:
        first = model.get_submodule("down.0" if isinstance(model, UNet) else "backbone")
        sigma = max(round(window / 5), 1)
        first.register_forward_pre_hook(lambda _, inputs: normalize(inputs[0], sigma, 0.01, False))

    return Component(prepare=prepare)


class _Masks(nn.Module):
    """Apply torchaudio's SpecAugment to (B, F, T) in training, with separate masks per clip."""

    def __init__(self, fraction: float) -> None:
        super().__init__()
        self.fraction = fraction

    def forward(self, x: Tensor) -> Tensor:
        from torchaudio.transforms import SpecAugment  # Image users never load torchaudio.

        bins, frames = (round(self.fraction * side) for side in x.shape[1:])
        return SpecAugment(2, frames, 2, bins)(x[:, None])[:, 0] if self.training else x


@method("audio")
def specaugment(context: Context, share: Fraction = 0.15) -> Component:
    """Mask two spans of time and two of frequency, each up to the fraction `share` of its axis."""
    return Component(insertions=[("spectrogram", lambda _: _Masks(share))])


@method("audio")
def freq_mixstyle(context: Context, alpha: Positive = 0.4, p: Fraction = 0.8) -> Component:
    return Component(insertions=[("spectrogram", lambda _: MixStatistics((2,), alpha, p))])


@method("audio")
def rfn(context: Context, relaxation: Fraction = 0.5) -> Component:
    sites: list[Site] = ["spectrogram", "stages"]
    return Component(insertions=[(site, lambda _: RFN(relaxation)) for site in sites])
