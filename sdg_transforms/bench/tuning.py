"""Check which of a transform's effects a data set's labels survive, and turn the others down."""

import copy
import json
import textwrap
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision import tv_tensors

from sdg_transforms._core.devices import pick_device
from sdg_transforms._core.files import (
    check_writable,
    refuse_existing,
    remove_partial_files,
    write_atomically,
)
from sdg_transforms._core.markdown import plain
from sdg_transforms._core.messages import unknown
from sdg_transforms._core.options import number
from sdg_transforms._core.pictures import grid_png, picture_row
from sdg_transforms._core.seeding import seeded, seeded_stage
from sdg_transforms._version import __version__
from sdg_transforms.bench.experiment import Experiment
from sdg_transforms.bench.fits import Fits
from sdg_transforms.bench.methods.combine import build_method
from sdg_transforms.bench.methods.registry import Context
from sdg_transforms.bench.networks import build_network, on_device
from sdg_transforms.bench.results import digest
from sdg_transforms.bench.settings import BenchSettings, Model, Training
from sdg_transforms.bench.tasks import task_for
from sdg_transforms.bench.training import TrainingMethod, train
from sdg_transforms.checkpoint.recipe import (
    PAGE_FILE,
    PREVIEW_FILE,
    RECIPE_FILE,
    RecipeConfig,
    Step,
    read_recipe,
)
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.formats import SMALL_SIDE, as_rgb
from sdg_transforms.data.loading import Data, load_samples
from sdg_transforms.data.manifests import Columns
from sdg_transforms.pretrain.backbones import TORCHVISION_RESNET
from sdg_transforms.pretrain.progress import Progress
from sdg_transforms.recipe import Recipe

#: For each modality: the transform, its weights, and its effects in the order of checking.
_CHECKED = {
    "image": ("stylemod", "general", ("tone", "texture", "shading", "colour")),
    "audio": ("slnp", "speech-v3", ("microphone", "noise", "room", "voice")),
}
#: Other words for the effects, which `keep` accepts.
_SYNONYMS = (
    {"color": "colour", "reverb": "room", "speed": "voice", "pitch": "voice", "blur": "texture"}
    | dict.fromkeys(["exposure", "brightness", "inversion"], "tone")
    | dict.fromkeys(["level", "gain", "clipping"], "microphone")
)
#: The factors that an effect is tried at, before it is turned off.
_FACTORS = (1.0, 0.3)
#: An effect passes if the network keeps this share of its skill, which is its score above chance.
_KEPT_SKILL = 0.85
#: A network whose skill is under this share of the greatest possible shows nothing.
_LEAST_SKILL = 0.25
_MOST_TRAINING, _MOST_VALIDATION, _SCORED, _STEPS = 6000, 256, 512, 200
_STARTED = ".unfinished-tune"
_CPU = torch.device("cpu")
_PHOTO_PROXY = {
    "backbone": TORCHVISION_RESNET,
    "size": 64,
    "batch_size": 16,
    "learning_rate": 0.0002,
    "base": "crop",
}


@dataclass(frozen=True)
class Tuning:
    """The result of `tune`. `recipe` is the transform, and `str(tuning)` says what was found."""

    out: Path
    config: RecipeConfig

    @property
    def recipe(self) -> Recipe:
        """Load the transform, with the options that suit the data's files."""
        options: Any = self.config.tuning["options"]
        return Recipe(
            self.config, **{name: x for name, x in options.items() if name != "spatial_dims"}
        )

    @property
    def chosen(self) -> str:
        """The transform as a method of `run_bench`."""
        return (
            "+".join(
                ":".join(
                    [
                        x.transform,
                        f"weights={x.weights}",
                        *(f"{k}={v:g}" for k, v in x.effects.items()),
                    ]
                )
                for x in self.config.steps
            )
            or "none"
        )

    def __str__(self) -> str:
        record: Any = self.config.tuning
        arguments = [json.dumps(self.out.as_posix(), ensure_ascii=False)]
        arguments += [f"{name}={json.dumps(x)}" for name, x in record["options"].items()]
        return "\n".join(
            [
                f"Chosen: {self.chosen}",
                *record["findings"],
                "",
                "from sdg_transforms import load_recipe",
                f"augment = load_recipe({', '.join(arguments)})  # In the training pipeline only.",
            ]
        )


