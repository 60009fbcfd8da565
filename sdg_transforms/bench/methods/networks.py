"""Methods that change the network's training: they insert layers, or bring their own loss."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms import v2

from sdg_transforms._core.baselines import uniform
from sdg_transforms._core.checks import Count, Fraction, NonNegative, Positive
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.segmentation import UNet
from sdg_transforms.bench.training import Augment, Site
from sdg_transforms.slnp.local_normalize import local_normalize as normalize
from sdg_transforms.slnp.norms import RFN, Destylization
from sdg_transforms.slnp.norms import add_destylization as destylize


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
