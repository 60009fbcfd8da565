"""Resize float images (B, C, H, W), on any device."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.devices import send

#: The most to shrink by in one step. CUDA's antialiasing runs out of shared memory near 100×.
_MOST_SHRINK = 32


def resize(images: Tensor, size: Sequence[int]) -> Tensor:
    """Resize bilinearly, with antialiasing along any axis that shrinks."""
    (height, width), (rows, columns) = images.shape[-2:], size
    if (height, width) == (rows, columns):
        return images
    if columns == 1 < rows:  # torch's antialiasing is wrong for a result of one column.
        return resize(images.mT, (1, rows)).mT
    images = images if images.is_cpu else within_reach(images, size)
    shrinks = rows < height or columns < width
    return F.interpolate(images, (rows, columns), mode="bilinear", antialias=shrinks)


def within_reach(images: Tensor, size: Sequence[int]) -> Tensor:
    """Shrink in steps, until `size` is at most `_MOST_SHRINK` times smaller."""
    while any(old > _MOST_SHRINK * new for old, new in zip(images.shape[-2:], size, strict=True)):
        sides = zip(images.shape[-2:], size, strict=True)
        step = [old // _MOST_SHRINK + 1 if old > _MOST_SHRINK * new else old for old, new in sides]
        images = F.interpolate(images, step, mode="bilinear", antialias=True)
    return images


def window_means(x: Tensor, side: int) -> Tensor:
    """Compute `adaptive_avg_pool2d`, even on MPS, where torch needs sizes that divide evenly."""
    if x.is_cpu:
        return F.adaptive_avg_pool2d(x, side)
    down, across = (_windows(old, side, x.device, x.dtype) for old in x.shape[-2:])
    return down.T @ x @ across


def _windows(old: int, new: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    return send(F.adaptive_avg_pool1d(torch.eye(old, device="cpu", dtype=dtype), new), device)


def upsample_like(field: Tensor, like: Tensor) -> Tensor:
    return resize(field, like.shape[-2:])


def size_within(shape: Sequence[int], side: int) -> tuple[int, int]:
    """Scale the (height, width) of `shape` down to about side² pixels, if it has more."""
    height, width = shape[-2:]
    scale = min(side / (height * width) ** 0.5, 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)
