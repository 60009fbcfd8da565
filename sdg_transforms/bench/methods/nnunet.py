"""The intensity augmentation that nnU-Net trains with by default."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.methods.registry import Component, Context, method, per_sample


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
