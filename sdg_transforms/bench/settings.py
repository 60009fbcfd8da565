"""A benchmark's settings. The `#:` comments go into the manual."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue

from sdg_transforms._core.records import ADDED, Count, Fraction, NonNegative, Positive, Record
from sdg_transforms.bench import suites
from sdg_transforms.checkpoint import config
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.training.settings import BatchSize, LayeredSettings

_QUICK = {
    "description": "Quick preset: it tries the command out, and its figures mean nothing.",
    "steps": 20,
    "batch_size": 8,
    "slnp": {"preset": "quick"},
    "geada": {"preset": "quick"},
}


class Runs(Record):
    """Which runs are made, and what the report says of them."""

    description: str = ""  #: What the report says of the protocol.
    reduced: bool = False  #: Mark the report as a reduced protocol.
    published: list[str] = []  #: Tables of published figures for the report.
    methods: list[str] = []  #: The rows. By default, a few that suit the data.
    sources: list[str] = []  #: The domains to train on, in turn.
    seeds: Annotated[int, Field(ge=1, le=1000)] = 3  #: Runs of each method.
    seed: int = 0  #: The first run's seed.


class Evaluation(Record):
    """Where the domains come from, and what is scored."""

    layout: str = "folders"  #: The loader that finds the domains.
    targets: list[str] = []  #: The domains to test on. By default, all the others.
    leave_one_out: bool = False  #: Test on each of `sources`, and train on all the others.
    #: `development` is every second target file or patient, and `kept` is the rest.
    half: Literal["development", "kept", "all"] = "all"
    test_samples: Count | None = None  #: Thin each target evenly to at most this many.
    apart: str | None = None  #: A group of targets, `group/...`, left out of the mean.
    drift: bool = False  #: Test on the validation split under each SLNP level, and no target.


class Model(Record):
    """The network, and what it is given."""

    #: As for GEADA, or `bcresnet` (256 mel bins), `bcresnet-speech` (40, the default for audio)
    #: or a U-Net. Large images: `resnet18.a1_in1k`.
    backbone: config.BackboneName = "lenet-half"
    pretrained: bool = True  #: Download the backbone's weights.
    mixed_precision: bool | None = None  #: Run the network in bfloat16, if the GPU has it.
    #: The central square is resized to this, at 8 bits: 32, or up to 96. Patches: up to 64.
    size: config.ImageSize | None = None
    sample_rate: config.SampleRate | None = None  #: The clips' rate, up to 16 kHz.
    #: Clips are cut to their middle, or repeated: 1.3 times their median, up to 10 s.
    clip_seconds: Annotated[float, Field(ge=0.1, le=30)] | None = None
    #: Segmentation: reduce slices by this factor. By default, as the thinnest class allows.
    shrink: Annotated[Annotated[int, Field(ge=1, le=64)] | None, ADDED] = None
    #: Segmentation: read one channel, if the source is grey.
    grey: Annotated[bool | None, ADDED] = None
    #: Set from the data, where its channels are neither grey nor RGB.
    channels: Annotated[Count | None, ADDED] = None
    #: The mask value of pixels that belong to no class.
    ignore_index: Annotated[int | None, ADDED] = None
    base: str = "none"  #: A method that every row starts with. Large images: `crop+flip`.
    crop_scale: Annotated[float, Field(gt=0, le=1)] = 0.5  #: A crop's least area.


class Training(Record):
    """The length of a run, and its optimiser."""

    steps: Count | None = None  #: By default 8 epochs, within 200 to 5,000 steps.
    epochs: Count | None = None  #: In place of `steps`. Audio: 30. Segmentation: 40.
    batch_size: BatchSize = 64  #: Large images and audio: 32. Segmentation: 8.
    optimizer: Literal["adamw", "sgd", "nesterov"] = "adamw"  #: `adamw`, `sgd` or `nesterov`.
    learning_rate: Positive = 0.002  #: Large images: 0.001. Audio and segmentation: 0.01.
    weight_decay: NonNegative = 0.01  #: The optimiser's weight decay.
    #: Fractions of the run at which the rate falls. By default, a warm-up and a cosine.
    decay_at: list[Fraction] = []
    decay: Positive = 0.1  #: The factor by which it falls.
    validations: Count = 4  #: Checkpoints to choose from.


#: The settings that select and describe runs without affecting any run's result.
_PLAN = set(Runs.model_fields)


def _training_of(suite: str) -> dict[str, Any]:
    left_out = _PLAN | set(Evaluation.model_fields)
    return {key: x for key, x in suites.read_suite(suite).items() if key not in left_out}


class BenchSettings(Training, Model, Evaluation, Runs, LayeredSettings):
    """The defaults here are those for small images."""

    groups: ClassVar[dict[str, type[Record]]] = {
        "plan": Runs,
        "evaluation": Evaluation,
        "model": Model,
        "training": Training,
    }
    presets: ClassVar[dict[str, dict[str, Any]]] = {"default": {}, "quick": _QUICK} | {
        name: _training_of(name) for name in suites.names()
    }

    slnp: dict[str, JsonValue] = {}  #: A table of SLNP's fit settings.
    geada: dict[str, JsonValue] = {}  #: A table of GEADA's fit settings.

    @classmethod
    def over_suite(
        cls, suite: str | None, preset: str | None, file: Source | None, given: dict[str, Any]
    ) -> Self:
        """Resolve the settings on top of a suite's, and note any changes in the description."""
        beneath = suites.read_suite(suite) if suite else {}
        chosen, own = cls.resolve(preset, file, given, beneath), cls.resolve("default", file, given)
        if own.epochs and not own.steps:
            chosen = chosen.model_copy(update={"steps": None})
        usual = cls.model_validate(beneath).model_dump(exclude=_PLAN | {"half"})
        changed = [name for name, value in usual.items() if getattr(chosen, name) != value]
        note = f" Changed from the suite: {', '.join(changed)}." if suite and changed else ""
        return chosen.model_copy(update={"description": chosen.description + note})

    def protocol(self) -> dict[str, JsonValue]:
        """Return the settings that must be equal for runs to share a table."""
        fits = {"geada"} if self.drift else {"slnp", "geada"}
        return self.model_dump(mode="json", exclude=_PLAN | fits, exclude_none=True)
