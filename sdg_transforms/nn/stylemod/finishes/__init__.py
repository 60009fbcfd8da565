"""The finishes, a file each. A weight set names those that it uses, with their shares."""

from sdg_transforms.nn.stylemod.finishes.base import Finish
from sdg_transforms.nn.stylemod.finishes.cartoon import CARTOON
from sdg_transforms.nn.stylemod.finishes.line_drawing import LINE_DRAWING

FINISHES: dict[str, Finish] = {
    "line-drawing": LINE_DRAWING,
    "cartoon": CARTOON,
}
