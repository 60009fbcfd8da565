"""Sample crop boxes centred in given patches: cells of a grid × grid partition, row by row."""

from bisect import bisect
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from sdg_transforms.nn.ops.devices import send

#: As in RandomResizedCrop, a shape that does not fit is sampled again, up to this many times.
_ATTEMPTS = 10


Range = tuple[float, float]


def draw_boxes(patches: Tensor, grid: int, aspect: float, scale: Range, ratio: Range) -> Tensor:
    """Sample a crop box centred in each given patch, and move it into the image: (...) → (..., 4).

    `patches` are row-major indices of cells in a `grid` × `grid` partition of the image. Boxes are
    top, left, height and width, as fractions of an image whose width/height is `aspect`. `scale`
    and `ratio` are as in RandomResizedCrop.
    """
    return place_boxes(patches.cpu(), grid, sample_sizes(patches.numel(), aspect, scale, ratio))


def sample_sizes(count: int, aspect: float, scale: Range, ratio: Range) -> Tensor:
    """Sample box heights and widths as `RandomResizedCrop` does: (count, 2), in image fractions.

    `aspect` is the image's width/height. If all `_ATTEMPTS` boxes are too large, the one that
    overshoots least is shrunk to fit.
    """
    area, shape = torch.rand(2, count, _ATTEMPTS, dtype=torch.float32)
    sizes = torch.stack(_sides(area, shape, aspect, scale, ratio), dim=2)
    excess = sizes.amax(2, keepdim=True).clamp(min=1)
    return (sizes / excess).gather(1, excess.argmin(1, keepdim=True).expand(-1, -1, 2))[:, 0]


def place_boxes(patches: Tensor, grid: int, sizes: Tensor) -> Tensor:
    """Centre a box of each of `sizes` at a random point of its patch, and move it into the image.

    `patches` (...) are row-major indices of cells in a `grid` × `grid` partition of the image, and
    `sizes` holds a height and a width for each. Return top, left, height and width, (..., 4), on
    the device of `patches`. Sizes and boxes are in fractions of the image.
    """
    within = torch.rand(sizes.shape, dtype=torch.float32)
    sizes, within = send(torch.stack([sizes, within]), patches.device).view(2, *patches.shape, 2)
    centres = (torch.stack([patches // grid, patches % grid], dim=-1) + within) / grid
    return torch.cat([(centres - sizes / 2).clamp(min=0).minimum(1 - sizes), sizes], dim=-1)


def sample_one_box(
    weights: list[float], grid: int, aspect: float, scale: Range, ratio: Range
) -> tuple[int, list[float]]:
    """Pick one of an image's `grid` × `grid` cells by `weights`, and centre a crop box in it.

    Return the cell's row-major index, and the box: top, left, height and width, as fractions of the
    image. `aspect`, `scale` and `ratio` are as in `draw_boxes`. For a single image, this plain
    Python version saves a third of the time of `XCrop.for_dataset`'s crop.
    """
    choice, *numbers, down, across = torch.rand(3 + 2 * _ATTEMPTS, dtype=torch.float32).tolist()
    sums = list(accumulate(weights))
    patch = bisect(sums, choice * sums[-1], hi=len(sums) - 1)
    attempts = []
    for area, shape in zip(numbers[:_ATTEMPTS], numbers[_ATTEMPTS:], strict=True):
        attempts.append(_sides(area, shape, aspect, scale, ratio))
        if max(attempts[-1]) <= 1:
            break
    nearest = min(attempts, key=max)
    sides = [side / max(*nearest, 1) for side in nearest]
    corner = [
        min(max((cell + within) / grid - side / 2, 0), 1 - side)
        for cell, within, side in zip(divmod(patch, grid), (down, across), sides, strict=True)
    ]
    return patch, corner + sides


def _sides(area: Any, shape: Any, aspect: float, scale: Range, ratio: Range) -> tuple[Any, Any]:
    """Turn two U(0, 1) numbers into a box's height and width, as fractions of the image.

    `area` picks the box's area within `scale`, and `shape` its aspect ratio within `ratio`, on a
    log scale. `aspect` is the image's width/height.
    """
    area = scale[0] + (scale[1] - scale[0]) * area
    shape = ratio[0] / aspect * (ratio[1] / ratio[0]) ** shape
    return (area / shape) ** 0.5, (area * shape) ** 0.5


def pixel_box(box: list[float], height: int, width: int) -> list[int]:
    """Round a box in fractions of the image to whole pixels: top, left, height, width."""
    rows, columns = max(round(box[2] * height), 1), max(round(box[3] * width), 1)
    top = min(round(box[0] * height), height - rows)
    return [top, min(round(box[1] * width), width - columns), rows, columns]
