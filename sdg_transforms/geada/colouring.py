"""Turn the generator's raw output into views: contrast, texture, blend and enlargement.

`noise` holds each image's standard normal numbers by name. Every `slices` consecutive images are
one volume, and share their statistics.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.special import ndtr as uniform

from sdg_transforms._core.imaging import box_blur, pooled, spatial_mean, upsample_like
from sdg_transforms._core.noise import Noise
from sdg_transforms._core.numbers import between
from sdg_transforms.checkpoint.ranges import ColourRanges
from sdg_transforms.inputs.strips import Render, Rows, upsample_rows

TEXTURE_GRIDS = (4, 8, 16)


def recoloured(raw: Tensor, noise: Noise, ranges: ColourRanges, slices: int) -> Tensor:
    """Give each channel of the zero-mean `raw`, (B, styles, 3, H, W), a new contrast and offset."""
    # The sign is random, not learned: a fitted generator would settle on one polarity.
    signed = 2 * uniform(noise["contrast"]) - 1
    contrast = between(ranges.contrast, signed.abs()).copysign(signed)
    offset = between((-ranges.offset, ranges.offset), uniform(noise["offset"]))
    energy = pooled(torch.linalg.vector_norm(raw, dim=(-2, -1), keepdim=True).square(), slices)
    return (raw * (contrast * (energy / raw.shape[-2:].numel() + 1e-6).rsqrt())).add_(offset)


def random_texture(noise: Noise, amounts: Tensor) -> Tensor:
    """Sum grids of grey and coloured noise, by their `amounts` (B, 2·grids, 1, 1): (B, 3, h, w)."""
    amounts, grids = amounts / len(TEXTURE_GRIDS) ** 0.5, []
    for side, amount in zip(TEXTURE_GRIDS, amounts.split(2, dim=1), strict=True):
        grey, tinted = noise[f"texture{side}"].split([1, 3], dim=1)
        grids.append((tinted * (amount[:, 1:] / 2)).add_(amount[:, :1] * grey))
    coarse, middle, fine = grids
    return fine + upsample_like(coarse, fine) + upsample_like(middle, fine)


def blend(
    x: Tensor,
    view: Tensor,
    weight: Tensor,
    negative: Tensor,
    fade: Tensor,
    whole: bool,
    slices: int,
) -> Tensor:
    """Move `x` by `weight` towards `view`, which first moves by `fade` towards its own mean.

    An image and its negative would cancel into grey, so in each channel where the two are
    anticorrelated, one is inverted first: `x` if `negative` is set, and otherwise `view`. With
    `whole`, `negative` inverts the other channels too.
    """
    centred = x.detach() - spatial_mean(x.detach(), slices)
    opposed = spatial_mean(centred.mul_(view.detach()), slices) < 0
    negative = negative if whole else negative & opposed
    own, other = (1 - weight) * negative, weight * (opposed != negative)
    gain = weight - 2 * other
    faded = gain * fade
    offset = own + other + faded * spatial_mean(view, slices)
    return (x * (1 - weight - 2 * own)).addcmul_(view, gain - faded).add_(offset)


def enlarger(view: Tensor, small: Tensor, size: Sequence[int], local: bool, slices: int) -> Render:
    """Return a function that enlarges `view`, the styled thumbnail `small`, to strips of `size`.

    The detail lost in shrinking is added back, scaled by how strongly `view` follows the image's
    edges. With `local`, that scale varies over the image, so a blank background stays blank.
    """
    if tuple(size) == small.shape[-2:]:
        return lambda strip, rows: view[..., rows.top : rows.bottom, :].clamp(0, 1)
    edges = [y[..., 1:, 1:] - y[..., :-1, :-1] for y in (view, small)]
    if local and min(small.shape[-2:]) > 2:
        products = [box_blur(F.avg_pool2d(y * edges[1], 2), 3) for y in edges]
    else:
        products = [(y * edges[1]).sum((2, 3), keepdim=True) for y in edges]
    shared, own = (pooled(y, slices) + 1e-6 for y in products)
    slope = upsample_like((shared / own).clamp(-2, 2), small)
    base = view - slope * small

    def render(strip: Tensor, rows: Rows) -> Tensor:
        gain = upsample_rows(slope, strip, rows) if local else slope[..., :1, :1]
        return upsample_rows(base, strip, rows).addcmul(gain, strip).clamp_(0, 1)

    return render
