"""Grey lines on white paper."""

from torch import Tensor

from sdg_transforms.nn.ops.filters import to_grey
from sdg_transforms.nn.stylemod.earlier.effects.base import Canvas, Effect
from sdg_transforms.nn.stylemod.earlier.effects.drawing import DRAWING_LAYOUT, Strokes, ink, margin


def line_drawing(canvas: Canvas) -> Tensor:
    strokes = Strokes.of(canvas)
    lines = ink(to_grey(canvas.image), strokes, canvas.pen)
    return (1 - lines * (1 - margin(canvas, strokes))).expand(-1, 3, -1, -1)


LINE_DRAWING = Effect(line_drawing, DRAWING_LAYOUT, needs_style=False, drawing=True)
