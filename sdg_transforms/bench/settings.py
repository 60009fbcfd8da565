"""A benchmark's settings. `docs/benchmarks.md` describes each."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue

from sdg_transforms._core.records import ADDED, Count, NonNegative, Positive, Record, Share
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

    description: str = ""
    reduced: bool = False
    published: list[str] = []
    methods: list[str] = []
    sources: list[str] = []
    seeds: Annotated[int, Field(ge=1, le=1000)] = 3
    seed: int = 0


class Evaluation(Record):
    """Where the domains come from, and what is scored."""

    layout: str = "folders"
    targets: list[str] = []
    leave_one_out: bool = False
    half: Literal["development", "kept", "all"] = "all"
    test_samples: Count | None = None
    apart: str | None = None
    drift: bool = False


class Model(Record):
    """The network, and what it is given."""

    backbone: config.BackboneName = "lenet-half"
    pretrained: bool = True
    mixed_precision: bool | None = None
    size: config.ImageSize | None = None
    sample_rate: config.SampleRate | None = None
    clip_seconds: Annotated[float, Field(ge=0.1, le=30)] | None = None
    shrink: Annotated[Annotated[int, Field(ge=1, le=64)] | None, ADDED] = None
    grey: Annotated[bool | None, ADDED] = None
    #: Set from the data, where its channels are neither grey nor RGB.
    channels: Annotated[Count | None, ADDED] = None
    ignore_index: Annotated[int | None, ADDED] = None
    base: str = "none"
    crop_scale: Annotated[float, Field(gt=0, le=1)] = 0.5


class Training(Record):
    """The length of a run, and its optimiser."""

    steps: Count | None = None
    epochs: Count | None = None
    batch_size: BatchSize = 64
    optimizer: Literal["adamw", "sgd", "nesterov"] = "adamw"
    learning_rate: Positive = 0.002
    weight_decay: NonNegative = 0.01
    decay_at: list[Share] = []
    decay: Positive = 0.1
    validations: Count = 4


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

    slnp: dict[str, JsonValue] = {}
    geada: dict[str, JsonValue] = {}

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
