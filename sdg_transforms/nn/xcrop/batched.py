"""Crop a whole batch on its own device, without reading its boxes on the CPU."""

import torch
from torch import Tensor


def resized_crops(images: Tensor, boxes: Tensor, size: tuple[int, ...], antialias: bool) -> Tensor:
    """Crop each float image (B, C, H, W) to its box, rounded to pixels, and resize to `size`.

    `boxes` (B, 4) are top, left, height and width, as fractions of the image.
    """
    down, across = (
        _filters(boxes[:, axis], boxes[:, axis + 2], images.shape[2 + axis], size[axis], antialias)
        for axis in (0, 1)
    )
    return down[:, None].to(images) @ images @ across.mT[:, None].to(images)


def _filters(start: Tensor, length: Tensor, old: int, new: int, antialias: bool) -> Tensor:
    """Build matrices (B, new, old) that crop one axis and resize it bilinearly to `new` pixels.

    `start` and `length`, (B,), give each crop as fractions of the axis's `old` pixels.
    """
    length = (length * old).round().clamp(min=1)[:, None, None]
    start = (start * old).round()[:, None, None].minimum(old - length)
    pixels, centres = (torch.arange(n, device=start.device) + 0.5 for n in (old, new))
    pixels, step = pixels - start, length / new
    distances = (pixels - step * centres[:, None]).abs()
    weights = (1 - (distances / step.clamp(min=1) if antialias else distances)).relu()
    weights = weights * ((pixels > 0) & (pixels < length))
    return weights / weights.sum(2, keepdim=True)
