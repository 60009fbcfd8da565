"""Put the subject on another background: white, one colour, or a texture."""

import torch
from torch import Tensor

from sdg_transforms.nn.ops.noise_layout import NoiseLayout
from sdg_transforms.nn.ops.resizing import upsample_like
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.stylemod.earlier.effects.base import Canvas, Effect
from sdg_transforms.nn.stylemod.earlier.effects.silhouette import region_to_keep

_LAYOUT: NoiseLayout = {
    "ground": (7, 1, 1),
    "ground4": (4, 4, 4),
    "ground12": (4, 12, 12),
    "ground36": (4, 36, 36),
}
#: The probabilities that a background is white, and that it has no texture.
_WHITE, _PLAIN = 0.3, 0.45
#: The standard deviation of the colour's logits, and the largest one of the texture's.
_COLOUR, _TEXTURE = 0.6, 1.2


def new_background(canvas: Canvas) -> Tensor:
    choices, tint, lightness = canvas.noise["ground"].split([3, 3, 1], dim=1)
    kind, restyled, tinted = torch.special.ndtr(choices).split(1, dim=1)
    coarse, middle, fine = (canvas.noise[name] for name in list(_LAYOUT)[1:])
    texture = upsample_like(upsample_like(coarse, middle) + middle, fine) + kind * fine
    texture = (texture[:, :1] + tinted * texture[:, 1:]) * (
        _TEXTURE * (kind - _PLAIN).relu() / (1 - _PLAIN)
    )
    background = (texture + _COLOUR * tint + lightness).sigmoid().maximum(kind < _WHITE)
    # An image and its negative would blend into grey.
    agreement = ((canvas.image - spatial_mean(canvas.image)) * canvas.styled).mean((1, 2, 3), True)
    subject = canvas.image.lerp(canvas.styled, restyled.maximum(agreement < 0))
    return upsample_like(background, subject).lerp(subject, region_to_keep(canvas.subject))


NEW_BACKGROUND = Effect(new_background, _LAYOUT, needs_subject=True)
