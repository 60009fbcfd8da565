"""From the generator's paintings to its views: contrast, regions, texture, and the blend."""

import torch
from torch import Tensor

from sdg_transforms.nn.resizing import enlarge, mix


def colour(x: Tensor, painted: Tensor, look: dict[str, Tensor]) -> Tensor:
    """From the paintings (B, styles, 3, H, W) of `x` to its views."""
    variance = torch.linalg.vector_norm(painted, dim=(-2, -1), keepdim=True).square()
    contrast = look["contrast"] * (variance / x.shape[-2:].numel() + 1e-6).rsqrt()
    view, *others = (painted * contrast).add_(look["offset"]).unbind(1)
    for other in others:
        view = mix(view, other, enlarge(look["mask"], x).sigmoid())
    if "texture" in look:
        view = view + enlarge(look["texture"], x)
    return _blend(x, mix(view[:, 1:2], view, look["saturation"]).sigmoid_(), look)


def _blend(x: Tensor, view: Tensor, look: dict[str, Tensor]) -> Tensor:
    """Move `x` towards the faded `view`, without the two cancelling into grey.

    Where a channel of the view is a negative of the input, one of the two is inverted first: the
    input if `view_leads`, otherwise the view.
    """
    weight, leads = look["weight"], look["view_leads"]
    centred = x.detach() - x.detach().mean((2, 3), keepdim=True)
    opposed = centred.mul_(view.detach()).sum((2, 3), keepdim=True) < 0
    own, other = (1 - weight) * (opposed & leads), weight * (opposed & ~leads)
    gain, offset = weight - 2 * other, own + other
    if "fade" in look:
        faded = gain * look["fade"]
        gain, offset = gain - faded, offset + faded * view.mean((2, 3), keepdim=True)
    return (x * (1 - weight - 2 * own)).addcmul_(view, gain).add_(offset)
