"""Post-processing effects for styled images. A weight set lists its own, with probabilities."""

from sdg_transforms.nn.stylemod.earlier.effects.background import NEW_BACKGROUND
from sdg_transforms.nn.stylemod.earlier.effects.base import Effect
from sdg_transforms.nn.stylemod.earlier.effects.bold import BOLD
from sdg_transforms.nn.stylemod.earlier.effects.drawings import (
    CARTOON,
    LINE_DRAWING,
    SUBJECT_CARTOON,
    SUBJECT_DRAWING,
)
from sdg_transforms.nn.stylemod.earlier.effects.relight import RELIGHT, RELIGHT_STYLED

EFFECTS: dict[str, Effect] = {
    "line-drawing": LINE_DRAWING,
    "cartoon": CARTOON,
    "subject-drawing": SUBJECT_DRAWING,
    "subject-cartoon": SUBJECT_CARTOON,
    "new-ground": NEW_BACKGROUND,
    "relight": RELIGHT,
    "relit-painting": RELIGHT_STYLED,
    "bold": BOLD,
}
#: The drawings that need no subject finder. They split the `drawings` probability equally.
PLAIN_DRAWINGS = ("line-drawing", "cartoon")
