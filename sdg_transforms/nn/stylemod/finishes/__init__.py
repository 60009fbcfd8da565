"""The finishes, a file each. A weight set names those that it uses, with their shares."""

from sdg_transforms.nn.stylemod.finishes.base import Finish
from sdg_transforms.nn.stylemod.finishes.bold import BOLD
from sdg_transforms.nn.stylemod.finishes.cartoon import CARTOON
from sdg_transforms.nn.stylemod.finishes.ground import NEW_GROUND
from sdg_transforms.nn.stylemod.finishes.line_drawing import LINE_DRAWING
from sdg_transforms.nn.stylemod.finishes.relight import RELIGHT, RELIT_PAINTING
from sdg_transforms.nn.stylemod.finishes.subject_cartoon import SUBJECT_CARTOON
from sdg_transforms.nn.stylemod.finishes.subject_drawing import SUBJECT_DRAWING

FINISHES: dict[str, Finish] = {
    "line-drawing": LINE_DRAWING,
    "cartoon": CARTOON,
    "subject-drawing": SUBJECT_DRAWING,
    "subject-cartoon": SUBJECT_CARTOON,
    "new-ground": NEW_GROUND,
    "relight": RELIGHT,
    "relit-painting": RELIT_PAINTING,
    "bold": BOLD,
}
#: The drawings that need no subject finder. The setting `drawings` shares its views among them.
PLAIN_DRAWINGS = ("line-drawing", "cartoon")