def tune(
    data: Data,
    *,
    out: Source,
    keep: str | Sequence[str] | None = None,
    minutes: float = 10,
    columns: Columns | None = None,
    device: str | torch.device | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Tuning:
    """Return `general` or `speech-v3` with each effect turned down that ruins your labels.

    A small network trains on the data, and then on views with one more effect at a time. An effect
    is turned down if the network can then no longer learn the labels, and off if it is unchecked.

    Args:
        data: Images or audio, with classes or masks, in a folder, a manifest or a `Dataset`.
        out: The folder for the recipe, its report and its preview.
        keep: Effects to turn off in any case, such as "colour,tone".
        minutes: The time limit.
        columns: A manifest's nonstandard column names, as in `{"label": "diagnosis"}`.
        device: By default CUDA, MPS or the CPU, whichever is present first.
        overwrite: Replace another recipe in `out`.
        progress: Show progress on standard error.
        **settings: Settings of `run_bench` for the small network, such as `backbone` or `size`.
    """
    deadline, display = (
        time.monotonic() + 60 * number("minutes", minutes, 0.01, 10_000),
        Progress(progress),
    )
    valid = {"seed", *Model.model_fields, *Training.model_fields} - {"epochs"}
    if strays := settings.keys() - valid:
        raise ValueError(unknown("setting", min(strays), valid))
    chosen, folder = BenchSettings.resolve(None, None, settings), Path(out).expanduser()
    check_writable(folder)
    samples = load_samples(data, chosen.sample_rate, display, columns, True, chosen.ignore_index)
    kept = _effect_names(keep, samples.modality)
    proxy = _Proxy(_experiment(samples, chosen), pick_device(device), deadline)
    identity = digest(
        kept,
        minutes,
        proxy.experiment.settings.model_dump(mode="json"),
        samples.fingerprint,
        __version__,
    )
    if (
        not overwrite
        and (folder / RECIPE_FILE).exists()
        and (saved := read_recipe(folder)).tuning.get("identity") == identity
    ):
        display.say(f"Already done: {folder} holds this recipe.")
        return Tuning(Path(out), saved)
    # A run that was killed before its recipe left the other two files, which are then its own.
    if (folder / RECIPE_FILE).exists() or not (folder / _STARTED).exists():
        refuse_existing([folder / x for x in (RECIPE_FILE, PAGE_FILE, PREVIEW_FILE)], overwrite)
    effects, findings = _check_effects(proxy, kept, display)
    record: Any = {"identity": identity, "findings": findings, "options": _input_options(samples)}
    tuning = Tuning(
        Path(out),
        proxy.config(effects).model_copy(update={"tuning": record, "sample_rate": samples.rate}),
    )
    quoted = textwrap.indent(str(tuning), "    ")
    page = f"# Recipe for {plain(samples.name)}\n\n{quoted}\n\n![Samples, and their views]({PREVIEW_FILE})\n"
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        _STARTED: b"",
        PREVIEW_FILE: proxy.preview(effects),
        PAGE_FILE: page.encode(),
        RECIPE_FILE: tuning.config.to_bytes(),
    }
    for name, content in files.items():
        write_atomically(folder / name, content)
    (folder / _STARTED).unlink()
    remove_partial_files(folder)
    return tuning


