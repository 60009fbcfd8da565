"""Sample crop boxes centred in patches: the cells of a grid × grid partition, row by row.

Random numbers come from the CPU, and nothing is read back from a GPU.
"""

import torch
from torch import Tensor

from sdg_transforms._core.devices import send
from sdg_transforms._core.numbers import between

#: As in RandomResizedCrop, a shape that does not fit is sampled again, up to this many times.
_ATTEMPTS = 10
Range = tuple[float, float]


def draw_patches(probabilities: Tensor, count: int) -> Tensor:
    """Sample `count` distinct patch indices from each row of probabilities: (N, P) → (N, count)."""
    if count > probabilities.shape[1]:
        raise ValueError(
            f"{count} views need as many distinct patches, and there are "
            f"{probabilities.shape[1]}. Ask for fewer views, or use a finer grid."
        )
    race = torch.empty(probabilities.shape, dtype=torch.float32).exponential_()
    return (probabilities.clamp(min=1e-30) / send(race, probabilities.device)).topk(count).indices


def draw_boxes(patches: Tensor, grid: int, aspect: float, scale: Range, ratio: Range) -> Tensor:
    """Sample a crop box centred in each given patch, and move it into the image: (...) → (..., 4).

    Boxes are top, left, height and width, as fractions of an image whose width/height is `aspect`.
    `scale` and `ratio` are as in RandomResizedCrop. If no attempt fits, the nearest is shrunk.
    """
    area, shape = torch.rand(2, *patches.shape, _ATTEMPTS, dtype=torch.float32)
    area, shape = between(scale, area), ratio[0] / aspect * (ratio[1] / ratio[0]) ** shape
    sizes = torch.stack([area / shape, area * shape], dim=-1).sqrt()
    excess = sizes.amax(-1, keepdim=True).clamp(min=1)
    sizes = (sizes / excess).take_along_dim(excess.argmin(-2, keepdim=True), -2).squeeze(-2)
    within = send(torch.rand(sizes.shape, dtype=torch.float32), patches.device)
    centres = (torch.stack([patches // grid, patches % grid], dim=-1) + within) / grid
    sizes = send(sizes, patches.device)
    return torch.cat([(centres - sizes / 2).clamp(min=0).minimum(1 - sizes), sizes], dim=-1)


def pixel_box(box: list[float], height: int, width: int) -> list[int]:
    """Round a box in fractions of the image to whole pixels: top, left, height, width."""
    rows, columns = max(round(box[2] * height), 1), max(round(box[3] * width), 1)
    top = min(round(box[0] * height), height - rows)
    return [top, min(round(box[1] * width), width - columns), rows, columns]
