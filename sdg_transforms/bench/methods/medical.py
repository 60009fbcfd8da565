"""Baselines from single-source generalisation in medical image segmentation."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.methods.registry import Component, Context, method, per_sample
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.nn.ops.resizing import mix, window_means
from sdg_transforms.nn.ops.weightless import random_network, two_random_networks


@method("nnunet", "image")
def nnunet(context: Context, often: Annotated[float, Field(ge=0, le=3)] = 1.0) -> Component:
    """nnU-Net's intensity chain, from MONAI's transforms. `often` scales each step's chance."""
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
        """nnU-Net's steps expect z-scores."""
        deviation, mean = torch.std_mean(image)
        return chain((image - mean) / (deviation + 1e-6)).as_subclass(Tensor) * deviation + mean

    def augment(batch: Tensor) -> Tensor:
        chain.set_random_state(int(torch.randint(2**31, ())))
        return per_sample(standardised)(batch)

    return Component(augment, per_sample=True)


@method("gin", "image")
def gin(context: Context, ipa: bool = True) -> Component:
    """GIN and IPA (Ouyang et al. 2022): two random networks' views, under a smooth random field."""
    return Component(two_random_networks if ipa else random_network)


@method("slaug", "image", dense=True)
def slaug(context: Context, grid: Annotated[int, Field(ge=1, le=64)] = 3) -> Component:
    """SLAug (Su et al. 2023): a view of the whole image and one of each region, fused by saliency.

    Both the whole view and the fused one are trained on, so a step costs two.
    """

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        inputs = augment(inputs).clamp(0, 1)
        whole, regional = bezier_view(inputs, 0).requires_grad_(), torch.empty_like(inputs)
        for label in labels.unique().tolist():
            regional = torch.where(
                labels[:, None] == label, bezier_view(inputs, 0.5 if label else 1), regional
            )
        loss = context.task.loss(model(whole), labels)
        (gradient,) = torch.autograd.grad(loss, whole, retain_graph=True)
        coarse = window_means(gradient.norm(dim=1, keepdim=True), grid)
        saliency = F.interpolate(coarse, inputs.shape[-2:], mode="bicubic")
        low, high = (bound(saliency, (1, 2, 3), True) for bound in (torch.amin, torch.amax))
        fused = mix(regional, whole.detach(), (saliency - low) / (high - low + 1e-12))
        return loss + context.task.loss(model(fused), labels)

    return Component(objective=objective)


def bezier_view(batch: Tensor, inverted: float) -> Tensor:
    """A random cubic Bézier tone curve, inverted with that chance, then a scale and a shift."""
    count, t = len(batch), torch.linspace(0, 1, 256)
    first, second = torch.rand(2, 2, count, 1)
    x, y = 3 * (1 - t) ** 2 * t * first + 3 * (1 - t) * t**2 * second + t**3
    table = y.gather(1, torch.searchsorted(x.cummax(1).values, t.repeat(count, 1)).clamp(max=255))
    table = torch.where(torch.rand(count, 1) < inverted, 1 - table, table)
    table = (table * (1 + 0.1 * torch.randn(count, 1)) + 0.1 * torch.randn(count, 1)).to(batch)
    return table.gather(1, (255 * batch.flatten(1)).round().long()).view(batch.shape).clamp(0, 1)
