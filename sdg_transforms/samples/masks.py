"""Recognise and read masks, in any container and layout."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from sdg_transforms.samples.containers import container_of


def covers(value: Any, grid: tuple[int, ...], count: int) -> bool:
    """Tell whether `value` could be the mask of `count` images of the spatial shape `grid`."""
    shape = container_of(value).shape(value)
    fits = grid in (shape[-len(grid) :], shape[-len(grid) - 1 : -1])
    return fits and (count == 1 or len(shape) > len(grid))


def has_channels_last(mask: Any, grid: tuple[int, ...]) -> bool:
    shape = container_of(mask).shape(mask)
    return shape[-len(grid) :] != grid and shape[-len(grid) - 1 : -1] == grid


def planes(mask: Any, grid: tuple[int, ...]) -> Tensor:
    """Convert a mask to a tensor whose last axes are the spatial ones, of the shape `grid`.

    A palette image gives its indices, and not its colours.
    """
    if isinstance(mask, Image.Image) and mask.mode == "P":
        return torch.from_numpy(np.array(mask))
    tensor = container_of(mask).to_tensor(mask).detach()
    return tensor.movedim(-1, -len(grid) - 1) if has_channels_last(mask, grid) else tensor
