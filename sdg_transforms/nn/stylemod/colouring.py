"""From the generator's paintings to its views: contrast, regions, texture, and the blend."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sdg_transforms.nn.ops.resizing import mix, upsample_like


@dataclass
class Colouring:
    """Each view's parameters, shaped to broadcast over its painting."""

    contrast: Tensor
    offset: Tensor
    saturation: Tensor
    #: The view's weight against its input.
    weight: Tensor
    #: Whether the result may be a negative of the input.
    negative: Tensor
    #: Logits of where the second style is painted.
    regions: Tensor | None = None
    texture: Tensor | None = None
    #: How far the view moves towards its own mean.
    fade: Tensor | None = None


def colour(x: Tensor, painted: Tensor, colouring: Colouring) -> Tensor:
    """From the centred paintings (B, styles, 3, H, W) of `x` to its views (B, 3, H, W)."""
    energy = torch.linalg.vector_norm(painted, dim=(-2, -1), keepdim=True).square()
    contrast = colouring.contrast * (energy / x.shape[-2:].numel() + 1e-6).rsqrt()
    view, *others = (painted * contrast).add_(colouring.offset).unbind(1)
    if colouring.regions is not None:
        view = mix(view, others[0], upsample_like(colouring.regions, x).sigmoid())
    if colouring.texture is not None:
        view = view + upsample_like(colouring.texture, x)
    view = mix(view[:, 1:2], view, colouring.saturation).sigmoid_()
    return blend(x, view, colouring.weight, colouring.negative, colouring.fade)


def blend(
    x: Tensor, view: Tensor, weight: Tensor, negative: Tensor, fade: Tensor | None = None
) -> Tensor:
    """Move `x` towards the faded `view`, without the two cancelling into grey.

    Where a channel of the view is a negative of the input, one of the two is inverted first: the
    input if `negative`, and otherwise the view.
    """
    centred = x.detach() - x.detach().mean((2, 3), keepdim=True)
    opposed = centred.mul_(view.detach()).sum((2, 3), keepdim=True) < 0
    own, other = (1 - weight) * (opposed & negative), weight * (opposed & ~negative)
    gain, offset = weight - 2 * other, own + other
    if fade is not None:
        faded = gain * fade
        gain, offset = gain - faded, offset + faded * view.mean((2, 3), keepdim=True)
    return (x * (1 - weight - 2 * own)).addcmul_(view, gain).add_(offset)
