"""The generator settings that `fit_geada` and `fit_stylemod` share."""

from typing import Annotated, Any, Literal

from sdg_transforms._core.records import ADDED, Fraction, Record
from sdg_transforms.checkpoint import config
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.nn.stylemod.ranges import ColourRanges, Pen, Scanner
from sdg_transforms.samples.kinds.image import IMAGE

_LIGHT = {"drawings": 0.15, "inversion": 0.15, "default_p": 0.8}


class GeneratorDesign(Record):
    """Settings for the style generator: its architecture, its effects, and how often it applies."""

    #: `convolutional`, or `light` as in the `general` weights. Of the settings below, `light` uses
    #: only `inversion`, `drawings` and `default_p`.
    design: Annotated[Literal["convolutional", "light"], ADDED] = "convolutional"
    #: Light design: the probability that an image is inverted, by default 0.15.
    inversion: Annotated[Fraction | None, ADDED] = None
    blocks: config.Blocks = 2  #: Style blocks, each at half the previous one's resolution.
    channels: config.Width = 8  #: Channels of the first block. Each further block doubles them.
    convolutions: config.Layers = 1  #: Convolutions in a block.
    #: Larger images are stylized at this side in pixels, and their detail is then restored.
    resolution: config.ImageSize = 96
    mapping_width: config.MappingWidth = 64  #: The mapping network's width.
    mapping_depth: config.Layers = 3  #: The mapping network's layers.
    regions: bool = True  #: Mix two styles in each image, with a smooth random mask.
    texture: config.Amount = 0.6  #: The largest amplitude of the added random texture.
    adaptive: bool = True  #: Learn how much fade, texture and second style to add.
    min_blend: Fraction = 0.4  #: Views are blended with the input, at a weight from this to 1.
    drawings: Fraction = 0.0  #: The probability of a cartoon or line drawing.
    default_p: Fraction = 0.9  #: The transform's default `p`, which is saved with the weights.
    #: A table of colour ranges, whose keys are in `nn/stylemod/ranges.py`.
    colours: Annotated[ColourRanges, ADDED] = ColourRanges()
    pen: Annotated[Pen, ADDED] = Pen()  #: A table of line parameters, with keys in the same file.
    #: The probability of each effect: `relight`, `relit-painting`, `bold`, `cartoon`,
    #: `line-drawing`, and with a subject `subject-drawing`, `subject-cartoon`, `new-ground`.
    finishes: Annotated[dict[str, Fraction], ADDED] = {}
    #: Style the subject and the background separately. `finder` locates the subject with a network,
    #: and `ellipse`, a control, assumes that it is central.
    subject: Annotated[config.Subject, ADDED] = "none"
    #: Standardise the output and recolour it at random. False takes its sigmoid, as published.
    standardise: Annotated[bool, ADDED] = True
    #: A table of ranges, which turns on a random tone curve, bias field, noise and focus.
    scanner: Annotated[Scanner | None, ADDED] = None

    def generator_architecture(self) -> config.StyleModArchitecture | config.LightArchitecture:
        if self.design == "light":
            return config.LightArchitecture(drawings=self.drawings, inversion=self.inversion or 0)
        fields = set(config.StyleModArchitecture.model_fields)
        return config.StyleModArchitecture(**self.model_dump(include=fields))

    def unused(self) -> set[str]:
        """Name the settings that the chosen generator `design` (light or convolutional) ignores."""
        convolutional = config.StyleModArchitecture.model_fields.keys() - {"kind", "drawings"}
        return convolutional if self.design == "light" else {"inversion"}

    def design_defaults(self, convolutional: dict[str, Any], drawn: bool) -> dict[str, Any]:
        """Return default settings for the chosen generator `design`, light or convolutional.

        Raise a ValueError if the user changed a setting that this design ignores.

        Args:
            convolutional: The defaults that suit the data with the convolutional design. The light
                design keeps only those that are about training.
            drawn: Whether line drawings suit the data. If not, the light design makes none.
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
