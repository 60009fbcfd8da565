"""What the two fits of a generator share."""

from typing import Annotated

from sdg_transforms._core.records import ADDED, Record, Share
from sdg_transforms.checkpoint import config
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.nn.stylemod.ranges import ColourRanges, Pen, Scanner
from sdg_transforms.samples.kinds.image import IMAGE


class GeneratorDesign(Record):
    """The generator's size, and what its views look like."""

    blocks: config.Blocks = 2
    channels: config.Width = 8
    convolutions: config.Layers = 1
    resolution: config.ImageSize = 96
    mapping_width: config.MappingWidth = 64
    mapping_depth: config.Layers = 3
    regions: bool = True
    texture: config.Amount = 0.6
    adaptive: bool = True
    min_blend: Share = 0.4
    drawings: Share = 0.0
    default_p: Share = 0.9
    colours: Annotated[ColourRanges, ADDED] = ColourRanges()
    pen: Annotated[Pen, ADDED] = Pen()
    finishes: Annotated[dict[str, Share], ADDED] = {}
    subject: Annotated[config.Subject, ADDED] = "none"
    standardise: Annotated[bool, ADDED] = True
    scanner: Annotated[Scanner | None, ADDED] = None

    def generator_architecture(self) -> config.StyleModArchitecture:
        fields = set(config.StyleModArchitecture.model_fields)
        return config.StyleModArchitecture(**self.model_dump(include=fields))


def require_images(samples: SampleSet, method: str) -> None:
    if samples.kind is not IMAGE:
        holds = f"{samples.name} holds {samples.kind.plural}"
        raise ValueError(f"{holds}, and {method} is for images. Fit SLNP.")
