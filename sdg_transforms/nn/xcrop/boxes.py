"""From patches to crop boxes."""

import numpy as np
import torch
from torch import Tensor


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
    area, shape = torch.rand(2, count, 10, dtype=torch.float32).numpy()
    area = scale[0] + (scale[1] - scale[0]) * area
    shape = ratio[0] / aspect * (ratio[1] / ratio[0]) ** shape
    sizes = np.sqrt([area / shape, area * shape])
    excess = np.maximum(sizes.max(0), 1)
    size = (sizes / excess)[:, np.arange(count), excess.argmin(1)]
    centre = (np.divmod(cells, grid) + torch.rand(count, 2, dtype=torch.float32).numpy().T) / grid
    boxes = np.concatenate([np.minimum(np.maximum(centre - size / 2, 0), 1 - size), size])
    return torch.from_numpy(boxes.T.astype(np.float32, order="C")).view(*patches.shape, 4)


def pixel_box(box: list[float], height: int, width: int) -> list[int]:
    """A box in shares of the image as whole pixels: top, left, height, width."""
    rows, columns = max(round(box[2] * height), 1), max(round(box[3] * width), 1)
    top = min(round(box[0] * height), height - rows)
    return [top, min(round(box[1] * width), width - columns), rows, columns]
