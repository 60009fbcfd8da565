"""The subject in a few flat colours under dark lines, on a blank ground."""

import torch
from torch import Tensor

from sdg_transforms.nn.ops.filters import binomial_blur, to_grey
from sdg_transforms.nn.ops.resizing import mix
from sdg_transforms.nn.stylemod.finishes.base import Canvas, Finish
from sdg_transforms.nn.stylemod.finishes.cartoon import flat_tones
from sdg_transforms.nn.stylemod.finishes.drawing import DRAWING_LAYOUT, Strokes, ink, kept, outline
from sdg_transforms.nn.stylemod.ranges import between

#: The least and the greatest number of tones.
_TONES = 2.0, 4.0


def subject_cartoon(canvas: Canvas) -> Tensor:
    strokes, grey = Strokes.of(canvas), to_grey(canvas.image)
    smooth = binomial_blur(binomial_blur(canvas.painting))
    tones = flat_tones(binomial_blur(grey), smooth, strokes, canvas.pen)
    steps = between(_TONES, strokes.radius)
    tones = (tones * steps).round_().div_(steps).clamp_(max=1)
    inside = kept(canvas.subject).maximum(strokes.framed >= canvas.pen.framed)
    lines = (ink(grey, strokes, canvas.pen) * inside).maximum(outline(canvas.subject, grey))
    return mix(torch.ones_like(tones), tones, inside).mul_(1 - lines * strokes.darkness.sqrt())


SUBJECT_CARTOON = Finish(subject_cartoon, DRAWING_LAYOUT, needs_subject=True, drawing=True)
