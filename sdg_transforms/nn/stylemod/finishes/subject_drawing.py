"""The subject's outline and inner strokes, on white paper."""

from torch import Tensor

from sdg_transforms.nn.ops.filters import to_grey
from sdg_transforms.nn.stylemod.finishes.base import Canvas, Finish
from sdg_transforms.nn.stylemod.finishes.drawing import DRAWING_LAYOUT, Strokes, ink, kept, outline


def subject_drawing(canvas: Canvas) -> Tensor:
    strokes, grey = Strokes.of(canvas), to_grey(canvas.image)
    around = kept(canvas.subject)
    # An unframed drawing keeps faint lines on the ground, where the finder may have missed a part.
    ground = strokes.radius * (strokes.framed >= canvas.pen.framed)
    lines = ink(grey, strokes, canvas.pen) * around.maximum(ground)
    lines = lines.maximum(outline(canvas.subject, grey) * strokes.darkness.sqrt())
    return (1 - lines).expand(-1, 3, -1, -1)


SUBJECT_DRAWING = Finish(
    subject_drawing, DRAWING_LAYOUT, painted=False, needs_subject=True, drawing=True
)
