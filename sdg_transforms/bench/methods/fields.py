"""Make the smooth per-pixel weights with which GIN and SLAug blend two views of an image."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def smooth_unit_field(points: Tensor, size: Sequence[int]) -> Tensor:
    """Upsample a coarse grid of values (B, 1, h, w) to smooth maps (B, 1, *size).

    The values are a quadratic B-spline's control points. Each map is rescaled to span 0–1.
    """
    down, across = (
        _spline(*sides).to(points) for sides in zip(size, points.shape[2:], strict=True)
    )
    field = down @ points @ across.T
    low, high = field.amin((2, 3), keepdim=True), field.amax((2, 3), keepdim=True)
    return (field - low) / (high - low + 1e-20)


def _spline(pixels: int, points: int) -> Tensor:
    """Compute the weight (pixels, points) that each control point has at each pixel."""
    positions = (torch.arange(pixels) + 0.5) * points / pixels - 0.5
    distance = (positions[:, None] - torch.arange(points)).abs()
    weights = (0.75 - distance**2).where(distance < 0.5, (1.5 - distance).relu() ** 2 / 2)
    return F.normalize(weights, p=1)
