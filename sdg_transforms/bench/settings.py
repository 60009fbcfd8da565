"""A benchmark's settings, and the suites that bundle them. The `#:` comments go into the manual."""

import csv
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue

from sdg_transforms._core.checks import ADDED, Count, Fraction, NonNegative, Positive, Record
from sdg_transforms._core.messages import unknown
from sdg_transforms.checkpoint import config
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.pretrain.settings import BatchSize, LayeredSettings, read_toml

# The wheel has a copy of the repository's benchmarks/suites.
_PACKAGED = Path(__file__).parent / "suite_files"
FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "benchmarks/suites"
_QUICK: dict[str, Any] = {
    "description": "Quick preset: it tries the command out, and its figures mean nothing.",
    "steps": 20,
    "batch_size": 8,
    "slnp": {"preset": "quick"},
    "geada": {"preset": "quick"},
}


def suite_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def read_suite(name: str) -> dict[str, Any]:
    if name not in suite_names():
        raise ValueError(unknown("suite", name, suite_names()))
    values = read_toml(FOLDER / f"{name}.toml")
    parent = values.pop("extends", None)
    return (read_suite(parent) if parent else {}) | values


def read_published(name: str) -> tuple[str, list[list[str]]]:
    """Read a bundled table of a paper's results, and return its title and rows, header first."""
    tables = {path.stem: path for path in FOLDER.glob("published/*.csv")}
    if name not in tables:
        raise ValueError(unknown("published table", name, tables))
    (title,), *rows = csv.reader(tables[name].read_text(encoding="utf-8").splitlines())
    return title, rows


class Runs(Record):
    description: str = ""  #: The protocol's description in the report.
    reduced: bool = False  #: Mark the report as a scaled-down version of a protocol.
    published: list[str] = []  #: Names of tables of published figures to add to the report.
    methods: list[str] = []  #: The methods to compare. By default, a few that suit the data.
    #: The method that every other is paired with. By default, the best baseline.
    reference: str | None = None
    sources: list[str] = []  #: The domains to train on, in turn.
    seeds: Annotated[int, Field(ge=1, le=1000)] = 3  #: Runs of each method.
    seed: int = 0  #: The first run's seed.


class Evaluation(Record):
    layout: str = "folders"  #: The name of the reader for the data's folder structure.
    targets: list[str] = []  #: The domains to test on. By default, all the others.
    leave_one_out: bool = False  #: Test on each of `sources`, and train on all the others.
    #: The target files or patients to score: `development` (every second), `kept` (the rest) or
    #: `all`.
    half: Literal["development", "kept", "all"] = "all"
    #: The most samples or patients to score in a target, evenly spaced.
    test_samples: Count | None = None
    apart: str | None = None  #: A group of targets, `group/...`, left out of the mean.
    drift: bool = False  #: Score the validation split under each SLNP level, in place of targets.


class Model(Record):
    #: As for GEADA, or `bcresnet` (256 mel bins), `bcresnet-speech` (40, the default for audio)
    #: or a U-Net. Large images: `resnet18.a1_in1k`.
    backbone: config.BackboneName = "lenet-half"
    pretrained: bool = True  #: Download the backbone's weights.
    #: Run the network in bfloat16, where the hardware has it. By default, only on a GPU.
    mixed_precision: bool | None = None
    #: The input's side in pixels; by default 32, or up to 96 for large images. Each image's central
    #: square is resized to it, at 8 bits. Segmentation patches: up to 64.
    size: config.ImageSize | None = None
    #: The rate in Hz. By default the clips' median, up to 16 kHz.
    sample_rate: config.SampleRate | None = None
    #: Clips are centre-cropped to this length, or padded with faint noise. By default 1.3 times
    #: their median, up to 10 s.
    clip_seconds: Annotated[float, Field(ge=0.1, le=30)] | None = None
    #: Segmentation: downscale by this factor. By default, as far as the thinnest class allows.
    shrink: Annotated[Annotated[int, Field(ge=1, le=64)] | None, ADDED] = None
    #: Segmentation: convert images to grey. By default, true if the source is grey.
    grey: Annotated[bool | None, ADDED] = None
    #: The number of input channels. It is set from data that is neither grey nor RGB.
    channels: Annotated[Count | None, ADDED] = None
    #: The mask value of pixels that belong to no class.
    ignore_index: Annotated[int | None, ADDED] = None
    base: str = "none"  #: The augmentation applied before each method's. Large images: `crop+flip`.
    #: A crop's least area, as a fraction of the image's.
    crop_scale: Annotated[float, Field(gt=0, le=1)] = 0.5


class Training(Record):
    steps: Count | None = None  #: By default 8 epochs, within 200 to 5,000 steps.
    epochs: Count | None = None  #: In place of `steps`. Audio: 30. Segmentation: 40.
    batch_size: BatchSize = 64  #: Large images and audio: 32. Segmentation: 8.
    optimizer: Literal["adamw", "sgd", "nesterov"] = "adamw"  #: `adamw`, `sgd` or `nesterov`.
    learning_rate: Positive = 0.002  #: Large images: 0.001. Audio and segmentation: 0.01.
    weight_decay: NonNegative = 0.01  #: The optimiser's weight decay.
    #: Fractions of the run at which the learning rate drops. By default, a warm-up and a cosine.
    decay_at: list[Fraction] = []
    decay: Positive = 0.1  #: The factor on the learning rate at each `decay_at`.
    validations: Count = 4  #: Validations during a run. The best one's checkpoint is kept.


#: The settings that select and describe runs without affecting any run's result.
_PLAN = set(Runs.model_fields)
_TRAINING = {*Model.model_fields, *Training.model_fields, "slnp", "geada"}


class BenchSettings(Training, Model, Evaluation, Runs, LayeredSettings):
    """All settings of `run_bench`. The defaults shown are for small images, of up to 48 px."""

    groups = {"plan": Runs, "evaluation": Evaluation, "model": Model, "training": Training}
    presets = {"default": {}, "quick": _QUICK} | {
        name: {key: x for key, x in read_suite(name).items() if key in _TRAINING}
        for name in suite_names()
    }

    slnp: dict[str, JsonValue] = {}  #: A table of SLNP's fit settings.
    geada: dict[str, JsonValue] = {}  #: A table of GEADA's fit settings.

    @classmethod
    def over_suite(
        cls, suite: str | None, preset: str | None, file: Source | None, given: dict[str, Any]
    ) -> Self:
        """Merge a suite, a preset, a TOML file and `given`, and note any change to the suite."""
        beneath = read_suite(suite) if suite else {}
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
