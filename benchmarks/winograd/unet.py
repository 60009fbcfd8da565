"""Run the scoreboard's U-Net on the compiled layers."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.winograd.layers import Convolution, NormalisedReLU
from benchmarks.winograd.resnet import convolve
from sdg_transforms.bench import harness
from sdg_transforms.bench.segmentation import UNet

_plain_logits = UNet._logits


def unet_logits(self: UNet, images: Tensor) -> Tensor:
    """Compute `UNet._logits`, and leave to torch the cases that the compiled layers lack."""
    hooked = any(block._forward_hooks for block in self.down)
    frozen_norm = not self.training and any(isinstance(x, nn.BatchNorm2d) for x in self.modules())
    odd = any(side % 32 for side in images.shape[2:]) or self.head.in_channels % 8
    if self.detail or self.mixed or hooked or frozen_norm or odd or not images.is_cpu:
        return _plain_logits(self, images)
    images = images[:, 1:2].expand_as(images) if self.grey else images
    x, skips = 2 * images - 1, list[Tensor]()
    for hook in self.down[0]._forward_pre_hooks.values():
        x = hook(self.down[0], (x,))
    x = F.pad(x.movedim(1, 3), (0, -x.shape[1] % 8))
    for block in self.down:
        x = F.max_pool2d(x.movedim(3, 1), 2).movedim(1, 3) if skips else x
        skips.append(x := _block(block, x.contiguous(), None))
    for block, skip in zip(self.up, reversed(skips[:-1]), strict=True):
        x = _block(block, skip, x)
    assert self.head.bias is not None
    logits = torch.addmm(self.head.bias[:, None], self.head.weight.flatten(1), x.flatten(0, 2).T)
    return logits.unflatten(1, x.shape[:3]).transpose(0, 1)


def _block(block: nn.Module, x: Tensor, low: Tensor | None) -> Tensor:
    layers: list[Any] = list(block.children())
    for convolution, norm in (layers[:2], layers[3:5]):
        weight, batch_norm = convolution.weight, isinstance(norm, nn.BatchNorm2d)
        if weight.shape[1] % 8:
            weight = F.pad(weight, (0, 0, 0, 0, 0, -weight.shape[1] % 8))
        y, low = Convolution.apply(x, low, weight), None
        x, moments = NormalisedReLU.apply(y, norm.weight, norm.bias, 1 if batch_norm else len(y))
        if batch_norm:
            count = y[..., 0].numel()
            norm.running_mean.lerp_(moments[0, 0], norm.momentum)
            norm.running_var.lerp_(moments[0, 1] * count / (count - 1), norm.momentum)
    return x


def install() -> None:
    """Make `bench` use the compiled layers in this process, and say so in each result."""
    describe = harness._describe
    UNet._logits = unet_logits  # type: ignore[method-assign]
    nn.Conv2d.forward = convolve  # type: ignore[assignment, method-assign]
    torch.cpu._is_avx512_bf16_supported = lambda: False  # Every machine then runs in float32.
    harness._describe = lambda device: f"{describe(device)}, Winograd"
