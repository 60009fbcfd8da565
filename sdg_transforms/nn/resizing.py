"""Moving float images (B, C, H, W) between resolutions."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def enlarge(field: Tensor, like: Tensor) -> Tensor:
    if field.shape[-2:] == like.shape[-2:]:
        return field
    return F.interpolate(field, like.shape[-2:], mode="bilinear")


def shrink(images: Tensor, size: Sequence[int]) -> Tensor:
    if images.shape[-2:] == tuple(size):
        return images
    return F.interpolate(images, tuple(size), mode="bilinear", antialias=True)


def within(shape: Sequence[int], side: int) -> tuple[int, int]:
    """The (height, width) of `shape`, scaled down to no more pixels than a square of `side`."""
    height, width = shape[-2:]
    scale = min(side / (height * width) ** 0.5, 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)


def lift(view: Tensor, small: Tensor, full: Tensor) -> Tensor:
    """Carry a `view` of `small`, which is `full` shrunk, to the resolution of `full`.

    Each channel gets back the detail that shrinking lost, as far as the view follows its edges.
    """
    edges = [(y[..., 1:, 1:] - y[..., :-1, :-1]).flatten(2) for y in (view, small)]
    shared, own = (torch.linalg.vecdot(y, edges[1]) + 1e-6 for y in edges)
    slope = (shared / own).clamp(-2, 2)[..., None, None]
    return enlarge(view - slope * small, full).addcmul_(slope, full)
