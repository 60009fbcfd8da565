"""Local contrast normalisation of volumes."""

import torch
from torch import Tensor

from sdg_transforms.nn.ops.local_norm import _CELLS, _local_mean


def local_normalize_3d(x: Tensor, window: int, floor: float) -> Tensor:
    """Apply `local_normalize` to volumes (N, D, C, H, W), with a cube as the neighbourhood."""
    cell = max(round(window / _CELLS), 1)
    centred = x - _cube_mean(x, cell)
    variance = _cube_mean(centred.square().mean(2, keepdim=True), cell)
    return centred * (variance + floor**2).rsqrt()


def _cube_mean(x: Tensor, cell: int) -> Tensor:
    """Average within each slice, and then across the slices with the same filter as a matrix."""
    impulses = torch.eye(x.shape[1], dtype=x.dtype, device=x.device)[:, None, :, None]
    across = _local_mean(impulses, cell)[:, 0, :, 0].T
    within = _local_mean(x.flatten(0, 1), cell).reshape(x.shape)
    return (across @ within.flatten(2)).view(x.shape)
