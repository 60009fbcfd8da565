"""RandConv, which applies a random convolution, and Pro-RandConv, which repeats one."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.baselines import random_convolution
from sdg_transforms._core.records import Count
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.data.formats import SMALL_SIDE


@method("image")
def randconv(context: Context) -> Component:
    return Component(random_convolution)


@method("image")
def prorandconv(context: Context, repeats: Count = 10) -> Component:
    """Train on each batch together with a copy augmented by Pro-RandConv (Choi et al. 2023)."""

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        outputs = model(torch.cat([inputs, augment(inputs)]))
        return context.task.loss(outputs, torch.cat([labels, labels]))

    return Component(partial(progressive_convolution, repeats=repeats), objective=objective)


def progressive_convolution(batch: Tensor, repeats: int = 10) -> Tensor:
    """Sample one random convolution block for the batch, and apply it 1 to `repeats` times."""
    reach = (0.2 if batch.shape[-1] <= SMALL_SIDE else 0.5) * torch.rand(())
    fields = F.interpolate(torch.randn(1, 18, 4, 4), [batch.shape[-1]] * 2, mode="bicubic")
    window = torch.exp(-torch.tensor([1.0, 0, 1]) / (2 * (0.01 + torch.rand(())) ** 2))
    channels = batch.shape[1]
    weight = torch.randn(channels, channels, 3, 3) / (9 * channels) ** 0.5
    weight = (weight * window * window[:, None]).to(batch)
    scale, shift = 0.5 * torch.randn(2, channels).to(batch)
    convolve = DeformedConvolution((reach * F.instance_norm(fields)).to(batch), weight)
    x = (2 * batch - 1).permute(2, 3, 1, 0).flatten(0, 1)
    for _ in range(int(torch.randint(repeats, ())) + 1):
        # With pixels on the first axis, batch norm standardises each channel of each image.
        x = F.batch_norm(convolve(x).flatten(1), None, None, training=True).view(x.shape)
        x = torch.addcmul(shift[:, None], x, scale[:, None]).tanh_()
    return (x.permute(2, 1, 0).reshape(batch.shape) + 1) / 2


class DeformedConvolution:
    """A 3×3 deformable convolution, like `deform_conv2d`, with the same offsets for all images.

    `offsets` is (1, 18, side, side), `weight` is (C, C, 3, 3), and a call maps (side², C, B) to the
    same shape. The pixels to read and their bilinear weights are found once and reused by every
    call, which saves nine tenths of its time on a CPU.
    """

    def __init__(self, offsets: Tensor, weight: Tensor) -> None:
        side = offsets.shape[-1]
        taps, pixels, corners = (
            torch.cartesian_prod(axis, axis).to(offsets).T
            for axis in (torch.arange(-1, 2), torch.arange(side), torch.arange(2))
        )
        # Each of these is (2, pixels, 9 taps, 4 corners), with rows before columns.
        wanted = pixels[..., None] + taps[:, None] + offsets.view(9, 2, -1).permute(1, 2, 0)
        read = wanted.floor()[..., None] + corners[:, None, None]
        inside = read.clamp(0, side - 1)
        weights = (1 - (read - wanted[..., None]).abs()) * (read == inside)
        self.places = (inside[0] * side + inside[1]).int().reshape(-1, 4)
        self.bilinear = (weights[0] * weights[1]).reshape(-1, 4)
        self.kernel = weight.permute(0, 2, 3, 1).flatten(1)

    def __call__(self, x: Tensor) -> Tensor:
        sampled = F.embedding_bag(
            self.places, x.reshape(len(x), -1), mode="sum", per_sample_weights=self.bilinear
        )
        return self.kernel.expand(len(x), -1, -1).bmm(sampled.view(len(x), -1, x.shape[2]))
