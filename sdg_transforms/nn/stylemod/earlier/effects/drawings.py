"""Line drawings and cartoons, of the whole image or of its subject."""

import torch
from torch import Tensor

from sdg_transforms.nn.ops.filters import binomial_blur, to_grey
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.stylemod.earlier.effects.base import Canvas, Effect
from sdg_transforms.nn.stylemod.earlier.effects.silhouette import outline, region_to_keep
from sdg_transforms.nn.stylemod.earlier.effects.strokes import (
    DRAWING_LAYOUT,
    Strokes,
    ink,
    margin,
    outside_ellipse,
)
from sdg_transforms.nn.stylemod.ranges import Pen, between

#: The range of the number of flat tones per standard deviation of the subject's grey.
_TONES = 0.6, 1.4
#: The standard deviation of the fill colour's logits.
_FILL = 0.7


def line_drawing(canvas: Canvas) -> Tensor:
    """Redraw the input images as grey lines on white paper, (B, 3, H, W)."""
    strokes = Strokes.of(canvas)
    lines = ink(to_grey(canvas.image), strokes, canvas.line_ranges)
    return (1 - lines * (1 - margin(canvas, strokes))).expand(-1, 3, -1, -1)


def cartoon(canvas: Canvas) -> Tensor:
    """Redraw the images as cartoons, (B, 3, H, W): flat, vivid colours with dark lines."""
    strokes, grey = Strokes.of(canvas), to_grey(canvas.image)
    outside = margin(canvas, strokes)
    lines = ink(grey, strokes, canvas.line_ranges) * strokes.darkness.sqrt()
    tones = _flat_tones(grey, canvas.styled, strokes, canvas.line_ranges)
    return (tones * (1 - lines).mul_(1 - outside)).add_(outside)


def _flat_tones(grey: Tensor, styled: Tensor, strokes: Strokes, ranges: Pen) -> Tensor:
    """Make a cartoon's colours, (B, 3, H, W), before its lines are drawn.

    They exaggerate the contrast of the input's `grey` and the colours of the `styled` image, by the
    random amounts that `strokes` picks from `ranges`.
    """
    centred = grey - grey.mean((2, 3), keepdim=True)
    scale = (centred.square().mean((2, 3), keepdim=True) + 1e-4).rsqrt()
    tone = centred * (between(ranges.steepness, strokes.steepness) * scale)
    vividness = ranges.vividness * strokes.vividness
    tone = tone.add_(ranges.brightness * strokes.brightness).sub_(to_grey(styled) * vividness)
    return tone.addcmul(styled, vividness).sigmoid_()


def subject_drawing(canvas: Canvas) -> Tensor:
    """Redraw each image's foreground subject as an outline and inner lines on white paper."""
    strokes, grey = Strokes.of(canvas), binomial_blur(to_grey(canvas.image))
    ellipse = 1 - outside_ellipse(canvas, strokes)
    # An unframed drawing keeps the middle of the picture, where the finder may have missed a part.
    region = region_to_keep(canvas.subject, ellipse).maximum(
        ellipse * (strokes.framed >= canvas.line_ranges.framed)
    )
    lines = ink(grey, strokes, canvas.line_ranges, region).maximum(
        outline(canvas.subject, strokes.width)
    )
    return (1 - lines).expand(-1, 3, -1, -1)


def subject_cartoon(canvas: Canvas) -> Tensor:
    """Redraw each image's foreground subject in a few flat colours with dark lines, on white."""
    strokes, ranges = Strokes.of(canvas), canvas.line_ranges
    ellipse = 1 - outside_ellipse(canvas, strokes)
    region = region_to_keep(canvas.subject, ellipse).maximum(strokes.framed >= ranges.framed)
    grey, styled = to_grey(canvas.image), binomial_blur(binomial_blur(canvas.styled))
    weights = region / (spatial_mean(region) + 1e-3)
    centred = binomial_blur(binomial_blur(grey)) - spatial_mean(grey * weights)
    steps = between(_TONES, strokes.radius)
    tone = (centred * steps * (spatial_mean(centred.square() * weights) + 1e-4).rsqrt()).round()
    tone = tone * (between(ranges.steepness, strokes.steepness) / (2 * steps))
    chroma = (styled - to_grey(styled)) * (ranges.vividness * strokes.vividness)
    fill = _FILL * canvas.noise["fill"] + ranges.brightness * strokes.brightness
    colours = torch.ones_like(chroma).lerp((chroma + tone + fill).sigmoid(), region)
    lines = ink(grey, strokes, ranges, region).maximum(outline(canvas.subject, strokes.width))
    return colours * (1 - lines * strokes.darkness.sqrt())


LINE_DRAWING = Effect(line_drawing, DRAWING_LAYOUT, needs_style=False, drawing=True)
CARTOON = Effect(cartoon, DRAWING_LAYOUT, drawing=True)
SUBJECT_DRAWING = Effect(
    subject_drawing, DRAWING_LAYOUT, needs_style=False, needs_subject=True, drawing=True
)
SUBJECT_CARTOON = Effect(
    subject_cartoon, {**DRAWING_LAYOUT, "fill": (3, 1, 1)}, needs_subject=True, drawing=True
)
