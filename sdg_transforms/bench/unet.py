"""A small U-Net (Ronneberger et al. 2015)."""

from contextlib import nullcontext
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.imaging import box_blur

#: The fine detail is `_DETAIL_GAIN` × (image − its box blur of side `_DETAIL`).
_DETAIL, _DETAIL_GAIN = 9, 16


class UNet(nn.Module):
    """Map images in [0, 1], (B, channels, H, W), to logits (B, classes, H, W).

    Args:
        width: The channels of the first of four levels. Each further level doubles them.
        grey: Use only the green channel, so that augmentations cannot add colour to grey data.
        norm: "instance", as in nnU-Net and MONAI, or "batch". None is batch norm with the image's
            fine detail as further input channels, which helps a short run to find faint vessels.
    """

    #: Run in bfloat16. The logits stay in float32.
    mixed = False

    def __init__(
        self, classes: int, width: int, channels: int, grey: bool, norm: str | None
    ) -> None:
        super().__init__()
        self.grey, self.detail = grey, norm is None
        widths = [width * 2**level for level in range(4)]
        block = partial(_block, instance_norm=norm == "instance")
        self.down = nn.ModuleList(map(block, [channels * (1 + self.detail), *widths], widths))
        self.up = nn.ModuleList(block(3 * x, x) for x in reversed(widths[:-1]))
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16) if self.mixed else nullcontext():
            return self._logits(images).float()

    def _logits(self, images: Tensor) -> Tensor:
        images = images[:, 1:2].expand_as(images) if self.grey else images
        x, skips = 2 * images - 1, list[Tensor]()
        if self.detail:
            x = torch.cat([x, _DETAIL_GAIN * (images - box_blur(images, _DETAIL))], dim=1)
        x = x.contiguous(memory_format=torch.channels_last)
        for block in self.down:
            skips.append(x := block(F.max_pool2d(x, 2, ceil_mode=True) if skips else x))
        for block, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = block(torch.cat([skip, F.interpolate(x, skip.shape[-2:])], dim=1))
        return self.head(x)


class _InstanceNorm(nn.GroupNorm):
    """Instance norm that, unlike torch's, accepts 1×1 maps and returns channels-last memory."""

    def forward(self, x: Tensor) -> Tensor:
        # On a CPU, the backward pass is faster with channels first.
        return super().forward(x.contiguous()).contiguous(memory_format=torch.channels_last)


def _block(inputs: int, outputs: int, instance_norm: bool) -> nn.Sequential:
    block = nn.Sequential()
    for width in (inputs, outputs):
        block.append(nn.Conv2d(width, outputs, 3, padding=1, bias=False))
        block.append(_InstanceNorm(outputs, outputs) if instance_norm else nn.BatchNorm2d(outputs))
        block.append(nn.ReLU(True))
    return block
