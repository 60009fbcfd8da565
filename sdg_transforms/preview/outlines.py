"""Draw a segmentation's true and predicted outlines over its image."""

import torch
import torch.nn.functional as F
from torch import Tensor

OUTLINE_LEGEND = "true outlines in green, predicted ones in magenta, and both in white"


def outlined(image: Tensor, true: Tensor, found: Tensor) -> Tensor:
    """Outline true and predicted (`found`) label maps (H, W) on an image (3, H, W) in [0, 1]."""
    green, magenta = map(_border, (true, found))
    return torch.where(green | magenta, torch.stack([magenta, green, magenta]).float(), 0.8 * image)


def _border(labels: Tensor) -> Tensor:
    down, across = (
        F.pad(labels.diff(dim=axis) != 0, pad) for axis, pad in ((0, (0, 0, 0, 1)), (1, (0, 1)))
    )
    return down | across
