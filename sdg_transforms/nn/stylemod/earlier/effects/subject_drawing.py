"""The subject's outline and inner strokes, on white paper."""

from torch import Tensor

from sdg_transforms.nn.ops.filters import binomial_blur, to_grey
from sdg_transforms.nn.stylemod.earlier.effects.base import Canvas, Effect
from sdg_transforms.nn.stylemod.earlier.effects.drawing import (
    DRAWING_LAYOUT,
    Strokes,
    ink,
    outside_ellipse,
)
from sdg_transforms.nn.stylemod.earlier.effects.silhouette import kept, outline


def subject_drawing(canvas: Canvas) -> Tensor:
    strokes, grey = Strokes.of(canvas), binomial_blur(to_grey(canvas.image))
    ellipse = 1 - outside_ellipse(canvas, strokes)
    # An unframed drawing keeps the middle of the picture, where the finder may have missed a part.
    region = kept(canvas.subject, ellipse).maximum(ellipse * (strokes.framed >= canvas.pen.framed))
    lines = ink(grey, strokes, canvas.pen, region).maximum(outline(canvas.subject, strokes.width))
    return (1 - lines).expand(-1, 3, -1, -1)


SUBJECT_DRAWING = Effect(
    subject_drawing, DRAWING_LAYOUT, needs_style=False, needs_subject=True, drawing=True
)
