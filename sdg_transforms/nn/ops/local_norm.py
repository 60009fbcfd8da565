"""Normalise the local contrast of images and volumes."""

import torch
import torch.nn.functional as F
from torch import Tensor

#: A neighbourhood is this many cells across. Averaging cells first makes any window cheap.
_CELLS = 5


def local_normalize(x: Tensor, window: int = 40, floor: float = 0.01) -> Tensor:
    """Subtract each neighbourhood's mean, and divide by its contrast.

    The mean is each channel's own. The contrast is the root mean square over all channels, so
    that a faint colour difference stays faint.

    Args:
        x: Floats (N, C, H, W).
        window: The side of a neighbourhood, in pixels. It is rounded to a multiple of 5.
        floor: Contrast under this is not amplified further, so a flat image gives zeros.
    """
    cell = max(round(window / _CELLS), 1)
    centred = x - _local_mean(x, cell)
    variance = _local_mean(centred.square().mean(1, keepdim=True), cell)
    return centred * (variance + floor**2).rsqrt()


def _local_mean(x: Tensor, cell: int) -> Tensor:
    cells = F.avg_pool2d(x, cell, ceil_mode=True)
    means = F.avg_pool2d(cells, _CELLS, 1, _CELLS // 2, count_include_pad=False)
    enlarged = F.interpolate(means, scale_factor=float(cell), mode="bilinear")
    # Negative padding crops, and unlike a slice it exports with a dynamic size.
    return F.pad(
        enlarged, [0, x.shape[-1] - enlarged.shape[-1], 0, x.shape[-2] - enlarged.shape[-2]]
    )


def local_normalize_3d(x: Tensor, window: int, floor: float) -> Tensor:
    """Apply `local_normalize` to volumes (N, D, C, H, W), with a cube as the neighbourhood."""
    cell = max(round(window / _CELLS), 1)
    centred = x - _cube_mean(x, cell)
    variance = _cube_mean(centred.square().mean(2, keepdim=True), cell)
    return centred * (variance + floor**2).rsqrt()


def _cube_mean(x: Tensor, cell: int) -> Tensor:
    """Replace each voxel of (N, D, C, H, W) by the mean of the cube around it.

    The cube is `_CELLS` cells across, and a cell is `cell` voxels across.
    """
    impulses = torch.eye(x.shape[1], dtype=x.dtype, device=x.device)[:, None, :, None]
    across = _local_mean(impulses, cell)[:, 0, :, 0].T
    within = _local_mean(x.flatten(0, 1), cell).reshape(x.shape)
    return (across @ within.flatten(2)).view(x.shape)
