"""The baselines that people use today: noise, geometry, and other libraries' augmentations."""

import os
from collections.abc import Callable
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torchvision.transforms import v2

from sdg_transforms._core.baselines import uniform
from sdg_transforms._core.checks import Count, Fraction, NonNegative
from sdg_transforms._core.imaging import random_affine
from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.methods.registry import Component, Context, method, per_sample
from sdg_transforms.bench.training import Augment
from sdg_transforms.data.dataset import clamp_images

Often = Annotated[float, Field(ge=0, le=2)]
Magnitude = Annotated[int, Field(ge=0, le=30)]


@method("any")
def none(context: Context) -> Component:
    return Component()


@method("any")
def noise(context: Context, std: NonNegative = 0.1) -> Component:
    """Add Gaussian noise. For audio, `std` is relative to each clip's RMS."""

    def augment(batch: Tensor) -> Tensor:
        level = batch.square().mean(-1, keepdim=True).sqrt() if batch.ndim == 3 else 1
        return clamp_images(batch + std * level * torch.randn_like(batch))

    return Component(augment)


@method("image", dense=False)
def flip(context: Context) -> Component:
    return Component(lambda batch: torch.where(uniform(batch) < 0.5, batch.flip(-1), batch))


@method("image", dense=False)
def shift(context: Context) -> Component:
    return Component(per_sample(v2.RandomCrop(context.settings.size, padding=4)), per_sample=True)


@method("image", dense=False)
def affine(context: Context) -> Component:
    return Component(random_affine)


@method("image", dense=False)
def crop(context: Context) -> Component:
    transform = v2.RandomResizedCrop(context.settings.size, (context.settings.crop_scale, 1.0))
    return Component(per_sample(transform), per_sample=True, crops=True)


@method("image")
def colorjitter(context: Context, amount: Fraction = 0.4) -> Component:
    _require_grey_or_rgb("colorjitter", context)
    return Component(on_bytes(v2.ColorJitter(amount, amount, amount, amount / 4)), per_sample=True)


@method("image", dense=False)
def autoaugment(context: Context, policy: v2.AutoAugmentPolicy = "imagenet") -> Component:
    return Component(on_bytes(v2.AutoAugment(policy)), per_sample=True)


@method("image", dense=False)
def randaugment(context: Context, operations: Count = 2, magnitude: Magnitude = 9) -> Component:
    return Component(on_bytes(v2.RandAugment(operations, magnitude)), per_sample=True)


@method("image", dense=False)
def trivialaugment(context: Context) -> Component:
    return Component(on_bytes(v2.TrivialAugmentWide()), per_sample=True)


@method("image", dense=False)
def augmix(context: Context, severity: int = 3) -> Component:
    return Component(on_bytes(v2.AugMix(severity)), per_sample=True)


@method("image")
def albumentations(context: Context, often: Often = 1.0, invert: Fraction = 0.25) -> Component:
    """Apply albumentations' steps. `often` scales their probabilities, but not `invert`."""
    _require_grey_or_rgb("albumentations", context)
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # Or its import goes online.
    steps = import_extra("albumentations", "integrations")
    colour = [steps.ColorJitter(0.3, 0.3, 0.4, 0.1), steps.HueSaturationValue(), steps.RGBShift()]
    tone = [steps.RandomGamma((60, 160)), steps.RandomToneCurve(0.3), steps.CLAHE(3, (4, 4))]
    blur = [steps.GaussianBlur(sigma_limit=(0.3, 1.2)), steps.MotionBlur(3), steps.Sharpen()]
    noise = [steps.GaussNoise((0.01, 0.08)), steps.MultiplicativeNoise(elementwise=True)]
    chain = steps.Compose(
        [
            steps.RandomBrightnessContrast(0.3, 0.4, p=0.5 * often),
            steps.OneOf(colour, 0.5 * often),
            steps.ToGray(p=0.1 * often),
            steps.OneOf(tone, 0.5 * often),
            steps.InvertImg(invert),
            steps.OneOf(blur, 0.25 * often),
            steps.OneOf(noise, 0.25 * often),
        ]
    )

    def one(image: Tensor) -> Tensor:
        array = image.expand(3, -1, -1).permute(1, 2, 0).contiguous().numpy()
        return torch.tensor(chain(image=array)["image"]).permute(2, 0, 1)[: len(image)]

    def augment(batch: Tensor) -> Tensor:
        chain.set_random_seed(int(torch.randint(2**31, ())))
        return on_bytes(one)(batch)

    return Component(augment, per_sample=True)


@method("image")
def nnunet(context: Context, often: Annotated[float, Field(ge=0, le=3)] = 1.0) -> Component:
    """Apply nnU-Net's intensity augmentation with MONAI. `often` scales each step's probability."""
    steps = import_extra("monai.transforms", "integrations")
    chain = steps.Compose(
        [
            steps.RandGaussianNoise(0.1 * often, std=0.3),
            steps.RandGaussianSmooth((0.5, 1), (0.5, 1), prob=0.2 * often),
            steps.RandScaleIntensity(0.25, 0.15 * often),
            steps.RandScaleIntensityFixedMean(0.15 * often, 0.25, preserve_range=True),
            steps.RandSimulateLowResolution(0.25 * often, upsample_mode="bicubic"),
            steps.RandAdjustContrast(0.1 * often, (0.7, 1.5), True, retain_stats=True),
            steps.RandAdjustContrast(0.3 * often, (0.7, 1.5), retain_stats=True),
        ]
    )

    def standardised(image: Tensor) -> Tensor:
        """Augment the image as z-scores, which nnU-Net's steps expect, and restore its scale."""
        deviation, mean = torch.std_mean(image)
        return chain((image - mean) / (deviation + 1e-6)).as_subclass(Tensor) * deviation + mean

    def augment(batch: Tensor) -> Tensor:
        chain.set_random_state(int(torch.randint(2**31, ())))
        return per_sample(standardised)(batch)

    return Component(augment, per_sample=True)


def on_bytes(transform: Callable[[Tensor], Tensor]) -> Augment:
    return lambda batch: per_sample(transform)((255 * batch.clamp(0, 1)).round().byte()) / 255


def _require_grey_or_rgb(name: str, context: Context) -> None:
    if context.settings.channels not in (None, 1, 3):
        raise ValueError(f"{name} is for grey or RGB images, and these have other channels.")
