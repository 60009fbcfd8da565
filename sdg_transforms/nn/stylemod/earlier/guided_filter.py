"""Move the edges of a coarse mask onto those of its image."""

import torch
from torch import Tensor

from sdg_transforms.nn.ops.filters import box_blur
from sdg_transforms.nn.ops.resizing import upsample_like


def guided_filter(
    mask: Tensor, guide: Tensor, full: Tensor, window: int, variance: float
) -> Tensor:
    """Apply the fast guided filter (He and Sun 2015) to a mask: (B, 1, h, w) → (B, 1, H, W).

    In each window, the mask is regressed on the colours of `guide`, (B, 3, h, w), with the ridge
    `variance`. The coefficients are then applied to the same picture at its `full` size.
    """
    both = torch.cat([guide, mask], dim=1)
    mean = box_blur(both, window)
    moments = box_blur((guide[:, :, None] * both[:, None]).flatten(1, 2), window)
    covariance = moments.unflatten(1, (3, 4)) - mean[:, :3, None] * mean[:, None]
    ridge = variance * torch.eye(3, device=mask.device, dtype=mask.dtype)[:, :, None, None]
    rows, shared = covariance[:, :, :3] + ridge, covariance[:, :, 3:]
    # Use Cramer's rule: linalg.solve is slow on many small systems, and synchronises a GPU.
    adjugate = torch.linalg.cross(rows.roll(-1, 1), rows.roll(-2, 1), dim=2)
    slopes = (adjugate * shared).sum(1) / (adjugate[:, 0] * rows[:, 0]).sum(1, keepdim=True)
    offset = mean[:, 3:] - (slopes * mean[:, :3]).sum(1, keepdim=True)
    coefficients = upsample_like(box_blur(torch.cat([slopes, offset], dim=1), 3), full)
    return (coefficients[:, :3] * full).sum(1, keepdim=True).add_(coefficients[:, 3:])
