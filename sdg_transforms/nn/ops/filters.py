"""Small fixed filters on images (B, C, H, W)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.devices import constant


def to_grey(x: Tensor) -> Tensor:
    """Average the RGB channels: (B, 3, H, W) → (B, 1, H, W).

    `Tensor.mean` is avoided: it rounds differently, which would change the released weights'
    outputs.
    """
    red, green, blue = x.split(1, dim=1)
    return (red + green).add_(blue).mul_(1 / 3)


def binomial_blur(x: Tensor) -> Tensor:
    """Blur with the 3×3 binomial filter."""
    x = F.pad(x, [1] * 4, mode="replicate")
    x = x[..., 1:] + x[..., :-1]
    x = x[..., 1:] + x[..., :-1]
    x = x[..., 1:, :] + x[..., :-1, :]
    return (x[..., 1:, :] + x[..., :-1, :]).mul_(1 / 16)


def gradient_norm(x: Tensor) -> Tensor:
    """Compute each pixel's edge strength: the image gradient's length, by central differences.

    It is differentiable even where the image is flat.
    """
    padded = F.pad(x, [1] * 4, mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    return across.square().addcmul_(down, down).add_(1e-8).sqrt_()


def distance_from_centre(like: Tensor) -> Tensor:
    """Return each pixel's distance from the centre, (H, W), for an image of the size of `like`.

    Each axis runs from −1 to 1, so the distance is 1 at the middle of each edge.
    """
    down, across = (
        torch.linspace(-1, 1, side, device=like.device, dtype=like.dtype)
        for side in like.shape[-2:]
    )
    return down[:, None].hypot(across)


def box_blur(x: Tensor, window: int) -> Tensor:
    """Blur with a box of odd side `window`, ignoring pixels outside. Slow on large images."""
    down, across = (_box_matrix(side, window, x.device, x.dtype) for side in x.shape[-2:])
    return down @ x @ across.T


@constant
def _box_matrix(side: int, window: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    places = torch.arange(side, device=device)
    near = ((places[:, None] - places).abs() <= window // 2).to(dtype)
    return near / near.sum(1, keepdim=True)
