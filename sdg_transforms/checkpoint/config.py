"""The schema of `config.json`. Its bounds stop an untrusted file from requesting a huge model."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, JsonValue, Tag, ValidationError

from sdg_transforms._core.limits import MAX_CONFIG_BYTES, check_bytes
from sdg_transforms._core.records import ADDED, Fraction, Record, explain
from sdg_transforms._version import __version__
from sdg_transforms.checkpoint.ranges import ColourRanges, Pen, Scanner

CONFIG_FILE = "config.json"
FORMAT_VERSION = 1

#: A multiplier in a network, such as a temperature. The bounds keep the outputs finite.
Factor = Annotated[float, Field(ge=1e-4, le=1e4)]
Amount = Annotated[float, Field(ge=0, le=100)]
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


class LightArchitecture(Record):
    """The light generator, with its default probabilities of a line drawing and of a negative."""

    kind: Literal["stylemod"] = "stylemod"
    design: Literal["light"] = "light"
    drawings: Fraction
    inversion: Fraction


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

    @property
    def modality(self) -> str:
        """Return "audio" if the network was fitted at a sample rate, and "image" otherwise."""
        return "audio" if self.sample_rate else "image"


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

    @property
    def files(self) -> list[str]:
        return [self.weights, self.preview] if self.preview else [self.weights]


class Config(Record):
    format: Literal["sdg-transforms"] = "sdg-transforms"
    format_version: Annotated[int, Field(ge=1)] = FORMAT_VERSION
    parts: Annotated[list[PartConfig], Field(min_length=1)]

    def updated(self, parts: list[PartConfig]) -> "Config":
        """Return a copy with `parts` added, each in place of any old part of its kind."""
        return Config(parts=list({part.kind: part for part in self.parts + parts}.values()))

    def to_bytes(self) -> bytes:
        return (self.model_dump_json(indent=2) + "\n").encode()


def read_config(path: Path, source: object) -> Config:
    """Parse and validate a config. `source` is the checkpoint's name in error messages."""
    check_bytes(f"The {CONFIG_FILE} of {source}", path.stat().st_size, MAX_CONFIG_BYTES)
    try:
        raw = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"The {CONFIG_FILE} of {source} is not valid JSON ({error}). Restore it from a copy, "
            "or delete it to save anew."
        ) from error
    if not isinstance(raw, dict) or raw.get("format") != "sdg-transforms":
        raise ValueError(
            f"{source} is not an sdg-transforms checkpoint: its {CONFIG_FILE} belongs to "
            "something else. Choose another folder or repository."
        )
    version = raw.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has checkpoint format {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade sdg-transforms."
        )
    try:
        return Config.model_validate(raw)
    except ValidationError as error:
        raise ValueError(f"The {CONFIG_FILE} of {source} is invalid: {explain(error)}") from error
