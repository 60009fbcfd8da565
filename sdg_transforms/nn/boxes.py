"""XCrop's geometry: from patch probabilities to crop boxes."""

import numpy as np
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
    # A race of exponential clocks, as in torch.multinomial, whose checks cost more than the draw.
    clocks = torch.empty_like(probabilities).exponential_()
    return (probabilities.clamp(min=1e-30) / clocks).topk(count).indices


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
    # NumPy takes a fifth of torch's time for so few numbers. The draws are still torch's.
    cells, count = patches.flatten().numpy(), patches.numel()
    area, shape = torch.rand(2, count, 10).numpy()
    area = scale[0] + (scale[1] - scale[0]) * area
    shape = ratio[0] / aspect * (ratio[1] / ratio[0]) ** shape
    sizes = np.sqrt([area / shape, area * shape])
    excess = np.maximum(sizes.max(0), 1)
    size = (sizes / excess)[:, np.arange(count), excess.argmin(1)]
    centre = (np.divmod(cells, grid) + torch.rand(count, 2).numpy().T) / grid
    boxes = np.concatenate([np.minimum(np.maximum(centre - size / 2, 0), 1 - size), size])
    return torch.from_numpy(boxes.T.astype(np.float32, order="C")).view(*patches.shape, 4)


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
