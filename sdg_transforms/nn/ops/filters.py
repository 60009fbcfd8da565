"""Small fixed filters on images (B, C, H, W)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def to_grey(x: Tensor) -> Tensor:
    """The mean of three channels, which `mean` is slower at."""
    red, green, blue = x.split(1, dim=1)
    return (red + green).add_(blue).mul_(1 / 3)


def binomial_blur(x: Tensor) -> Tensor:
    """The 3×3 binomial filter."""
    x = F.pad(x, [1] * 4, mode="replicate")
    x = x[..., 1:] + x[..., :-1]
    x = x[..., 1:] + x[..., :-1]
    x = x[..., 1:, :] + x[..., :-1, :]
    return (x[..., 1:, :] + x[..., :-1, :]).mul_(1 / 16)


def gradient_norm(x: Tensor) -> Tensor:
    """The length of the central differences, which is smooth at zero."""
    padded = F.pad(x, [1] * 4, mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    return across.square().addcmul_(down, down).add_(1e-8).sqrt_()


def distance_from_centre(like: Tensor) -> Tensor:
    """(H, W), which is 1 at the middle of each side."""
    options: dict[str, Any] = {"device": like.device, "dtype": like.dtype}
    down, across = (torch.linspace(-1, 1, side, **options) for side in like.shape[-2:])
    return down[:, None].hypot(across)
