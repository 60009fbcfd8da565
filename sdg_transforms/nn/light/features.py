"""What the light generator's network reads at each pixel: colour, detail, grain and shading."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.strips import Rows

#: A pixel's features depend on the pixels up to this far away.
MARGIN = 3
#: Grain is read from a table of noise. Each row of pixels starts this much further on in it.
GRAIN_SIZE, _GRAIN_STEP = 2**16, 40503
#: An image's statistics are taken from about this many of its pixels.
_SAMPLED = 2048
#: A probe has about this many blocks along each axis, of this side.
_PROBE_GRID, _PROBE_SIDE = 12, 16


def pixel_features(x: Tensor, grain: Tensor, shading: Tensor) -> Tensor:
    """Stack the features of images (N, frames, 1 or 3, H, W) as (N, features, frames·H·W).

    `grain` is (N, frames, H, W), and `shading` is (N, 1, H, W). `style.py` names their order.
    """
    grey = (x := x.contiguous()).mean(2)
    soft = _blur(F.pad(grey, [MARGIN] * 4, mode="replicate"), 1)
    slope_x = soft[..., 2:-2, 3:-1] - soft[..., 2:-2, 1:-3]
    slope_y = soft[..., 3:-1, 2:-2] - soft[..., 1:-3, 2:-2]
    edge = slope_x.square().addcmul_(slope_y, slope_y).add_(1e-8).sqrt_()
    planes = [grey, soft[..., 2:-2, 2:-2], _blur(soft, 2), slope_x, slope_y, edge, grain]
    planes.append(shading.expand_as(grey))
    if x.shape[2] == 3:
        planes += (x[:, :, ::2] - x[:, :, 1:2]).unbind(2)
    return torch.stack(planes, dim=1).flatten(2)


def _blur(x: Tensor, reach: int) -> Tensor:
    """Filter with [1, 2, 1] / 4 along both axes, with taps `reach` apart and no padding."""
    for _ in range(2):
        x = x[..., :-reach, :].lerp(x[..., reach:, :], 0.5)
        x = x[..., :-reach].lerp(x[..., reach:], 0.5)
    return x


def grain_of(table: Tensor, starts: Tensor, x: Tensor, rows: Rows) -> Tensor:
    """Read noise (N, frames, H, W) for `x` from `table`, at places that `starts` (N, 1) decide."""
    frames, width = x.shape[1], x.shape[-1]
    steps = torch.arange(0, frames * rows.height * _GRAIN_STEP, _GRAIN_STEP, device=x.device)
    places = (starts[..., None] + steps.view(frames, -1)[:, rows.top : rows.bottom]) % GRAIN_SIZE
    if width > len(table) - GRAIN_SIZE:
        table = table.repeat(width // len(table) + 2)
    return table.unfold(0, width, 1)[places]


def sample_pixels(features: Tensor, width: int) -> Tensor:
    """Take some pixels of (N, features, pixels), at a step that visits every column."""
    step = max(features.shape[2] // _SAMPLED, min(features.shape[2] // 200, 5), 1)
    while math.gcd(step, width) > 1:
        step += 1
    return features[..., ::step].contiguous()


def probe_of(x: Tensor) -> Tensor:
    """Cut blocks from all over (N, frames, C, H, W), and stack them as the frames of a sample.

    Unlike a thumbnail, they have the image's own detail.
    """
    x = x[:, :: -(-x.shape[1] // _PROBE_GRID)]
    for axis in (3, 4):
        side = min(x.shape[axis], _PROBE_SIDE)
        x = x.unfold(axis, side, max((x.shape[axis] - side) // (_PROBE_GRID - 1), side))
    return x.movedim(2, 4).flatten(1, 3)
