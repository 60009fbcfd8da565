"""SLNP's settings and presets. `docs/fitting.md` describes each."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from sdg_transforms._core.records import ADDED, Count, NonNegative, Positive, Record, Share
from sdg_transforms.checkpoint import config
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.samples.kinds import check_format, check_option
from sdg_transforms.samples.kinds.base import Format
from sdg_transforms.training.settings import BatchSize, Settings

_PAPER = {
    "mmd_weight": 1.0,
    "diversity_weight": 0.0,
    "content_weight": 0.0,
    "budget": 1.0,
    "multiscale": False,
    "level_spread": 0.0,
    "steps": 200,
    "calibrate": False,
    "relative_mmd": False,
    "mean_noise": False,
    "antithetic": False,
    "blend_in_fit": False,
    "least_budget": 0.0001,
    "clip": 0.0,
    "soft_clamp": False,
    "alternate": False,
    "relative_level": False,
}
_PAPER_IMAGES = _PAPER | {"levels": 15, "max_log_scale": 7.0}
_PAPER_AUDIO = _PAPER | {"levels": 3, "max_log_scale": 2.0, "sample_rate": 16000}


#: Defaults that differ for a modality.
_MODALITY_DEFAULTS = {"audio": {"alpha": 0.3, "level_spread": 1.3, "budget": 0.3}}
_CHANNEL_DEFAULTS = {"levels": 1, "layers": 2, "budget": 0.8, "level_spread": 0.7, "min_blend": 0.7}


class LevelTraining(Record):
    """The levels, and how each is trained."""

    levels: config.Levels = 4
    steps: Count = 80
    batch_size: BatchSize = 16
    learning_rate: Positive = 0.005
    budget: Positive = 0.75
    train_flow: bool = True
    calibrate: Annotated[bool, ADDED] = True
    least_budget: Annotated[Positive, ADDED] = 0.04
    clip: Annotated[NonNegative, ADDED] = 1.0


class ObjectiveWeights(Record):
    """The weight of each term of the objective."""

    noise_weight: NonNegative = 0.01
    mmd_weight: NonNegative = 1.0
    diversity_weight: NonNegative = 0.3
    content_weight: NonNegative = 10.0
    relative_mmd: Annotated[bool, ADDED] = True
    mean_noise: Annotated[bool, ADDED] = True
    antithetic: Annotated[bool, ADDED] = True
    blend_in_fit: Annotated[bool, ADDED] = True


class FlowDesign(Record):
    """Each level's networks."""

    layers: config.Layers = 4
    width: config.Width = 8
    max_log_scale: config.LogScale = 1.0
    alpha: config.Factor = 0.1
    bound: config.Factor = 1.0
    multiscale: bool = True
    min_blend: Share = 0.7
    soft_clamp: Annotated[bool, ADDED] = True
    alternate: Annotated[bool, ADDED] = True
    relative_level: Annotated[bool, ADDED] = True
    #: For audio: model a recording channel. On by default if the fit is given `responses`.
    channel: Annotated[bool, ADDED] = False


class InputFormat(Record):
    """The format in which samples are fitted. The defaults depend on the data."""

    size: config.ImageSize | None = None
    sample_rate: config.SampleRate | None = None
    clip_seconds: Annotated[float, Field(ge=0.1, le=30)] | None = None
    level_spread: config.Amount | None = None


class SLNPSettings(InputFormat, FlowDesign, ObjectiveWeights, LevelTraining, Settings):
    groups: ClassVar[dict[str, type[Record]]] = {
        "training": LevelTraining,
        "objective": ObjectiveWeights,
        "flow": FlowDesign,
        "inputs": InputFormat,
    }
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "quick": {"levels": 2, "steps": 10},
        "paper-pacs": _PAPER_IMAGES
        | {"noise_weight": 1.0, "alpha": 0.05, "size": 224, "batch_size": 32},
        "paper-cifar": _PAPER_IMAGES
        | {"noise_weight": 0.1, "alpha": 0.1, "size": 32, "batch_size": 128},
        "paper-tau": _PAPER_AUDIO
        | {"noise_weight": 0.01, "alpha": 1.0, "clip_seconds": 10.0, "batch_size": 100},
    }

    def for_data(self, samples: SampleSet) -> Self:
        """Fill in unset settings from the samples' modality and their size or duration."""
        check_format(samples.kind, Format.of(self), samples.name)
        if self.multiscale and not (self.soft_clamp and self.alternate and self.relative_level):
            raise ValueError(
                "soft_clamp, alternate and relative_level need multiscale = false to be off."
            )
        defaults = samples.kind.default_format(samples.extent, samples.rate)
        if self.channel:
            check_option(samples.kind, "sample_rate")
            return self.with_defaults(**defaults, **_CHANNEL_DEFAULTS)
        return self.with_defaults(**defaults, **_MODALITY_DEFAULTS.get(samples.kind.name, {}))

    def architecture(self, modality: str) -> config.SLNPArchitecture:
        shared = self.model_dump(
            include=set(config.SLNPArchitecture.model_fields), exclude_none=True
        )
        return config.SLNPArchitecture.model_validate(shared | {"modality": modality})
