"""Random convolutions, once and repeated."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.records import Count
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.nn.ops.weightless import random_convolution
from sdg_transforms.samples.kinds.image import SMALL_SIDE


@method("randconv", "image")
def randconv(context: Context) -> Component:
    return Component(random_convolution)


@method("prorandconv", "image")
def prorandconv(context: Context, repeats: Count = 10) -> Component:
    """Pro-RandConv (Choi et al. 2023): one random block for a batch, trained with the clean one."""

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        return context.task.loss(
            model(torch.cat([inputs, augment(inputs)])), torch.cat([labels] * 2)
        )

    return Component(partial(progressive_convolution, repeats=repeats), objective=objective)


def progressive_convolution(batch: Tensor, repeats: int = 10) -> Tensor:
    """One random block, applied up to `repeats` times."""
    reach = 0.2 if batch.shape[-1] <= SMALL_SIDE else 0.5
    offsets = reach * torch.rand(()) * _smooth_fields(18, batch.shape[-1])
    window = torch.exp(-torch.tensor([1.0, 0, 1]) / (2 * (0.01 + torch.rand(())) ** 2))
    weight = (torch.randn(3, 3, 3, 3) / 27**0.5 * window * window[:, None]).to(batch)
    scale, shift = 0.5 * torch.randn(2, 3).to(batch)
    x = 2 * batch - 1
    for _ in range(int(torch.randint(repeats, ())) + 1):
        x = deformed_convolution(x, offsets.to(x), weight)
        x = F.instance_norm(x, weight=scale, bias=shift).tanh()
    return (x + 1) / 2


def deformed_convolution(x: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """torchvision's 3×3 `deform_conv2d`, for square images that share offsets."""
    # On 16 images of 96 px and one thread, torchvision's takes 128 ms and this takes 27.
    side = x.shape[-1]
    taps, pixels = (
        torch.cartesian_prod(axis, axis).to(x) for axis in (torch.arange(-1, 2), torch.arange(side))
    )
    positions = taps[:, None] + pixels + offsets.view(9, 2, -1).mT
    grid = ((2 * positions + 1) / side - 1).flip(-1)
    sampled = F.grid_sample(x.reshape(1, -1, side, side), grid[None], align_corners=False)
    return (weight.flatten(1) @ sampled.view(len(x), -1, side**2)).view(x.shape)


def _smooth_fields(count: int, side: int) -> Tensor:
    fields = F.interpolate(torch.randn(1, count, 4, 4), (side, side), mode="bicubic")
    return F.instance_norm(fields)