def _effect_names(given: str | Sequence[str] | None, modality: str) -> list[str]:
    words = ",".join([given] if isinstance(given, str) else given or ()).lower().split(",")
    # No effect moves pixels, so geometry is always kept.
    names = {_SYNONYMS.get(x.strip(), x.strip()) for x in words} - {"", "geometry"}
    if strays := names - set(_CHECKED[modality][2]):
        raise ValueError(unknown("effect", min(strays), _CHECKED[modality][2]))
    return sorted(names)


def _check_effects(
    proxy: "_Proxy", kept: list[str], display: Progress
) -> tuple[dict[str, float], list[str]]:
    """Turn the effects on one after another, each as far as the labels allow."""
    effects = dict.fromkeys(_CHECKED[proxy.experiment.train.modality][2], 0.0)
    found = dict.fromkeys(kept, "off, as you asked")
    unchecked = "off, since the network learned too little of your labels to check it"
    try:
        display.say("Training a network on the clean data")
        model = proxy.trained(None, effects)
        skill = proxy.skill(model, effects)
        for name in [x for x in effects if x not in kept and skill >= _LEAST_SKILL]:
            display.say(f"Checking {name}")
            for factor in _FACTORS:
                trial = proxy.trained(model, effects | {name: factor})
                own = proxy.skill(trial, effects | {name: factor})
                found.setdefault(
                    name, f"at full size the network kept {min(own / skill, 1):.0%} of its skill"
                )
                if own >= _KEPT_SKILL * skill:
                    model, skill, effects[name] = trial, own, factor
                    break
            found[name] = f"{effects[name] or 'off'}, since {found[name]}"
    except TimeoutError:
        unchecked = "off, since the time ran out before it was checked. Raise --minutes"
    return effects, [f"{name}: {found.get(name, unchecked)}." for name in effects]


