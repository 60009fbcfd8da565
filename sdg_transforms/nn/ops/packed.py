"""Small maps with few channels, packed as (C, H·W·B) so that a convolution is one matrix product.

On thumbnails, torch's convolutions spend far longer on setup than on arithmetic.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sdg_transforms.nn.ops.transfers import constant

Shape = tuple[int, int, int]


def pack(maps: Tensor) -> tuple[Tensor, Shape]:
    """Pack (B, C, H, W) as (C, H·W·B). Also return (H, W, B), which `unpacked` needs."""
    count, channels, height, width = maps.shape
    return maps.permute(1, 2, 3, 0).reshape(channels, -1), (height, width, count)


def unpacked(rows: Tensor, shape: Shape) -> Tensor:
    return rows.view(rows.shape[0], *shape).permute(3, 0, 1, 2).contiguous()


def convolution(layer: Any, shape: Shape) -> tuple[Callable[[Tensor], Tensor], Shape]:
    """Return a function that applies `layer` to packed maps, and the shape of its output.

    `layer` is a `Conv2d` with replicate padding.
    """
    weight, bias = layer.weight.flatten(1), layer.bias.unsqueeze(1)
    side, stride, (height, width, count) = layer.kernel_size[0], layer.stride[0], shape
    if side == 1:
        return lambda rows: torch.addmm(bias, weight, rows), shape
    index = _taps(height, width, side, stride, layer.dilation[0], weight.device)

    def convolve(rows: Tensor) -> Tensor:
        if count == 1:  # index_select is slow on single numbers.
            patches = rows.view(-1, height * width).gather(1, index.expand(layer.in_channels, -1))
        else:
            patches = rows.view(layer.in_channels, height * width, count).index_select(1, index)
        return torch.addmm(bias, weight, patches.view(weight.shape[1], -1))

    return convolve, (-(-height // stride), -(-width // stride), count)


@constant
def _taps(
    height: int, width: int, side: int, stride: int, dilation: int, device: torch.device
) -> Tensor:
    """Return the flat index of the pixel that each kernel element reads at each output position."""
    taps = dilation * (torch.arange(side, device=device) - side // 2)[:, None]
    rows, columns = (
        (taps + torch.arange(0, n, stride, device=device)).clamp(0, n - 1) for n in (height, width)
    )
    return (width * rows[:, None, :, None] + columns[None, :, None, :]).flatten()
