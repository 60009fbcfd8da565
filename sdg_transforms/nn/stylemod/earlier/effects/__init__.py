"""The effects, a file each. A weight set names those that it uses, with their probabilities."""

from sdg_transforms.nn.stylemod.earlier.effects.background import NEW_BACKGROUND
from sdg_transforms.nn.stylemod.earlier.effects.base import Effect
from sdg_transforms.nn.stylemod.earlier.effects.bold import BOLD
from sdg_transforms.nn.stylemod.earlier.effects.cartoon import CARTOON
from sdg_transforms.nn.stylemod.earlier.effects.line_drawing import LINE_DRAWING
from sdg_transforms.nn.stylemod.earlier.effects.relight import RELIGHT, RELIT_PAINTING
from sdg_transforms.nn.stylemod.earlier.effects.subject_cartoon import SUBJECT_CARTOON
from sdg_transforms.nn.stylemod.earlier.effects.subject_drawing import SUBJECT_DRAWING

EFFECTS: dict[str, Effect] = {
    "line-drawing": LINE_DRAWING,
    "cartoon": CARTOON,
    "subject-drawing": SUBJECT_DRAWING,
    "subject-cartoon": SUBJECT_CARTOON,
    "new-ground": NEW_BACKGROUND,
    "relight": RELIGHT,
    "relit-painting": RELIT_PAINTING,
    "bold": BOLD,
}
#: The drawings that need no subject finder. They split the `drawings` probability equally.
PLAIN_DRAWINGS = ("line-drawing", "cartoon")
