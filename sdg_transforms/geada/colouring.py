"""Turn the generator's raw output into views: contrast, regions, texture, blend and enlargement."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.imaging import box_blur, pooled, spatial_mean, upsample_like
from sdg_transforms.inputs.strips import Render, Rows, upsample_rows

#: The side of the windows in which a local slope is measured, at half the styled resolution.
_WINDOW = 3
_STEEPEST = 2.0


@dataclass
class Colouring:
    """The random parameters with which `colour` turns the generator's raw output into images."""

    contrast: Tensor
    offset: Tensor
    saturation: Tensor
    #: The blend weight: 0 gives the input, and 1 the styled image.
    weight: Tensor
    #: Whether the result may be a negative of the input.
    negative: Tensor
    #: Whether `negative` inverts all channels, or only those that the styled image inverts.
    inverts_all: bool = False
    #: Where the second style applies, from 0 to 1.
    regions: Tensor | None = None
    texture: Tensor | None = None
    #: How far the view moves towards its own mean.
    fade: Tensor | None = None


def colour(
    x: Tensor, raw: Tensor, colouring: Colouring, slices: int = 1, apart: bool = False
) -> Tensor:
    """Turn the generator's zero-mean output `raw`, (B, styles, 3, H, W), into styled copies of `x`.

    It is standardised, given the contrast, offset, texture and saturation in `colouring`, passed
    through a sigmoid, and blended with the images `x`, (B, 3, H, W). The mask `colouring.regions`
    mixes two styles. With `apart`, each is blended with `x` before that, so that neither region
    cancels to grey. Every `slices` consecutive images are one volume, and share their statistics.
    """
    energy = pooled(torch.linalg.vector_norm(raw, dim=(-2, -1), keepdim=True).square(), slices)
    contrast = colouring.contrast * (energy / x.shape[-2:].numel() + 1e-6).rsqrt()
    view, *others = (raw * contrast).add_(colouring.offset).unbind(1)

    def to_view(logits: Tensor) -> Tensor:
        if colouring.texture is not None:
            logits = logits + upsample_like(colouring.texture, x)
        return blend(
            x, logits[:, 1:2].lerp(logits, colouring.saturation).sigmoid_(), colouring, slices
        )

    if colouring.regions is None:
        return to_view(view)
    if apart:
        return to_view(view).lerp(to_view(others[0]), colouring.regions)
    return to_view(view.lerp(others[0], colouring.regions))


def blend(x: Tensor, view: Tensor, colouring: Colouring, slices: int = 1) -> Tensor:
    """Blend the input `x` with its styled image `view`, by `colouring.weight`.

    If `colouring.fade` is given, `view` first moves that far towards its mean. An image and its
    negative would cancel into grey, so in each channel where the two are anticorrelated, one is
    inverted first: `x` if `colouring.negative` is set, and otherwise `view`. If `negative` and
    `inverts_all` are both set, the whole result is a negative. For volumes, `slices` is the number
    of consecutive images that share their statistics.
    """
    weight, centred = colouring.weight, x.detach() - spatial_mean(x.detach(), slices)
    opposed = spatial_mean(centred.mul_(view.detach()), slices) < 0
    negative = colouring.negative if colouring.inverts_all else colouring.negative & opposed
    own, other = (1 - weight) * negative, weight * (opposed != negative)
    gain, offset = weight - 2 * other, own + other
    if colouring.fade is not None:
        faded = gain * colouring.fade
        gain, offset = gain - faded, offset + faded * spatial_mean(view, slices)
    return (x * (1 - weight - 2 * own)).addcmul_(view, gain).add_(offset)


def enlarger(view: Tensor, small: Tensor, full: Sequence[int], local: bool, slices: int) -> Render:
    """Return a function that enlarges `view`, the styled thumbnail `small`, to strips of size `full`.

    The detail lost in shrinking is added back, scaled by how strongly `view` follows the image's
    edges. With `local`, that scale varies over the image, so a blank background stays blank.
    """
    if tuple(full) == small.shape[-2:]:
        return lambda strip, rows: view[..., rows.top : rows.bottom, :].clamp(0, 1)
    edges = [y[..., 1:, 1:] - y[..., :-1, :-1] for y in (view, small)]
    if local and min(small.shape[-2:]) > 2:
        products = [box_blur(F.avg_pool2d(y * edges[1], 2), _WINDOW) for y in edges]
    else:
        products = [(y * edges[1]).sum((2, 3), keepdim=True) for y in edges]
    shared, own = (pooled(y, slices) + 1e-6 for y in products)
    slope = upsample_like((shared / own).clamp(-_STEEPEST, _STEEPEST), small)
    base = view - slope * small

    def render(strip: Tensor, rows: Rows) -> Tensor:
        gain = upsample_rows(slope, strip, rows) if local else slope[..., :1, :1]
        return upsample_rows(base, strip, rows).addcmul(gain, strip).clamp_(0, 1)

    return render
