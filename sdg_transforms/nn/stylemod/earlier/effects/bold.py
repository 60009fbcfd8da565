"""Thicken the strokes of a styled image, as a bold font would."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.filters import binomial_blur, to_grey
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.stylemod.earlier.effects.base import Canvas, Effect

#: The probability that strokes grow by up to two pixels, and not by one.
_TWICE = 0.3


def bold(canvas: Canvas) -> Tensor:
    """Thicken the strokes in the styled images by up to two pixels, as a bold font would.

    Each pixel copies the neighbour at which the input image is furthest from its mean grey.
    """
    weight, softness = torch.special.ndtr(canvas.noise["bold"]).split(1, dim=1)
    grey, view = to_grey(canvas.image), canvas.styled
    ink = (grey - spatial_mean(grey)).abs()
    for amount in (2 * weight).clamp(max=1), (weight - 1 + _TWICE).relu() / _TWICE:
        ink, places = F.max_pool2d(ink, 3, 1, 1, return_indices=True)
        grown = view.flatten(2).gather(2, places.flatten(2).expand(-1, 3, -1)).view(view.shape)
        view = view.lerp(grown, amount)
    return view.lerp(binomial_blur(view), softness)


BOLD = Effect(bold, {"bold": (2, 1, 1)}, drawing=True)
