"""A benchmark's settings. `docs/benchmarks.md` describes each."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue

from sdg_transforms.bench import suites
from sdg_transforms.checkpoint import config
from sdg_transforms.checkpoint.config import NonNegative, Positive, Share
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.data.samples import Samples
from sdg_transforms.pretrain.geada.settings import SMALL_SIDE
from sdg_transforms.pretrain.settings import BatchSize, Count, Layered

AUDIO_BACKBONES = ("bcresnet", "bcresnet-speech")

#: These choose and describe runs, and change the result of none.
_PLAN = {"description", "reduced", "published", "methods", "sources", "seeds", "seed"}
_DATA = {"layout", "targets", "leave_one_out", "half", "drift", "test_samples", "apart"}

_QUICK = {
    "description": "Quick preset: it tries the command out, and its figures mean nothing.",
    "steps": 20,
    "batch_size": 8,
    "slnp": {"preset": "quick"},
    "geada": {"preset": "quick"},
}


def _training_of(suite: str) -> dict[str, Any]:
    return {key: x for key, x in suites.read_suite(suite).items() if key not in _PLAN | _DATA}


class BenchSettings(Layered):
    """The defaults here are those for small images."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {"default": {}, "quick": _QUICK} | {
        name: _training_of(name) for name in suites.names()
    }

    description: str = ""
    reduced: bool = False
    published: list[str] = []
    methods: list[str] = []
    sources: list[str] = []
    seeds: Annotated[int, Field(ge=1, le=1000)] = 3
    seed: int = 0

    layout: str = "folders"
    targets: list[str] = []
    leave_one_out: bool = False
    half: Literal["development", "kept", "all"] = "all"
    test_samples: Count | None = None
    apart: str | None = None
    drift: bool = False

    backbone: config.BackboneName = "lenet-half"
    pretrained: bool = True
    mixed_precision: bool | None = None
    size: config.ImageSize | None = None
    sample_rate: config.SampleRate | None = None
    clip_seconds: Annotated[float, Field(ge=0.1, le=30)] | None = None
    base: str = "none"
    crop_scale: Annotated[float, Field(gt=0, le=1)] = 0.5

    steps: Count | None = None
    epochs: Count | None = None
    batch_size: BatchSize = 64
    optimizer: Literal["adamw", "sgd", "nesterov"] = "adamw"
    learning_rate: Positive = 0.002
    weight_decay: NonNegative = 0.01
    decay_at: list[Share] = []
    decay: Positive = 0.1
    validations: Count = 4

    slnp: dict[str, JsonValue] = {}
    geada: dict[str, JsonValue] = {}

    @classmethod
    def over_suite(
        cls, suite: str | None, preset: str | None, file: Source | None, given: dict[str, Any]
    ) -> Self:
        """The description says where these depart from the suite's protocol."""
        beneath = suites.read_suite(suite) if suite else {}
        chosen, own = cls.resolve(preset, file, given, beneath), cls.resolve("default", file, given)
        if own.epochs and not own.steps:
            chosen = chosen.model_copy(update={"steps": None})
        usual = cls.model_validate(beneath).model_dump(exclude=_PLAN | {"half"})
        changed = [name for name, value in usual.items() if getattr(chosen, name) != value]
        note = f" Changed from the suite: {', '.join(changed)}." if suite and changed else ""
        return chosen.model_copy(update={"description": chosen.description + note})

    def for_data(self, train: Samples) -> Self:
        """Scale whatever nobody has set to the kind, size and number of the training samples."""
        audio = train.rate is not None
        scaled = self._for_audio(train, train.rate) if train.rate else self._for_images(train)
        wrong = self.size if audio else self.sample_rate or self.clip_seconds
        if wrong or audio != (scaled.backbone in AUDIO_BACKBONES):
            raise ValueError(
                f"{train.name} holds {'audio' if audio else 'images'}, and the backbone or "
                f"settings are for {'images' if audio else 'audio'}. Leave them out."
            )
        epoch = len(train) / scaled.batch_size
        usual = min(max(round((30 if audio else 8) * epoch), 200), 5000)
        steps = self.steps or (max(round(self.epochs * epoch), 1) if self.epochs else usual)
        return scaled.model_copy(update={"steps": steps, "epochs": None})

    def protocol(self) -> dict[str, JsonValue]:
        """What every row of one table shares."""
        fits = {"geada"} if self.drift else {"slnp", "geada"}
        return self.model_dump(mode="json", exclude=_PLAN | fits, exclude_none=True)

    def _for_images(self, train: Samples) -> Self:
        size = self.size or (32 if train.extent <= SMALL_SIDE else min(int(train.extent), 96))
        large = {
            "backbone": "resnet18.a1_in1k",
            "batch_size": 32,
            "learning_rate": 0.001,
            "base": "crop+flip",
        }
        return self.with_defaults(size=size, **(large if size > SMALL_SIDE else {}))

    def _for_audio(self, train: Samples, rate: int) -> Self:
        return self.with_defaults(
            backbone="bcresnet-speech",
            sample_rate=min(max(rate, 4000), 16000),
            clip_seconds=round(min(max(1.3 * train.extent, 0.1), 10), 2),
            batch_size=32,
            learning_rate=0.01,
        )
