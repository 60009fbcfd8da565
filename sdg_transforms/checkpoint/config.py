"""The schemas of `config.json` and `recipe.json`. Bounds stop a file from asking for too much."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, JsonValue, Tag, ValidationError

from sdg_transforms._core import checks
from sdg_transforms._core.checks import ADDED, Fraction, Record
from sdg_transforms._version import __version__

CONFIG_FILE = "config.json"
RESNET_REPOSITORY = "microsoft/resnet-18"
CLASSES = {"slnp": "SLNPAugment", "stylemod": "StyleModAugment", "xcrop": "XCrop"}

#: A multiplier in a network, such as a temperature. The bounds keep the outputs finite.
Factor = Annotated[float, Field(ge=1e-4, le=1e4)]
Amount = Annotated[float, Field(ge=0, le=100)]
#: The bounds of a uniform distribution.
Range = tuple[Amount, Amount]
LogScale = Annotated[float, Field(ge=1e-4, le=7)]
Levels = Annotated[int, Field(ge=1, le=100)]
Layers = Annotated[int, Field(ge=1, le=16)]
Width = Annotated[int, Field(ge=1, le=128)]
Blocks = Annotated[int, Field(ge=1, le=4)]
MappingWidth = Annotated[int, Field(ge=1, le=1024)]
ImageSize = Annotated[int, Field(ge=8, le=1024)]
SampleRate = Annotated[int, Field(ge=4000, le=192_000)]
Subject = Literal["none", "ellipse", "finder"]
Grid = Annotated[int, Field(ge=2, le=16)]
# No "/" or ":", which timm would read as a path or a repository.
BackboneName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]*$", max_length=100)]


class ColourRanges(Record):
    contrast: Range = (0.25, 2.0)
    #: The largest offset of a channel, either way.
    offset: Amount = 1.6
    #: The most that an adaptive generator fades a view towards its mean.
    fade: Fraction = 0.8
    #: The steepness of the border between two regions.
    region_sharpness: Amount = 8.0
    #: The probability of inverting a view. With None, each channel has its own polarity, and
    #: stronger views are inverted more often.
    inversion: Fraction | None = None


class Pen(Record):
    #: The probability that a drawing's lines follow edges, and not dark ridges.
    contours: Fraction = 0.6
    #: The edge strength at which a line starts, relative to the image's RMS edge strength.
    threshold: Range = (0.3, 1.2)
    #: How much darker a line gets for each unit of edge strength above the threshold.
    pressure: Range = (0.15, 0.65)
    #: The probability that a drawing is blank outside a wavy ellipse.
    framed: Fraction = 0.6
    #: That ellipse's radius, where 1 touches the image's sides.
    radius: Range = (0.7, 1.1)
    #: A cartoon's gain on the standardised grey image.
    steepness: Range = (1.0, 4.0)
    #: A cartoon's greatest brightening, and its greatest gain on the styled image's chroma.
    brightness: Amount = 2.0
    vividness: Amount = 16.0


class Scanner(Record):
    #: The most that a wave in the tone curve adds to its slope.
    fold: Amount = 0.7
    #: The standard deviations, in logits, of the smooth bias field and of each channel's offset.
    bias: Amount = 0.3
    cast: Amount = 0.2
    #: The lowest local gain on the image's edges, relative to the view's mean gain.
    least_edges: Amount = 1.2
    #: The standard deviation of the log ratio of a view's edge contrast to its image's.
    contrast: Amount = 0.4
    #: How fully a view's edge contrast is lowered to the target that `contrast` sets, from 0 to 1.
    faintness: Fraction = 0.75
    #: The noise's largest standard deviation, relative to the view's mean edge strength.
    noise: Amount = 0.6
    #: The largest amounts of blur and of sharpening.
    blur: Fraction = 0.6
    sharpen: Amount = 0.8


class SLNPArchitecture(Record):
    kind: Literal["slnp"] = "slnp"
    modality: Literal["image", "audio"]
    levels: Levels
    layers: Layers
    width: Width
    max_log_scale: LogScale
    alpha: Factor
    bound: Factor
    multiscale: bool
    min_blend: Fraction
    level_spread: Amount = 0.0
    #: The resolution that a multi-scale level was fitted at: `size` (images) or `sample_rate`.
    size: ImageSize = 96
    sample_rate: SampleRate = 16000
    #: Whether an audio level simulates a recording channel (room, microphone and line).
    channel: Annotated[bool, ADDED] = False
    #: Whether such a level also changes the speaker's voice.
    voice: Annotated[bool, ADDED] = False
    #: Our changes to the published flows. A multi-scale level always has them on.
    soft_clamp: Annotated[bool, ADDED] = True
    alternate: Annotated[bool, ADDED] = True
    relative_level: Annotated[bool, ADDED] = True


class StyleModArchitecture(Record):
    kind: Literal["stylemod"] = "stylemod"
    blocks: Blocks
    channels: Width
    convolutions: Layers
    mapping_width: MappingWidth
    mapping_depth: Layers
    regions: bool
    texture: Amount
    adaptive: bool
    min_blend: Fraction
    drawings: Fraction
    resolution: ImageSize
    colours: Annotated[ColourRanges, ADDED] = ColourRanges()
    pen: Annotated[Pen, ADDED] = Pen()
    finishes: Annotated[dict[str, Fraction], ADDED] = {}
    subject: Annotated[Subject, ADDED] = "none"
    standardise: Annotated[bool, ADDED] = True
    scanner: Annotated[Scanner | None, ADDED] = None


class Mixture(Record):
    """How the light generator mixes single styles with blends of two."""

    #: The probability of a blend, and that a blend folds the tones first.
    blends: Fraction
    folds: Fraction = 0.0
    #: The tone curve's mean downward slope beyond a fold.
    fold_slope: Amount = 0.0
    #: The blending field's knots along a side, and their standard deviation.
    grid: Annotated[int, Field(ge=2, le=9)] = 2
    sharpness: Amount = 0.0
    #: Factors on the effects of "tone" in a single style and in a blend, and on two more groups.
    single_tone: Amount = 1.0
    blend_tone: Amount = 1.0
    colour: Amount = 1.0
    texture: Amount = 1.0


class LightArchitecture(Record):
    kind: Literal["stylemod"] = "stylemod"
    design: Literal["light"] = "light"
    drawings: Fraction
    inversion: Fraction
    mixture: Annotated[Mixture | None, ADDED] = None


class XCropArchitecture(Record):
    kind: Literal["xcrop"] = "xcrop"
    width: Width
    thumbnail: ImageSize
    grid: Grid
    quantile: Fraction
    temperature: Factor
    #: Whether the network is a subject finder, rather than a predictor of gradient saliency.
    subject: Annotated[bool, ADDED] = False
    #: How many images have a stored map (`XCrop.for_dataset`). With 0, a network scores each image.
    images: Annotated[int, Field(ge=0, le=2**25), ADDED] = 0


class ClassifierArchitecture(Record):
    kind: Literal["classifier"] = "classifier"
    backbone: BackboneName
    size: ImageSize
    temperature: Factor
    classes: Annotated[list[str], Field(min_length=2, max_length=100_000)]


#: Every architecture that a checkpoint may hold, tagged by its `design`, or else by its `kind`.
Architecture = (
    Annotated[SLNPArchitecture, Tag("slnp")]
    | Annotated[StyleModArchitecture, Tag("stylemod")]
    | Annotated[LightArchitecture, Tag("light")]
    | Annotated[XCropArchitecture, Tag("xcrop")]
    | Annotated[ClassifierArchitecture, Tag("classifier")]
)


def _tag_of(architecture: Any) -> str:
    fields = dict(architecture) if isinstance(architecture, dict | Record) else {}
    return str(fields.get("design", fields.get("kind")))


class Origin(Record):
    """The data, settings and measurements of the fit that produced a network."""

    data: str
    terms: str
    samples: int
    #: Hashes of a few training samples, so that a benchmark can detect them in a target domain.
    sketch: Annotated[str, Field(pattern=r"^([0-9a-f]{12}( |$))*$")] = ""
    size: ImageSize | None = None
    sample_rate: SampleRate | None = None
    pretrained_network: str | None = None
    settings: dict[str, JsonValue] = {}
    report: list[dict[str, float | int]] = []
    #: A hash of the settings and data. Running the same fit again finds it, and skips the work.
    fit_digest: Annotated[str, ADDED] = ""
    package_version: str = __version__


class PartConfig(Record):
    weights: Annotated[str, Field(pattern=r"^[\w-]+\.safetensors$")]
    architecture: Annotated[Architecture, Discriminator(_tag_of)]
    options: dict[str, JsonValue]
    origin: Origin

    @property
    def kind(self) -> str:
        return self.architecture.kind

    @property
    def preview(self) -> str | None:
        return None if self.kind == "classifier" else f"{self.kind}-preview.png"


class StoredFile(Record):
    format: str
    format_version: Annotated[int, Field(ge=1)] = 1

    def to_bytes(self) -> bytes:
        return (self.model_dump_json(indent=2) + "\n").encode()

    @classmethod
    def read(cls, path: Path, source: object) -> Self:
        """Parse and validate a file. `source` is its folder or hub id in error messages."""
        what, fields = f"The {path.name} of {source}", cls.model_fields
        checks.check_bytes(what, path.stat().st_size, checks.MAX_CONFIG_BYTES)
        try:
            raw = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{what} is not valid JSON ({error}). Restore it.") from error
        if not isinstance(raw, dict) or not raw.keys() & fields.keys():
            raise ValueError(f"{what} belongs to something else. Choose another folder or hub id.")
        version = raw.get("format_version")
        if isinstance(version, int) and version > fields["format_version"].default:
            raise ValueError(f"{what} has the newer format {version}. Upgrade sdg-transforms.")
        try:
            return cls.model_validate(raw)
        except ValidationError as error:
            raise ValueError(f"{what} is invalid: {checks.explain(error)}") from error


class Config(StoredFile):
    format: Literal["sdg-transforms"] = "sdg-transforms"
    parts: Annotated[list[PartConfig], Field(min_length=1)]

    def replacing(self, old: "Config | None") -> tuple["Config", set[str]]:
        """Add the parts of other kinds that `old` has. Also return the weight files left over."""
        parts = (old.parts if old else []) + self.parts
        kept = list({part.kind: part for part in parts}.values())
        return Config(parts=kept), {x.weights for x in parts} - {x.weights for x in kept}


class Step(Record):
    #: "slnp", "stylemod", or the name of a baseline.
    transform: str
    #: The name of a shipped weight set. A name's weights never change between releases.
    weights: str | None = None
    options: dict[Literal["p", "strength", "drawings", "inversion"], float] = {}
    effects: Annotated[dict[str, Fraction], ADDED] = {}


class RecipeConfig(StoredFile):
    format: Literal["sdg-transforms recipe"] = "sdg-transforms recipe"
    modality: Literal["image", "audio"]
    steps: Annotated[list[Step], Field(max_length=16)]
    #: The sample rate of the clips that the recipe was tuned on.
    sample_rate: SampleRate | None = None
    #: The tuner's settings and measurements. Loading ignores them.
    tuning: dict[str, JsonValue] = {}
