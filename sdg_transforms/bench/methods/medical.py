"""Baselines from single-source generalisation in medical image segmentation."""

import itertools
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.methods.registry import Component, Context, method, per_sample, uniform
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.nn.ops.resizing import mix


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

    return Component(augment)


@method("gin", "image")
def gin(context: Context, ipa: bool = True) -> Component:
    """GIN and IPA (Ouyang et al. 2022): two random networks' views, under a smooth random field."""

    def augment(batch: Tensor) -> Tensor:
        view = random_network(batch)
        if not ipa:
            return view
        field = F.interpolate(
            torch.rand(len(batch), 1, 4, 4).to(batch), batch.shape[-2:], mode="bicubic"
        )
        return mix(view, random_network(batch), field.clamp(0, 1))

    return Component(augment)


def random_network(batch: Tensor) -> Tensor:
    """Each image's own four convolutions, blended with it and brought back to its norm.

    As in the paper, they act on z-scores.
    """
    deviation, mean = torch.std_mean(batch, (1, 2, 3), keepdim=True)
    centred, count = (batch - mean) / (deviation + 1e-6), len(batch)
    x = centred
    for layer, (inputs, outputs) in enumerate(itertools.pairwise((3, 2, 2, 2, 3))):
        weight = torch.randn(count, outputs, inputs, 3, 3).to(batch)
        pointwise = torch.rand(count, 1, 1, 1, 1).to(batch) < 0.5
        weight = torch.where(pointwise, F.pad(weight[..., 1:2, 1:2], [1] * 4), weight)
        bias = torch.randn(count * outputs).to(batch)
        x = F.conv2d(x.flatten(0, 1), weight.flatten(0, 1), bias, padding=1, groups=count)
        x = (F.leaky_relu(x) if layer < 3 else x).unflatten(0, (count, outputs))
    x = mix(centred, x, uniform(batch))
    old, new = (torch.linalg.vector_norm(y, dim=(1, 2, 3), keepdim=True) for y in (centred, x))
    return x * (deviation * old / (new + 1e-5)) + mean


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
        coarse = F.adaptive_avg_pool2d(gradient.norm(dim=1, keepdim=True), grid)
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
