"""What the light generator's network reads at each pixel: colour, detail, grain and shading."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.noise_table import noise_table
from sdg_transforms.nn.ops.strips import Rows

#: A pixel's features depend on the pixels up to this far away.
MARGIN = 2
#: Image gradients well under this count as flat, so that a line drawing leaves out noise.
_FLAT_SLOPE = 0.01
#: An image's statistics are taken from about this many of its pixels.
_SAMPLED = 1024
#: `probe_of` cuts about this many blocks along each axis, with this side in pixels.
_PROBE_GRID, _PROBE_SIDE = 12, 16


def pixel_features(x: Tensor, grain: Tensor, shading: Tensor) -> Tensor:
    """Compute the generator's inputs at each pixel of images `x`, (N, frames, 1 or 3, H, W).

    The result, (N, FEATURES, frames·H·W), holds red, green, blue, a blurred copy, edge strength,
    the white noise `grain` (N, frames, H, W) and the smooth field `shading` (N, 1, H, W). The blur
    and the edges use the green channel alone, which carries most of a picture's detail.
    """
    red, green, blue = x.contiguous().expand(-1, -1, 3, -1, -1).unbind(2)
    soft = _average(_average(F.pad(green, [MARGIN] * 4, mode="replicate"), 1), 1)
    across = soft[..., 1:-1, 2:] - soft[..., 1:-1, :-2]
    down = soft[..., 2:, 1:-1] - soft[..., :-2, 1:-1]
    # The root of the gradient's length, so that a drawing shows faint outlines beside strong ones.
    edges = across.square_().addcmul_(down, down).add_(_FLAT_SLOPE**2).rsqrt_().rsqrt()
    planes = [red, green, blue, _average(soft, 2), edges, grain, shading.expand_as(green)]
    return torch.stack(planes, dim=1).flatten(2)


def _average(x: Tensor, apart: int) -> Tensor:
    """Blur by averaging 2×2 pixels that lie `apart` pixels apart. H and W shrink by `apart`."""
    x = x[..., :-apart, :].lerp(x[..., apart:, :], 0.5)
    return x[..., :-apart].lerp(x[..., apart:], 0.5)


def grain_of(normal: Tensor, x: Tensor) -> Tensor:
    """Return white noise (N, frames, H, W) for the images `x`, (N, frames, C, H, W).

    `normal` (N,) are standard normal numbers that act as seeds: each chooses where its sample
    starts reading a fixed table of noise.
    """
    count, frames, _, height, width = x.shape
    table, length = noise_table(x.device), frames * height * width
    if 3 * length > 2 * len(table):
        table = table.repeat(length // len(table) + 2)
    runs = table.unfold(0, length, 1)
    starts = (normal * 2**20).long() % runs.shape[0]
    return runs.index_select(0, starts).view(count, frames, height, width)


def shading_of(field: Tensor, identity: Tensor, width: int, rows: Rows) -> Tensor:
    """Stretch a coarse shading `field` (N, 1, s, s) bilinearly over an image, and return `rows`.

    The image is `rows.height` by `width` pixels, and the result is (N, 1, rows, `width`).
    `identity` is `eye(s)[None]`, from which the two interpolation matrices are built. Multiplying
    by them is several times faster than `F.interpolate` on the field.
    """
    across = F.interpolate(identity, width, mode="linear")[0]
    down = (
        across if rows.height == width else F.interpolate(identity, rows.height, mode="linear")[0]
    )
    down = down.T[rows.top : rows.bottom].expand(len(field), -1, -1)
    return down.bmm(field[:, 0] @ across)[:, None]


def sample_pixels(features: Tensor, width: int) -> Tensor:
    """Take every k-th pixel of `features`, (N, features, pixels), to estimate statistics cheaply.

    k shares no factor with the image's `width`, so that the pixels do not fall in a few columns.
    """
    step = max(features.shape[2] // _SAMPLED, min(features.shape[2] // 128, 7), 1)
    while math.gcd(step, width) > 1:
        step += 1
    return features[..., ::step].contiguous()


def probe_of(x: Tensor) -> Tensor:
    """Cut small blocks from all over (N, frames, C, H, W), to estimate a large image's statistics.

    The result is (N, blocks, C, h, w). Unlike a thumbnail, it keeps the image's fine detail.
    """
    x = x[:, :: -(-x.shape[1] // _PROBE_GRID)]
    for axis in (3, 4):
        side = min(x.shape[axis], _PROBE_SIDE)
        x = x.unfold(axis, side, max((x.shape[axis] - side) // (_PROBE_GRID - 1), side))
    return x.movedim(2, 4).flatten(1, 3)
