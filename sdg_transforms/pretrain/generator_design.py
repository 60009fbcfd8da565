"""The generator settings that `fit_geada` and `fit_stylemod` share."""

from typing import Annotated, Any, Literal

from sdg_transforms._core.records import ADDED, Record, Share
from sdg_transforms.checkpoint import config
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.nn.stylemod.ranges import ColourRanges, Pen, Scanner
from sdg_transforms.samples.kinds.image import IMAGE

_LIGHT = {"drawings": 0.15, "inversion": 0.15, "default_p": 0.8}


class GeneratorDesign(Record):
    """The generator's size, and what its views look like."""

    design: Annotated[Literal["convolutional", "light"], ADDED] = "convolutional"
    #: The probability that the light design inverts an image.
    inversion: Annotated[Share | None, ADDED] = None
    # Of the settings below, the light design uses only `drawings` and `default_p`.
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

    def generator_architecture(self) -> config.StyleModArchitecture | config.LightArchitecture:
        if self.design == "light":
            return config.LightArchitecture(drawings=self.drawings, inversion=self.inversion or 0)
        fields = set(config.StyleModArchitecture.model_fields)
        return config.StyleModArchitecture(**self.model_dump(include=fields))

    def unused(self) -> set[str]:
        """Name the settings that belong to the other design."""
        convolutional = config.StyleModArchitecture.model_fields.keys() - {"kind", "drawings"}
        return convolutional if self.design == "light" else {"inversion"}

    def design_defaults(self, convolutional: dict[str, Any], drawn: bool) -> dict[str, Any]:
        """Choose the defaults for this design, and refuse a changed setting of the other one.

        Args:
            convolutional: The defaults that the data suggests for the convolutional design.
            drawn: Whether line drawings suit the data.
        """
        fields = GeneratorDesign.model_fields
        if changed := [x for x in self.unused() if getattr(self, x) != fields[x].default]:
            raise ValueError(
                f"The {self.design} design has no setting {min(changed)}. Leave it out."
            )
        if self.design == "convolutional":
            return convolutional
        training = {name: x for name, x in convolutional.items() if name not in fields}
        return training | _LIGHT | ({} if drawn else {"drawings": 0.0})


def require_images(samples: SampleSet, method: str) -> None:
    if samples.kind is not IMAGE:
        holds = f"{samples.name} holds {samples.kind.plural}"
        raise ValueError(f"{holds}, and {method} is for images. Fit SLNP.")
