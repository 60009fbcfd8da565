"""The parts that all drawings use: their random parameters, their lines and their frames."""

from typing import NamedTuple

import torch
from torch import Tensor

from sdg_transforms.nn.ops.filters import binomial_blur, distance_from_centre, gradient_norm
from sdg_transforms.nn.ops.noise_layout import NoiseLayout
from sdg_transforms.nn.ops.resizing import mix, upsample_like
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.stylemod.earlier.effects.base import Canvas
from sdg_transforms.nn.stylemod.ranges import Pen, between

#: The first number of `finish` chooses the effect, and the others are a `Strokes`.
DRAWING_LAYOUT: NoiseLayout = {"finish": (11, 1, 1, 1), "outline": (1, 5, 5)}
#: The deviation of the frame's waves, and the width of its edge, where 1 is half the image.
_WAVES, _EDGE = 0.2, 0.1


class Strokes(NamedTuple):
    """One draw from U(0, 1) for each of a drawing's choices, (B, 1, 1, 1)."""

    steepness: Tensor
    vividness: Tensor
    brightness: Tensor
    darkness: Tensor
    framed: Tensor
    radius: Tensor
    contours: Tensor
    width: Tensor
    threshold: Tensor
    pressure: Tensor

    @classmethod
    def of(cls, canvas: Canvas) -> "Strokes":
        return cls(*torch.special.ndtr(canvas.noise["finish"]).unbind(1)[1:])


def ink(grey: Tensor, strokes: Strokes, pen: Pen, region: Tensor | None = None) -> Tensor:
    """Draw lines from 0 to 1, (B, 1, H, W), along the contours or the dark ridges of `grey`.

    With a `region`, they are those that stand out within it.
    """
    sharp = binomial_blur(grey)
    soft = mix(sharp, binomial_blur(sharp), strokes.width)
    relief = mix(-soft, gradient_norm(soft), (strokes.contours < pen.contours).to(soft))
    crests = (relief - binomial_blur(relief)).relu_()
    crests = crests if region is None else crests * region
    area = 1 if region is None else spatial_mean(region) + 1e-3
    scale = (spatial_mean(crests.square()) / area + 1e-7).rsqrt()
    pressure = between(pen.pressure, strokes.pressure)
    threshold = between(pen.threshold, strokes.threshold)
    return (crests * (scale * pressure)).sub_(threshold * pressure).clamp_(0, 1)


def margin(canvas: Canvas, strokes: Strokes) -> Tensor:
    """Mark what a framed drawing loses, from 0 to 1: (B, 1, H, W)."""
    return outside_ellipse(canvas, strokes) * (strokes.framed < canvas.pen.framed)


def outside_ellipse(canvas: Canvas, strokes: Strokes) -> Tensor:
    radius = between(canvas.pen.radius, strokes.radius)
    waves = upsample_like((_WAVES * canvas.noise["outline"] - radius) / _EDGE, canvas.image)
    return waves.add(distance_from_centre(canvas.image), alpha=1 / _EDGE).sigmoid_()
