"""A small U-Net (Ronneberger et al. 2015)."""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.nn.ops.filters import box_blur

#: The network also sees each pixel less the mean of this window, times this gain. Without that,
#: a short run never finds faint vessels under an augmentation that varies the brightness.
_DETAIL, _DETAIL_GAIN = 9, 16


class UNet(nn.Module):
    """RGB in [0, 1], (B, 3, H, W) → logits (B, classes, H, W). Each level doubles the width.

    With `grey` it reads one channel, so that no augmentation can tint what has no colour.
    """

    #: Run in bfloat16. The logits stay in float32.
    mixed = False

    def __init__(self, classes: int, width: int = 8, levels: int = 4, grey: bool = False) -> None:
        super().__init__()
        self.grey = grey
        widths = [width * 2**level for level in range(levels)]
        self.down = nn.ModuleList(map(_block, [6, *widths], widths))
        self.up = nn.ModuleList(_block(3 * x, x) for x in reversed(widths[:-1]))
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16) if self.mixed else nullcontext():
            return self._logits(images).float()

    def _logits(self, images: Tensor) -> Tensor:
        images = images[:, 1:2].expand_as(images) if self.grey else images
        detail = images - box_blur(images, _DETAIL)
        x, skips = torch.cat([2 * images - 1, _DETAIL_GAIN * detail], dim=1), list[Tensor]()
        x = x.contiguous(memory_format=torch.channels_last)
        for block in self.down:
            skips.append(x := block(F.max_pool2d(x, 2, ceil_mode=True) if skips else x))
        for block, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = block(torch.cat([skip, F.interpolate(x, skip.shape[-2:])], dim=1))
        return self.head(x)


def _block(inputs: int, outputs: int) -> nn.Sequential:
    block = nn.Sequential()
    for width in (inputs, outputs):
        block.extend(
            [
                nn.Conv2d(width, outputs, 3, padding=1, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(True),
            ]
        )
    return block
