"""XCrop's geometry: from patch probabilities to crop boxes."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def draw_patches(probabilities: Tensor, count: int) -> Tensor:
    """`count` distinct patches for each row: (N, P) → (N, count)."""
    if count > probabilities.shape[1]:
        raise ValueError(
            f"{count} views need as many distinct patches, and there are "
            f"{probabilities.shape[1]}. Ask for fewer views, or use a finer grid."
        )
    return torch.multinomial(probabilities.clamp(min=1e-30), count, replacement=False)


def draw_boxes(
    patches: Tensor,
    grid: int,
    aspect: float,
    scale: tuple[float, float],
    ratio: tuple[float, float],
) -> Tensor:
    """A box centred in each patch and then moved inside: (...) → (..., 4).

    Boxes are top, left, height and width, as shares of an image whose width/height is `aspect`.
    As in RandomResizedCrop, a shape that does not fit is drawn again, up to ten times.
    """
    tries = (*patches.shape, 10)
    area = torch.empty(tries).uniform_(*scale)
    shape = torch.empty(tries).uniform_(math.log(ratio[0]), math.log(ratio[1])).exp() / aspect
    sizes = torch.stack([area / shape, area * shape], dim=-1).sqrt()
    excess = sizes.amax(-1, keepdim=True).clamp(min=1)
    best = excess.argmin(-2, keepdim=True)
    size = (sizes / excess).take_along_dim(best, dim=-2).squeeze(-2)
    cells = torch.stack([patches // grid, patches % grid], dim=-1)
    centre = (cells + torch.rand(cells.shape)) / grid
    return torch.cat([(centre - size / 2).clamp(min=0).minimum(1 - size), size], dim=-1)


def zoom(images: Tensor, boxes: Tensor, padding: str = "border") -> Tensor:
    """Each box of (B, C, H, W) stretched to the whole image, in one bilinear pass."""
    top, left, height, width = boxes.to(images).unbind(1)
    zero = torch.zeros_like(top)
    rows = [width, zero, 2 * left + width - 1, zero, height, 2 * top + height - 1]
    return warp(images, torch.stack(rows, dim=1).view(-1, 2, 3), padding)


def warp(images: Tensor, matrices: Tensor, padding: str = "border") -> Tensor:
    """Resample each image of a batch under its own affine map (B, 2, 3) of [−1, 1]²."""
    grid = F.affine_grid(matrices.to(images), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode=padding, align_corners=False)


def random_affine(images: Tensor) -> Tensor:
    """Each image's own rotation (±15°), zoom (0.8–1.5), stretch, shear and shift (±6%)."""
    turn, size, stretch, shear, right, down = 2 * torch.rand(6, len(images)) - 1
    cos, sin = (0.26 * turn).cos(), (0.26 * turn).sin()
    size, stretch = (0.3 * size - 0.1).exp(), (0.2 * stretch).exp()
    first = [size * stretch * cos, size * (0.2 * shear - sin), 0.12 * right]
    second = [size * sin, size / stretch * cos, 0.12 * down]
    return warp(images, torch.stack(first + second, dim=1).view(-1, 2, 3))
