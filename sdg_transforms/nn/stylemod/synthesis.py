"""Running the generator's style blocks: the plain way, and a fast way with the same result."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.resizing import upsample_like
from sdg_transforms.nn.stylemod.modulated import LEAK


def synthesise(blocks: Iterable[Any], x: Tensor, styles: Tensor) -> Tensor:
    """Images in [0, 1] through `StyleBlock`s under styles (B, S, w): (B, S, 3, H, W).

    All S images share the first style's features. Each block works at half the resolution of the
    one before, and their ToRGB images are summed.
    """
    features = 2 * x - 1
    images: list[Tensor] = []
    for block in blocks:
        if images:
            features = F.avg_pool2d(features, 2, ceil_mode=True)
        for layer in block.layers:
            features = F.leaky_relu(layer(features, styles[:, 0]), LEAK)
        images.append(torch.einsum("boc,bchw->bohw", block.to_rgb(styles), features))
    return _sum(images)


def synthesise_fast(blocks: Iterable[Any], x: Tensor, styles: Tensor) -> Tensor:
    """`synthesise`, with fewer passes over the pixels.

    Demodulation is positive, so leaky_relu(d·y + b) = d·leaky_relu(y + b/d): d can wait, and join
    the scales of whichever layer reads the features next.
    """
    style, x = styles[:, 0], x - 0.5
    waiting: Tensor | float = 2.0
    images: list[Tensor] = []
    for block in blocks:
        if images:
            x, waiting = _sum_of_fours(x), waiting / 4
        for layer in block.layers:
            kernel, scales, demodulation = layer.modulation(style)
            x = _convolve(x, kernel, scales * waiting, layer.bias / demodulation)
            waiting = demodulation
        to_rgb = block.to_rgb(styles) * demodulation[:, None]
        images.append(torch.bmm(to_rgb, x.flatten(2)).unflatten(2, x.shape[2:]))
    return _sum(images)


def _sum(images: list[Tensor]) -> Tensor:
    image = images.pop()
    for finer in reversed(images):
        image = finer.add_(upsample_like(image, finer))
    return image.unflatten(1, (-1, 3))


def _convolve(x: Tensor, kernel: Tensor, scales: Tensor, bias: Tensor) -> Tensor:
    """The result is channels-last, where only a factor that spans a whole line is vectorised."""
    padded = _lines(F.pad(x, [1] * 4, mode="replicate"))
    width = x.shape[-1]
    padded = padded.mul_(scales.repeat(1, width + 2)[:, None])
    features = _lines(F.conv2d(_maps(padded, width + 2), kernel))
    return _maps(F.leaky_relu_(features.add_(bias.repeat(1, width)[:, None]), LEAK), width)


def _lines(maps: Tensor) -> Tensor:
    """(B, C, H, W) → (B, H, W·C)."""
    return maps.permute(0, 2, 3, 1).flatten(2)


def _maps(lines: Tensor, width: int) -> Tensor:
    return lines.unflatten(2, (width, -1)).permute(0, 3, 1, 2)


def _sum_of_fours(x: Tensor) -> Tensor:
    """Four times a 2×2 average pool, which keeps an odd last row or column."""
    height, width = x.shape[-2:]
    if height % 2 or width % 2:
        x = F.pad(x, [0, width % 2, 0, height % 2], mode="replicate")
    x = x[:, :, ::2] + x[:, :, 1::2]
    return x[..., ::2] + x[..., 1::2]
