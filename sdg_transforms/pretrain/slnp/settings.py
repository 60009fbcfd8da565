"""SLNP's settings and presets. The `#:` comments go into the manual."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from sdg_transforms._core.records import ADDED, Count, Fraction, NonNegative, Positive, Record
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

    levels: config.Levels = 4  #: The number of MMD thresholds K, with one flow each.
    steps: Count = 80  #: Training steps for each level.
    batch_size: BatchSize = 16  #: Samples in a step.
    learning_rate: Positive = 0.005  #: The flows' learning rate.
    budget: Positive = 0.75  #: The strongest threshold, in units of ε_max. Audio: 0.3.
    train_flow: bool = True  #: False gives the untrained control.
    calibrate: Annotated[bool, ADDED] = True  #: Calibrate the gain g to the threshold.
    least_budget: Annotated[Positive, ADDED] = 0.04  #: The lower bound on ε_max.
    clip: Annotated[NonNegative, ADDED] = 1.0  #: The bound on the gradient's norm; 0 for none.


class ObjectiveWeights(Record):
    """The weight of each term of the objective."""

    noise_weight: NonNegative = 0.01  #: λ₁, which rewards latent noise.
    mmd_weight: NonNegative = 1.0  #: λ₂, which holds the MMD at its threshold.
    diversity_weight: NonNegative = 0.3  #: Rewards views that differ from each other.
    content_weight: NonNegative = 10.0  #: Penalises low correlation with the input.
    relative_mmd: Annotated[bool, ADDED] = True  #: Divide the MMD error by the threshold.
    mean_noise: Annotated[bool, ADDED] = True  #: Take ‖ε‖² as a mean, and not a sum.
    antithetic: Annotated[bool, ADDED] = True  #: Decode each sample with δ and −δ.
    blend_in_fit: Annotated[bool, ADDED] = True  #: Measure the view after its blend.


class FlowDesign(Record):
    """Each level's networks."""

    layers: config.Layers = 4  #: Coupling layers. A recording channel has 2.
    width: config.Width = 8  #: Channels of a coupling layer.
    max_log_scale: config.LogScale = 1.0  #: The bound on a coupling's log-scale.
    alpha: config.Factor = 0.1  #: α, the scale of the latent noise. Audio: 0.3.
    bound: config.Factor = 1.0  #: The bound on the learned shift S.
    multiscale: bool = True  #: False gives the published level, with white noise.
    min_blend: Fraction = 0.7  #: The least weight of a view against its input.
    soft_clamp: Annotated[bool, ADDED] = True  #: Bound the log-scales by tanh.
    alternate: Annotated[bool, ADDED] = True  #: Audio: even and odd samples swap roles.
    relative_level: Annotated[bool, ADDED] = True  #: Audio: the flow sees unit RMS.
    #: Audio: one recording-channel level, with budget 0.8. Giving `responses` turns it on.
    channel: Annotated[bool, ADDED] = False


class InputFormat(Record):
    """The format in which samples are fitted. The defaults depend on the data."""

    size: config.ImageSize | None = None  #: The images' median side, up to 96.
    sample_rate: config.SampleRate | None = None  #: The clips' median rate, up to 16 kHz.
    #: The length of an excerpt: the clips' median, up to 1 s.
    clip_seconds: Annotated[float, Field(ge=0.1, le=30)] | None = None
    level_spread: config.Amount | None = None  #: Audio: the deviation of log loudness, 1.3.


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
