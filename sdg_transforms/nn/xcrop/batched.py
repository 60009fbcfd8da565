"""XCrop for a whole batch on its own device, without synchronising with the CPU.

With the same seed, it gives the same boxes as `draw_patches` and `draw_boxes`.
"""

import torch
from torch import Tensor

from sdg_transforms.nn.ops.transfers import send


def draw_boxes_batched(
    probabilities: Tensor,
    grid: int,
    aspect: float,
    scale: tuple[float, float],
    ratio: tuple[float, float],
) -> Tensor:
    """Sample one box for each row of patch probabilities: (B, grid²) → (B, 4)."""
    count, device = len(probabilities), probabilities.device
    races = torch.empty(probabilities.shape, dtype=torch.float32).exponential_()
    cells = (probabilities.clamp(min=1e-30) / send(races, device)).argmax(1)
    area, shape = torch.rand(2, count, 10, dtype=torch.float32)
    area = scale[0] + (scale[1] - scale[0]) * area
    shape = ratio[0] / aspect * (ratio[1] / ratio[0]) ** shape
    sizes = torch.stack([area / shape, area * shape], dim=2).sqrt()
    excess = sizes.amax(2, keepdim=True).clamp(min=1)
    size = (sizes / excess).gather(1, excess.argmin(1, keepdim=True).expand(-1, -1, 2))[:, 0]
    size, within = send(torch.stack([size, torch.rand(count, 2, dtype=torch.float32)]), device)
    centre = (torch.stack([cells // grid, cells % grid], dim=1) + within) / grid
    return torch.cat([(centre - size / 2).clamp(min=0).minimum(1 - size), size], dim=1)


def resized_crops(images: Tensor, boxes: Tensor, size: tuple[int, ...], antialias: bool) -> Tensor:
    """Crop each float image (B, C, H, W) to its box, rounded to pixels, and resize to `size`."""
    down, across = (
        _filters(boxes[:, axis], boxes[:, axis + 2], images.shape[2 + axis], size[axis], antialias)
        for axis in (0, 1)
    )
    return down[:, None].to(images) @ images @ across.mT[:, None].to(images)


def _filters(start: Tensor, length: Tensor, old: int, new: int, antialias: bool) -> Tensor:
    """Build the matrices (B, new, old) that crop and resize bilinearly along one axis."""
    length = (length * old).round().clamp(min=1)[:, None, None]
    start = (start * old).round()[:, None, None].minimum(old - length)
    pixels, centres = (torch.arange(n, device=start.device) + 0.5 for n in (old, new))
    pixels, step = pixels - start, length / new
    distances = (pixels - step * centres[:, None]).abs()
    weights = (1 - (distances / step.clamp(min=1) if antialias else distances)).relu()
    weights = weights * ((pixels > 0) & (pixels < length))
    return weights / weights.sum(2, keepdim=True)