@dataclass(frozen=True)
class _Proxy:
    """Train and score the small network that stands in for the user's own."""

    experiment: Experiment
    device: torch.device
    deadline: float

    def config(self, effects: dict[str, float], **options: Any) -> RecipeConfig:
        source: Any = self.experiment.train
        transform, weights, _ = _CHECKED[source.modality]
        step = Step(
            transform=transform,
            weights=weights,
            options=options,  # type: ignore[arg-type]
            effects={k: x for k, x in effects.items() if x < 1},
        )
        steps = [step] if any(effects.values()) else []
        return RecipeConfig(
            modality=source.modality, steps=steps, sample_rate=self.experiment.settings.sample_rate
        )

    def augment(self, effects: dict[str, float], **options: Any) -> Callable[..., Tensor]:
        recipe, dense = Recipe(self.config(effects, p=1, **options)), self.experiment.task.dense
        return lambda x, masks=None: recipe(x, tv_tensors.Mask(masks))[0] if dense else recipe(x)

    def trained(self, start: nn.Module | None, effects: dict[str, float]) -> nn.Module:
        """Train a new network, or go on with a copy of `start`, on views with these `effects`."""
        experiment, (training, validation), augment = (
            self.experiment,
            self.experiment.source_tensors,
            self._views(effects),
        )
        task, settings = experiment.task, experiment.settings
        context = Context(task, settings, Fits(experiment.train, settings, 0, Path()), [])
        base = build_method("none", context, {}, validation).training().base

        def timed(batch: Tensor, **masks: Tensor) -> Tensor:
            if time.monotonic() > self.deadline:
                raise TimeoutError
            return augment(batch, **masks)

        with seeded_stage(self.device, "tune", settings.seed):
            classes = len(experiment.train.classes or experiment.train.mask_classes)
            model = (
                copy.deepcopy(start)
                if start
                else on_device(build_network(task, settings, classes, []), settings, self.device)
            )
            train(task, model, training, None, TrainingMethod(timed, base), settings)
        return model

    def _views(self, effects: dict[str, float]) -> Callable[..., Tensor]:
        # Drawings hide every cue at once, so they come only when all the effects are on.
        return (
            self.augment(effects)
            if self.experiment.train.rate
            else self.augment(effects, drawings=0)
        )

    def held_out(self) -> tuple[Tensor, Tensor]:
        """Return validation inputs and their targets, with equal numbers of each class."""
        validation, data = self.experiment.validation, self.experiment.source_tensors[1].held(_CPU)
        dense = self.experiment.task.dense
        rows = (
            torch.randperm(len(data))[: _SCORED // 4]
            if dense
            else _balanced(validation, torch.arange(len(data)), _SCORED, _SCORED)
        )
        return data.batch(rows, _CPU)

    @torch.no_grad()
    def skill(self, model: nn.Module, effects: dict[str, float]) -> float:
        """Score held-out views, from 0 for chance to 1 for a perfect balanced accuracy or Dice."""
        with seeded("validation", self.experiment.settings.seed):
            inputs, targets = self.held_out()
            views = self._views(effects)(inputs, targets)
        outputs = torch.cat([model.eval()(x.to(self.device)).cpu() for x in views.split(64)])
        chance = 0 if self.experiment.task.dense else 1 / len(targets.unique())
        return (self.experiment.task.batch_score(outputs, targets) / 100 - chance) / max(
            1 - chance, 1e-9
        )

    def preview(self, effects: dict[str, float]) -> bytes:
        with seeded("preview"):
            (inputs, targets), augment, rows = self.held_out(), self.augment(effects), []
            for index in torch.linspace(0, len(inputs) - 1, 6).long():
                views = augment(inputs[index.repeat(7)], targets[index.repeat(7)])
                samples = {"input": inputs[index]} | {
                    f"view {n}": x for n, x in enumerate(views, 1)
                }
                shown = {name: x if x.ndim == 2 else as_rgb(x) for name, x in samples.items()}
                rows.append(picture_row("", shown, self.experiment.settings.sample_rate))
        return grid_png(rows)


def _input_options(samples: SampleSet) -> dict[str, str | int]:
    """Find the options of `load_recipe` that these files need."""
    if samples.rate:
        return {"sample_rate": samples.rate}
    options: dict[str, str | int] = {}
    values = [value for bounds in samples.ranges for value in bounds] or [0]
    white = 255 if samples.read(0, None).content.dtype == torch.uint8 else 1
    if samples.masks or min(values) < 0 or max(values) > white:
        options["value_range"] = "auto"
    files = len({x.file for x in samples.masks}) or len(samples.groups("case"))
    return options | {"spatial_dims": 3} if 2 * files <= len(samples) else options


def _balanced(samples: SampleSet, rows: Tensor, least: int, most: int) -> Tensor:
    """Repeat or trim `rows` to equal counts for each class, and `least` to `most` in all."""
    classes = [x for x in samples.by_class(rows) if len(x)]
    length = min(max(*map(len, classes), least // len(classes)), -(-most // len(classes)))
    return torch.cat([x[torch.arange(length) % len(x)] for x in classes]).sort().values


def _experiment(samples: SampleSet, settings: BenchSettings) -> Experiment:
    if not (samples.classes or samples.masks):
        raise ValueError(
            f"Tuning needs labels, and {samples.name} has none. Give it class folders, masks, or a "
            "manifest with either."
        )
    if samples.masks and len(samples.groups("patient")) < 2:
        raise ValueError(f"{samples.name} has one patient, and validation needs another.")
    with seeded("tuning split", settings.seed):
        rows, held_out = samples.split(_MOST_VALIDATION)
    train, task = samples.subset(_balanced(samples, rows, 0, _MOST_TRAINING)), task_for(samples)
    if not task.dense and (task.settings_for(settings, train).size or 0) > SMALL_SIDE:
        settings = settings.with_defaults(**_PHOTO_PROXY)
    settings = task.settings_for(settings.with_defaults(steps=_STEPS), train)
    return Experiment(samples.name, task, settings, train, samples.subset(held_out), {})
