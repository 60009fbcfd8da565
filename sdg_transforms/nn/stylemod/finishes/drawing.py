"""What drawings share: their random draws, their lines, and the loss of their margins."""

from typing import NamedTuple

import torch
from torch import Tensor

from sdg_transforms.nn.ops.filters import binomial_blur, distance_from_centre, gradient_norm
from sdg_transforms.nn.ops.noise_layout import NoiseLayout
from sdg_transforms.nn.ops.resizing import mix, upsample_like
from sdg_transforms.nn.stylemod.finishes.base import Canvas
from sdg_transforms.nn.stylemod.ranges import Pen, between

#: The first number of `finish` chooses the finish, and the others are a `Strokes`.
DRAWING_LAYOUT: NoiseLayout = {"finish": (11, 1, 1, 1), "outline": (1, 5, 5)}
#: The deviation of the frame's waves, and the width of its edge, where 1 is half the image.
_WAVES, _EDGE = 0.2, 0.1
#: An outline is inked where this times the border's gradient is over 1, which is two pixels wide.
_OUTLINE_GAIN = 2.6
#: A subject that covers under this share of the image is taken for a miss.
_LEAST_SUBJECT = 0.12
#: Clearing takes what has under this chance to be subject, and keeps what has a little more.
_DOUBT, _GENEROSITY = 0.03, 8.0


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


def ink(grey: Tensor, strokes: Strokes, pen: Pen) -> Tensor:
    """Lines from 0 to 1, (B, 1, H, W): along the contours of `grey`, or else its dark ridges."""
    sharp = binomial_blur(grey)
    soft = mix(sharp, binomial_blur(sharp), strokes.width)
    relief = mix(-soft, gradient_norm(soft), (strokes.contours < pen.contours).to(soft))
    crests = (relief - binomial_blur(relief)).relu_()
    scale = (crests.square().mean((2, 3), keepdim=True) + 1e-7).rsqrt()
    pressure = between(pen.pressure, strokes.pressure)
    threshold = between(pen.threshold, strokes.threshold)
    return (crests * (scale * pressure)).sub_(threshold * pressure).clamp_(0, 1)


def margin(canvas: Canvas, strokes: Strokes) -> Tensor:
    """1 outside a wavy ellipse and 0 inside, (B, 1, H, W). An unframed drawing has none."""
    radius = between(canvas.pen.radius, strokes.radius)
    waves = upsample_like((_WAVES * canvas.noise["outline"] - radius) / _EDGE, canvas.image)
    outside = waves.add(distance_from_centre(canvas.image), alpha=1 / _EDGE).sigmoid_()
    return outside * (strokes.framed < canvas.pen.framed)


def outline(subject: Tensor, grey: Tensor) -> Tensor:
    """Ink along the subject's border, which is fainter where the image has no edge to match it."""
    border = gradient_norm(binomial_blur((subject > 0.5).to(subject)))
    edges = gradient_norm(binomial_blur(grey))
    support = (edges / (edges.mean((2, 3), keepdim=True) + 1e-4)).clamp_(max=1)
    return (_OUTLINE_GAIN * border - 1).clamp_(0, 1) * support


def kept(subject: Tensor) -> Tensor:
    """What a cleared picture keeps: whatever may be subject, or all where little is sure to be."""
    missed = (subject > 0.5).to(subject).mean((2, 3), keepdim=True) < _LEAST_SUBJECT
    return (_GENEROSITY * subject - _GENEROSITY * _DOUBT).clamp_(0, 1).maximum(missed)
