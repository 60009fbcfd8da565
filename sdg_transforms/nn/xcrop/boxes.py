"""From patches to crop boxes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

#: As in RandomResizedCrop, a shape that does not fit is sampled again, up to this many times.
ATTEMPTS = 10
#: How many uniform numbers a box needs: an area and a ratio for each attempt, and the centre.
BOX_NUMBERS = 2 * ATTEMPTS + 2


def draw_boxes(
    patches: Tensor,
    grid: int,
    aspect: float,
    scale: tuple[float, float],
    ratio: tuple[float, float],
) -> Tensor:
    """Sample a box centred in each patch, and move it inside the image: (...) → (..., 4).

    Boxes are top, left, height and width, as fractions of an image whose width/height is `aspect`.
    `scale` and `ratio` are as in RandomResizedCrop.
    """
    areas, shapes = torch.rand(2, patches.numel(), ATTEMPTS, dtype=torch.float32)
    centres = torch.rand(patches.numel(), 2, dtype=torch.float32)
    rows = torch.cat([areas, shapes, centres], dim=1).tolist()
    boxes = [
        box_in_patch(patch, numbers, grid, aspect, scale, ratio)
        for patch, numbers in zip(patches.flatten().tolist(), rows, strict=True)
    ]
    return torch.tensor(boxes, dtype=torch.float32).view(*patches.shape, 4)


def box_in_patch(
    patch: int,
    numbers: Sequence[float],
    grid: int,
    aspect: float,
    scale: tuple[float, float],
    ratio: tuple[float, float],
) -> list[float]:
    """Make one box of `draw_boxes` from `BOX_NUMBERS` uniform numbers.

    If no attempt fits, the nearest one is shrunk. Plain Python is the fastest on so few numbers.
    """
    attempts = []
    for attempt in range(ATTEMPTS):
        area = scale[0] + (scale[1] - scale[0]) * numbers[attempt]
        shape = ratio[0] / aspect * (ratio[1] / ratio[0]) ** numbers[ATTEMPTS + attempt]
        attempts.append((math.sqrt(area / shape), math.sqrt(area * shape)))
        if max(attempts[-1]) <= 1:
            break
    nearest = min(attempts, key=max)
    sides = [side / max(*nearest, 1) for side in nearest]
    corner = [
        min(max((cell + within) / grid - side / 2, 0), 1 - side)
        for cell, within, side in zip(divmod(patch, grid), numbers[-2:], sides, strict=True)
    ]
    return corner + sides


def pixel_box(box: list[float], height: int, width: int) -> list[int]:
    """Round a box in fractions of the image to whole pixels: top, left, height, width."""
    rows, columns = max(round(box[2] * height), 1), max(round(box[3] * width), 1)
    top = min(round(box[0] * height), height - rows)
    return [top, min(round(box[1] * width), width - columns), rows, columns]
