"""The subject in a few flat colours under dark lines, on a blank background."""

import torch
from torch import Tensor

from sdg_transforms.nn.ops.filters import binomial_blur, to_grey
from sdg_transforms.nn.ops.noise_layout import NoiseLayout
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.stylemod.earlier.effects.base import Canvas, Effect
from sdg_transforms.nn.stylemod.earlier.effects.drawing import (
    DRAWING_LAYOUT,
    Strokes,
    ink,
    outside_ellipse,
)
from sdg_transforms.nn.stylemod.earlier.effects.silhouette import kept, outline
from sdg_transforms.nn.stylemod.ranges import between

_LAYOUT: NoiseLayout = {**DRAWING_LAYOUT, "fill": (3, 1, 1)}
#: The range of the number of flat tones per standard deviation of the subject's grey.
_TONES = 0.6, 1.4
#: The standard deviation of the fill colour's logits.
_FILL = 0.7


def subject_cartoon(canvas: Canvas) -> Tensor:
    strokes, pen = Strokes.of(canvas), canvas.pen
    ellipse = 1 - outside_ellipse(canvas, strokes)
    region = kept(canvas.subject, ellipse).maximum(strokes.framed >= pen.framed)
    grey, styled = to_grey(canvas.image), binomial_blur(binomial_blur(canvas.styled))
    weights = region / (spatial_mean(region) + 1e-3)
    centred = binomial_blur(binomial_blur(grey)) - spatial_mean(grey * weights)
    steps = between(_TONES, strokes.radius)
    tone = (centred * steps * (spatial_mean(centred.square() * weights) + 1e-4).rsqrt()).round()
    tone = tone * (between(pen.steepness, strokes.steepness) / (2 * steps))
    chroma = (styled - to_grey(styled)) * (pen.vividness * strokes.vividness)
    fill = _FILL * canvas.noise["fill"] + pen.brightness * strokes.brightness
    colours = torch.ones_like(chroma).lerp((chroma + tone + fill).sigmoid(), region)
    lines = ink(grey, strokes, pen, region).maximum(outline(canvas.subject, strokes.width))
    return colours * (1 - lines * strokes.darkness.sqrt())


SUBJECT_CARTOON = Effect(subject_cartoon, _LAYOUT, needs_subject=True, drawing=True)
