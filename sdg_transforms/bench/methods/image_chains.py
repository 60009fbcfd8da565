"""The chains of intensity steps that people use today: albumentations', and nnU-Net's."""

import os
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from sdg_transforms._core.messages import import_extra
from sdg_transforms._core.records import Fraction
from sdg_transforms.bench.methods.registry import Component, Context, method, per_sample
from sdg_transforms.bench.methods.standard import on_bytes


@method("albumentations", "image")
def albumentations(
    context: Context, often: Annotated[float, Field(ge=0, le=2)] = 1.0, invert: Fraction = 0.0
) -> Component:
    """Apply albumentations' colour, tone, blur and noise steps to each image.

    `often` scales each step's probability, and `invert` is the probability of a negative.
    """
    if context.settings.channels not in (None, 1, 3):
        raise ValueError("albumentations is for grey or RGB images, and these have other channels.")
    chain = _chain(often, invert)

    def one(image: Tensor) -> Tensor:
        array = image.expand(3, -1, -1).permute(1, 2, 0).contiguous().numpy()
        return torch.tensor(chain(image=array)["image"]).permute(2, 0, 1)[: len(image)]

    def augment(batch: Tensor) -> Tensor:
        chain.set_random_seed(int(torch.randint(2**31, ())))
        return on_bytes(one)(batch)

    return Component(augment, per_sample=True)


def _chain(often: float, invert: float) -> Any:
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # Or its import goes online.
    steps = import_extra("albumentations", "integrations")
    colour = [steps.ColorJitter(0.3, 0.3, 0.4, 0.1), steps.HueSaturationValue(), steps.RGBShift()]
    tone = [steps.RandomGamma((60, 160)), steps.RandomToneCurve(0.3), steps.CLAHE(3, (4, 4))]
    blur = [steps.GaussianBlur(sigma_limit=(0.3, 1.2)), steps.MotionBlur(3), steps.Sharpen()]
    noise = [steps.GaussNoise((0.01, 0.08)), steps.MultiplicativeNoise(elementwise=True)]
    return steps.Compose(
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


@method("nnunet", "image")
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
