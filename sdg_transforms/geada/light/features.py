"""Compute what the light generator reads at each pixel: colour, detail, grain and shading."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.randomness import RUN, STARTS, noise_table
from sdg_transforms.inputs.strips import Rows

#: A pixel's features depend on the pixels up to this far away.
MARGIN = 2
#: Image gradients well under this count as flat, so that a line drawing leaves out noise.
_FLAT_SLOPE = 0.01


def pixel_features(x: Tensor, rows: Rows, starts: Tensor, shading: Tensor) -> Tensor:
    """Compute the generator's inputs at the `rows` of images `x`, (N, frames, 1 or 3, H, W).

    The result, (N, FEATURES, frames, H, W), holds red, green, blue, a blurred copy, edge strength,
    white noise from the places `starts` (N,), and the smooth field `shading` (N, 1, H, W). The blur
    and the edges use the green channel alone, which carries most of a picture's detail.
    """
    red, green, blue = x.contiguous().expand(-1, -1, 3, -1, -1).unbind(2)
    soft = _average(_average(F.pad(green, [MARGIN] * 4, mode="replicate"), 1), 1)
    across = soft[..., 1:-1, 2:] - soft[..., 1:-1, :-2]
    down = soft[..., 2:, 1:-1] - soft[..., :-2, 1:-1]
    # The root of the gradient's length, so that a drawing shows faint outlines beside strong ones.
    edges = across.square_().addcmul_(down, down).add_(_FLAT_SLOPE**2).rsqrt_().rsqrt()
    frames, width = torch.arange(x.shape[1], device=x.device), x.shape[-1]
    lines = rows.height * frames[:, None] + torch.arange(rows.top, rows.bottom, device=x.device)
    places = (starts[:, None, None] + width * lines) % STARTS
    grain = grain_table(x.device, width).unfold(0, width, 1)[places]
    planes = [red, green, blue, _average(soft, 2), edges, grain, shading.expand_as(green)]
    return torch.stack(planes, dim=1)


def _average(x: Tensor, apart: int) -> Tensor:
    """Blur by averaging 2×2 pixels that lie `apart` pixels apart. H and W shrink by `apart`."""
    x = x[..., :-apart, :].lerp(x[..., apart:, :], 0.5)
    return x[..., :-apart].lerp(x[..., apart:], 0.5)


def grain_table(device: torch.device, width: int) -> Tensor:
    """Return white noise that has a row of `width` values at each of `STARTS` places."""
    table = noise_table(device)
    return table if width <= RUN else table.repeat(width // len(table) + 2)


def sampled(height: int, frames: int) -> tuple[slice, slice]:
    """Choose the frames and the rows from which a sample's statistics are estimated."""
    step = max(height // 16, 4)
    return slice(frames // 16, None, frames // 8 + 1), slice(min(step, height - 1) // 2, None, step)
