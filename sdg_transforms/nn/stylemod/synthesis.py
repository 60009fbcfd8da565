"""Run the generator's style blocks."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.resizing import upsample_like
from sdg_transforms.nn.stylemod.modulated import LEAK


def synthesise(blocks: Iterable[Any], x: Tensor, styles: Tensor) -> Tensor:
    """Run images in [0, 1] through `StyleBlock`s under styles (B, S, w), to (B, S, 3, H, W).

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


def _sum(images: list[Tensor]) -> Tensor:
    image = images.pop()
    for finer in reversed(images):
        image = finer.add_(upsample_like(image, finer))
    return image.unflatten(1, (-1, 3))
