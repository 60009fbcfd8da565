"""What the light generator's network reads at each pixel: colour, detail, grain and shading."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.strips import Rows

#: A pixel's features depend on the pixels up to this far away.
MARGIN = 2
#: Grain is read from a table of noise. Each row of pixels starts this much further on in it.
GRAIN_SIZE, _GRAIN_STEP = 2**16, 40503
#: Slopes well under this count as flat, so that a drawing leaves out noise.
_FLAT_SLOPE = 0.01
#: An image's statistics are taken from about this many of its pixels.
_SAMPLED = 1024
#: A probe has about this many blocks along each axis, of this side.
_PROBE_GRID, _PROBE_SIDE = 12, 16


def pixel_features(x: Tensor, grain: Tensor, shading: Tensor) -> Tensor:
    """Stack the features of images (N, frames, 1 or 3, H, W) as (N, features, frames·H·W).

    They are grey, soft and blurred grey, the slopes across and down, the edges, `grain` and
    `shading`. Colour images also get red less green, and blue less green.
    """
    grey = (x := x.contiguous()).mean(2)
    soft = _average(_average(F.pad(grey, [MARGIN] * 4, mode="replicate"), 1), 1)
    slope_x = soft[..., 1:-1, 2:] - soft[..., 1:-1, :-2]
    slope_y = soft[..., 2:, 1:-1] - soft[..., :-2, 1:-1]
    # The root of the gradient's length, so that a drawing shows faint outlines beside strong ones.
    edges = (slope_x * slope_x).addcmul_(slope_y, slope_y).add_(_FLAT_SLOPE**2).rsqrt_().rsqrt()
    planes = [grey, soft[..., 1:-1, 1:-1], _average(soft, 2), slope_x, slope_y, edges, grain]
    planes.append(shading.expand_as(grey))
    if x.shape[2] == 3:
        planes += (x[:, :, ::2] - x[:, :, 1:2]).unbind(2)
    return torch.stack(planes, dim=1).flatten(2)


def _average(x: Tensor, apart: int) -> Tensor:
    """Average the four corners of each square of this side. The result is smaller by as much."""
    x = x[..., :-apart, :].lerp(x[..., apart:, :], 0.5)
    return x[..., :-apart].lerp(x[..., apart:], 0.5)


def grain_of(table: Tensor, starts: Tensor, x: Tensor, rows: Rows) -> Tensor:
    """Read noise (N, frames, H, W) for `x` from `table`, at places that `starts` (N, 1) decide."""
    count, frames, _, height, width = x.shape
    lines = torch.arange(frames * rows.height, device=x.device).view(frames, -1)
    places = starts[..., None].add(lines[:, rows.top : rows.bottom], alpha=_GRAIN_STEP) % GRAIN_SIZE
    if width > len(table) - GRAIN_SIZE:
        table = table.repeat(width // len(table) + 2)
    windows = table.unfold(0, width, 1)
    return windows.index_select(0, places.flatten()).view(count, frames, height, width)


def shading_of(field: Tensor, identity: Tensor, width: int, rows: Rows) -> Tensor:
    """Enlarge `field` (N, 1, s, s) bilinearly to the whole image, and return the given rows.

    `identity` is (1, s, s). Two matrix products are several times faster than `F.interpolate`.
    """
    across = F.interpolate(identity, width, mode="linear")[0]
    down = (
        across if rows.height == width else F.interpolate(identity, rows.height, mode="linear")[0]
    )
    down = down.T[rows.top : rows.bottom].expand(len(field), -1, -1)
    return down.bmm(field[:, 0] @ across)[:, None]


def sample_pixels(features: Tensor, width: int) -> Tensor:
    """Take some pixels of (N, features, pixels), at a step that visits every column."""
    step = max(features.shape[2] // _SAMPLED, min(features.shape[2] // 128, 7), 1)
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
