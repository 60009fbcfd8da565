"""Simple baselines: noise, flips, crops, and torchvision's own augmentations."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms import v2

from sdg_transforms._core.records import Fraction, NonNegative, Positive
from sdg_transforms.bench.methods.registry import Component, Context, method, per_sample
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.nn.ops.warping import random_affine
from sdg_transforms.nn.ops.weightless import uniform
from sdg_transforms.samples.kinds.waveform import WAVEFORM


@method("none", "any")
def none(context: Context) -> Component:
    return Component()


@method("noise", "any")
def noise(context: Context, std: NonNegative = 0.1) -> Component:
    """Add Gaussian noise. For audio, `std` is relative to each clip's RMS."""

    def augment(batch: Tensor) -> Tensor:
        level = batch.square().mean(-1, keepdim=True).sqrt() if context.kind is WAVEFORM else 1
        return context.kind.clamp(batch + std * level * torch.randn_like(batch))

    return Component(augment)


@method("flip", "image", dense=False)
def flip(context: Context) -> Component:
    return Component(lambda batch: torch.where(uniform(batch) < 0.5, batch.flip(-1), batch))


@method("shift", "image", dense=False)
def shift(context: Context) -> Component:
    """Pad by 4 px and take a random crop, as is usual for CIFAR."""
    return Component(per_sample(v2.RandomCrop(context.settings.size, padding=4)), per_sample=True)


@method("affine", "image", dense=False)
def affine(context: Context) -> Component:
    return Component(random_affine)


@method("crop", "image", dense=False)
def crop(context: Context) -> Component:
    scale = (context.settings.crop_scale, 1.0)
    return Component(
        per_sample(v2.RandomResizedCrop(context.settings.size, scale)), per_sample=True, crops=True
    )


@method("colorjitter", "image")
def colorjitter(context: Context, amount: Fraction = 0.4) -> Component:
    if context.settings.channels not in (None, 1, 3):
        raise ValueError("colorjitter is for grey or RGB images, and these have other channels.")
    return Component(on_bytes(v2.ColorJitter(amount, amount, amount, amount / 4)), per_sample=True)


@method("autoaugment", "image", dense=False)
def autoaugment(context: Context, policy: v2.AutoAugmentPolicy = "imagenet") -> Component:
    return Component(on_bytes(v2.AutoAugment(policy)), per_sample=True)


@method("randaugment", "image", dense=False)
def randaugment(context: Context, operations: int = 2, magnitude: int = 9) -> Component:
    if operations < 1 or not 0 <= magnitude <= 30:
        raise ValueError("randaugment needs operations of 1 or more, and magnitude from 0 to 30.")
    return Component(on_bytes(v2.RandAugment(operations, magnitude)), per_sample=True)


@method("trivialaugment", "image", dense=False)
def trivialaugment(context: Context) -> Component:
    return Component(on_bytes(v2.TrivialAugmentWide()), per_sample=True)


@method("augmix", "image", dense=False)
def augmix(context: Context, severity: int = 3) -> Component:
    return Component(on_bytes(v2.AugMix(severity)), per_sample=True)


@method("jsd", "any", dense=False)
def jsd(context: Context, weight: NonNegative = 12.0) -> Component:
    """Add AugMix's Jensen–Shannon consistency loss, scaled by `weight`, to the cross-entropy.

    It compares the predictions for a batch and for two copies, which the rest of the method
    augments, as in "augmix+jsd".
    """

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        logits = model(torch.cat([inputs, augment(inputs), augment(inputs)]))
        log_p = logits.log_softmax(1).unflatten(0, (3, -1))
        log_mean = log_p.exp().mean(0).clamp(min=1e-7).log()
        divergence = (log_p.exp() * (log_p - log_mean)).sum(2).mean()
        return F.nll_loss(log_p[0], labels) + weight * divergence

    return Component(objective=objective)


@method("mixup", "image", dense=False)
def mixup(context: Context, alpha: Positive = 1.0) -> Component:
    return _mixing(v2.MixUp(alpha=alpha, num_classes=len(context.fits.train.classes)))


@method("cutmix", "image", dense=False)
def cutmix(context: Context, alpha: Positive = 1.0) -> Component:
    return _mixing(v2.CutMix(alpha=alpha, num_classes=len(context.fits.train.classes)))


def _mixing(mix: v2.Transform) -> Component:
    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        mixed, soft_labels = mix(augment(inputs), labels)
        return F.cross_entropy(model(mixed), soft_labels)

    return Component(objective=objective)


def on_bytes(transform: Callable[[Tensor], Tensor]) -> Augment:
    """Apply a transform of uint8 images to each sample of a float batch."""
    return lambda batch: per_sample(transform)((255 * batch.clamp(0, 1)).round().byte()) / 255
