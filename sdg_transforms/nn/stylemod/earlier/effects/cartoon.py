"""A cartoon effect: flat, vivid tones with dark lines."""

from torch import Tensor

from sdg_transforms.nn.ops.filters import to_grey
from sdg_transforms.nn.stylemod.earlier.effects.base import Canvas, Effect
from sdg_transforms.nn.stylemod.earlier.effects.drawing import DRAWING_LAYOUT, Strokes, ink, margin
from sdg_transforms.nn.stylemod.ranges import Pen, between


def cartoon(canvas: Canvas) -> Tensor:
    strokes, grey = Strokes.of(canvas), to_grey(canvas.image)
    outside = margin(canvas, strokes)
    lines = ink(grey, strokes, canvas.pen) * strokes.darkness.sqrt()
    tones = flat_tones(grey, canvas.styled, strokes, canvas.pen)
    return (tones * (1 - lines).mul_(1 - outside)).add_(outside)


def flat_tones(grey: Tensor, styled: Tensor, strokes: Strokes, pen: Pen) -> Tensor:
    """Combine the shapes of `grey` with the colours of `styled`, and exaggerate both."""
    centred = grey - grey.mean((2, 3), keepdim=True)
    scale = (centred.square().mean((2, 3), keepdim=True) + 1e-4).rsqrt()
    tone = centred * (between(pen.steepness, strokes.steepness) * scale)
    vividness = pen.vividness * strokes.vividness
    tone = tone.add_(pen.brightness * strokes.brightness).sub_(to_grey(styled) * vividness)
    return tone.addcmul(styled, vividness).sigmoid_()


CARTOON = Effect(cartoon, DRAWING_LAYOUT, drawing=True)
