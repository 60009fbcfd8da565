"""What all drawings share: random parameters, line extraction and an elliptical frame."""

from typing import NamedTuple

import torch
from torch import Tensor

from sdg_transforms.nn.ops.filters import binomial_blur, distance_from_centre, gradient_norm
from sdg_transforms.nn.ops.noise_layout import NoiseLayout
from sdg_transforms.nn.ops.resizing import upsample_like
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.stylemod.earlier.effects.base import Canvas
from sdg_transforms.nn.stylemod.ranges import Pen, between

#: The first number of `finish` chooses the effect, and the others are a `Strokes`.
DRAWING_LAYOUT: NoiseLayout = {"finish": (11, 1, 1, 1), "outline": (1, 5, 5)}
#: The standard deviation of the frame's waves, and its edge's width, in half image sides.
_WAVES, _EDGE = 0.2, 0.1


class Strokes(NamedTuple):
    """The random numbers that set the look of each image's line drawing or cartoon.

    Each is from U(0, 1), with the shape (B, 1, 1, 1). Most pick a value for the field of `Pen` that
    has the same name.
    """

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


def ink(grey: Tensor, strokes: Strokes, ranges: Pen, region: Tensor | None = None) -> Tensor:
    """Extract a drawing's lines, along the edges or the dark ridges of the grey images `grey`.

    The result is (B, 1, H, W), from 0 for paper to 1 for full ink. `strokes` holds each image's
    random numbers, which pick its settings from `ranges`. With a mask `region`, keep only the lines
    inside it, and set the threshold from those alone.
    """
    sharp = binomial_blur(grey)
    soft = sharp.lerp(binomial_blur(sharp), strokes.width)
    relief = (-soft).lerp(gradient_norm(soft), (strokes.contours < ranges.contours).to(soft))
    crests = (relief - binomial_blur(relief)).relu_()
    crests = crests if region is None else crests * region
    area = 1 if region is None else spatial_mean(region) + 1e-3
    scale = (spatial_mean(crests.square()) / area + 1e-7).rsqrt()
    pressure = between(ranges.pressure, strokes.pressure)
    threshold = between(ranges.threshold, strokes.threshold)
    return (crests * (scale * pressure)).sub_(threshold * pressure).clamp_(0, 1)


def margin(canvas: Canvas, strokes: Strokes) -> Tensor:
    """Return a soft mask (B, 1, H, W) that is 1 where a drawing is left blank.

    Randomly chosen drawings are blank outside a wavy central ellipse. For the others, the mask is
    zero.
    """
    return outside_ellipse(canvas, strokes) * (strokes.framed < canvas.line_ranges.framed)


def outside_ellipse(canvas: Canvas, strokes: Strokes) -> Tensor:
    radius = between(canvas.line_ranges.radius, strokes.radius)
    waves = upsample_like((_WAVES * canvas.noise["outline"] - radius) / _EDGE, canvas.image)
    return waves.add(distance_from_centre(canvas.image), alpha=1 / _EDGE).sigmoid_()
