"""Define SLNP's settings and presets. The `#:` comments go into the manual."""

from dataclasses import asdict
from typing import Annotated, Self

from pydantic import Field

from sdg_transforms._core.records import ADDED, Count, Fraction, NonNegative, Positive, Record
from sdg_transforms.checkpoint import config
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.formats import Format
from sdg_transforms.pretrain.settings import BatchSize, Settings

# The paper's values, and then our departures from it, turned off.
_PAPER = {
    "steps": 200,
    "mmd_weight": 1.0,
    "budget": 1.0,
    "least_budget": 0.0001,
    "calibrate": False,
    **dict.fromkeys(["diversity_weight", "content_weight", "level_spread", "clip"], 0.0),
    **dict.fromkeys(["relative_mmd", "mean_noise", "antithetic", "blend_in_fit"], False),
    **dict.fromkeys(["multiscale", "soft_clamp", "alternate", "relative_level"], False),
}
_PAPER_IMAGES = _PAPER | {"levels": 15, "max_log_scale": 7.0}
_PAPER_AUDIO = _PAPER | {"levels": 3, "max_log_scale": 2.0, "sample_rate": 16000}
_WAVEFORM_DEFAULTS = {"alpha": 0.3, "level_spread": 0.0, "budget": 0.3}
_CHANNEL_DEFAULTS = {
    "levels": 1,
    "layers": 2,
    "budget": 0.57,
    "level_spread": 0.7,
    "min_blend": 0.7,
}


class LevelTraining(Record):
    """How many strength levels SLNP has, and how each is trained."""

    levels: config.Levels = 4  #: K, the levels of strength. Each is a flow with its own target MMD.
    steps: Count = 80  #: Training steps for each level.
    batch_size: BatchSize = 16  #: Samples in a step.
    learning_rate: Positive = 0.005  #: The flows' learning rate.
    #: The strongest level's target MMD, as a multiple of ε_max, the limit that the nearest two
    #: classes set. Audio: 0.57. Waveform flows: 0.3.
    budget: Positive = 0.75
    train_flow: bool = True  #: False leaves the flows untrained, as a control.
    calibrate: Annotated[bool, ADDED] = True  #: Scale the noise so that it meets the target MMD.
    least_budget: Annotated[Positive, ADDED] = 0.04  #: The lower bound on ε_max.
    clip: Annotated[NonNegative, ADDED] = 1.0  #: The bound on the gradient's norm; 0 for none.


class ObjectiveWeights(Record):
    """The weights of the terms in SLNP's loss, and switches for how the terms are computed."""

    noise_weight: NonNegative = 0.01  #: λ₁, which rewards latent noise.
    mmd_weight: NonNegative = 1.0  #: λ₂, which holds the MMD at its target.
    diversity_weight: NonNegative = 0.3  #: Rewards views that differ from each other.
    content_weight: NonNegative = 10.0  #: Penalises low correlation with the input.
    relative_mmd: Annotated[bool, ADDED] = True  #: Divide the MMD's error by its target.
    #: Average the squared latent noise. False sums it.
    mean_noise: Annotated[bool, ADDED] = True
    #: Give a sample's two views opposite noise, δ and −δ.
    antithetic: Annotated[bool, ADDED] = True
    #: Compute the loss on views blended with the input.
    blend_in_fit: Annotated[bool, ADDED] = True


class FlowDesign(Record):
    """Settings for SLNP's normalising flows, their latent noise, and the blend with the input."""

    layers: config.Layers = 4  #: The flow's coupling layers. Audio: 2.
    width: config.Width = 8  #: Channels of a coupling layer.
    max_log_scale: config.LogScale = 1.0  #: The bound on a coupling's log-scale.
    alpha: config.Factor = 0.1  #: α, the scale of the latent noise. Waveform flows: 0.3.
    bound: config.Factor = 1.0  #: The bound on S, the learned mean of the latent noise.
    multiscale: bool = True  #: Use noise at several scales. False uses the paper's white noise.
    min_blend: Fraction = 0.7  #: Views are blended with the input, at a weight from this to 1.
    soft_clamp: Annotated[bool, ADDED] = True  #: Bound the log-scales by tanh. False clamps them.
    #: Audio: swap the even and odd samples between coupling layers.
    alternate: Annotated[bool, ADDED] = True
    relative_level: Annotated[bool, ADDED] = True  #: Audio: scale clips to unit RMS for the flow.
    #: Audio, where it is the default: change the voice, room, microphone and noise, with one level.
    #: False, or `multiscale = false`, fits the paper's waveform flow.
    channel: Annotated[bool, ADDED] = False


class InputFormat(Record):
    """The size, rate and length of samples in the fit, and how much audio's loudness varies."""

    #: The side in pixels. By default the images' median, up to 96.
    size: config.ImageSize | None = None
    #: The rate in Hz. By default the clips' median, up to 16 kHz.
    sample_rate: config.SampleRate | None = None
    #: The length of a training excerpt. By default the clips' median, up to 1 s.
    clip_seconds: Annotated[float, Field(ge=0.1, le=30)] | None = None
    #: Audio: the standard deviation of the random log gain, by default 0.7.
    level_spread: config.Amount | None = None


class SLNPSettings(InputFormat, FlowDesign, ObjectiveWeights, LevelTraining, Settings):
    """All settings of `fit_slnp`. The defaults shown are for images."""

    groups = {
        "training": LevelTraining,
        "objective": ObjectiveWeights,
        "flow": FlowDesign,
        "inputs": InputFormat,
    }
    presets = {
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
        Format.of(self).check(samples.modality, samples.name)
        if self.multiscale and not (self.soft_clamp and self.alternate and self.relative_level):
            raise ValueError(
                "soft_clamp, alternate and relative_level need multiscale = false to be off."
            )
        if self.channel and not samples.rate:
            raise ValueError(f"channel and responses are for audio. {samples.name} holds images.")
        usual = asdict(Format.usual(samples.extent, samples.rate))
        filled = self.with_defaults(**usual, channel=bool(samples.rate and self.multiscale))
        if not samples.rate:
            return filled
        if filled.channel:
            return filled.with_defaults(**_CHANNEL_DEFAULTS)
        return filled.model_copy(update={"multiscale": False}).with_defaults(**_WAVEFORM_DEFAULTS)

    def architecture(self, modality: str) -> config.SLNPArchitecture:
        fields = set(config.SLNPArchitecture.model_fields)
        shared = self.model_dump(include=fields, exclude_none=True)
        shared |= {"modality": modality, "voice": self.channel}
        return config.SLNPArchitecture(**shared)
