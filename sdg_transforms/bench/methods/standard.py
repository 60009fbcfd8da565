"""Simple baselines: noise, flips, crops, and torchvision's own augmentations."""

from collections.abc import Callable

import torch
from torch import Tensor
from torchvision.transforms import v2

from sdg_transforms._core.baselines import uniform
from sdg_transforms._core.imaging import random_affine
from sdg_transforms._core.records import Fraction, NonNegative
from sdg_transforms.bench.methods.registry import Component, Context, method, per_sample
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.data.formats import clamp_images


@method("none", "any")
def none(context: Context) -> Component:
    return Component()


@method("noise", "any")
def noise(context: Context, std: NonNegative = 0.1) -> Component:
    """Add Gaussian noise. For audio, `std` is relative to each clip's RMS."""

    def augment(batch: Tensor) -> Tensor:
        level = batch.square().mean(-1, keepdim=True).sqrt() if batch.ndim == 3 else 1
        return clamp_images(batch + std * level * torch.randn_like(batch))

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


def on_bytes(transform: Callable[[Tensor], Tensor]) -> Augment:
    """Apply a transform of uint8 images to each sample of a float batch."""
    return lambda batch: per_sample(transform)((255 * batch.clamp(0, 1)).round().byte()) / 255
