"""Resample each image of a batch under its own affine map."""

import torch
import torch.nn.functional as F
from torch import Tensor


def zoom(images: Tensor, boxes: Tensor, padding: str = "border") -> Tensor:
    """Crop each image (B, C, H, W) to its box, and stretch the crop bilinearly to (H, W).

    `boxes` is (B, 4): top, left, height and width, as fractions of the image.
    """
    top, left, height, width = boxes.to(images).unbind(1)
    zero = torch.zeros_like(top)
    rows = [width, zero, 2 * left + width - 1, zero, height, 2 * top + height - 1]
    return warp(images, torch.stack(rows, dim=1).view(-1, 2, 3), padding)


def warp(images: Tensor, matrices: Tensor, padding: str = "border") -> Tensor:
    """Warp each image (B, C, H, W) bilinearly by its own affine matrix, keeping its size.

    `matrices` is (B, 2, 3), as for `affine_grid`: from output to input coordinates in [−1, 1]².
    `padding` is the `padding_mode` of `grid_sample`.
    """
    grid = F.affine_grid(matrices.to(images), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode=padding, align_corners=False)


def random_affine(images: Tensor) -> Tensor:
    """Randomly rotate (±15°), zoom (0.8–1.5), stretch, shear and shift (±6%) each image."""
    turn, size, stretch, shear, right, down = 2 * torch.rand(6, len(images)) - 1
    cos, sin = (0.26 * turn).cos(), (0.26 * turn).sin()
    size, stretch = (0.3 * size - 0.1).exp(), (0.2 * stretch).exp()
    first = [size * stretch * cos, size * (0.2 * shear - sin), 0.12 * right]
    second = [size * sin, size / stretch * cos, 0.12 * down]
    return warp(images, torch.stack(first + second, dim=1).view(-1, 2, 3))
