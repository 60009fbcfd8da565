"""Check which of a transform's effects a data set's labels survive, and turn the others down."""

import copy
import json
import textwrap
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._core import files
from sdg_transforms._core.checks import number
from sdg_transforms._core.messages import plain, unknown
from sdg_transforms._core.previews import grid_png, picture_row
from sdg_transforms._core.randomness import seeded, seeded_stage
from sdg_transforms._core.tensors import pick_device
from sdg_transforms._version import __version__
from sdg_transforms.bench.experiment import Experiment, task_for
from sdg_transforms.bench.methods.combine import build_method
from sdg_transforms.bench.methods.ours import EFFECTS
from sdg_transforms.bench.methods.registry import Context
from sdg_transforms.bench.results import digest
from sdg_transforms.bench.segmentation import count_overlap
from sdg_transforms.bench.settings import BenchSettings, Model, Training
from sdg_transforms.bench.training import CPU, TrainingMethod, train
from sdg_transforms.checkpoint.config import RecipeConfig, Step
from sdg_transforms.checkpoint.source import RECIPE_FILE, Source, read_recipe
from sdg_transforms.data.dataset import SMALL_SIDE, Columns, SampleSet, as_rgb
from sdg_transforms.data.loading import Data, load_samples
from sdg_transforms.data.progress import Progress
from sdg_transforms.pretrain.networks import TORCHVISION_RESNET
from sdg_transforms.recipe import Recipe

Effects = dict[str, float]
_TRANSFORMS = {"image": ("stylemod", "general-v2"), "audio": ("slnp", "speech-v3")}
#: Other words for the effects, which `keep` accepts.
_SYNONYMS = {"color": "colour", "reverb": "room", "blur": "texture"}
_SYNONYMS |= dict.fromkeys(["exposure", "brightness", "inversion"], "tone")
_SYNONYMS |= dict.fromkeys(["level", "gain", "clipping"], "microphone")
_SYNONYMS |= dict.fromkeys(["speed", "pitch"], "voice")
#: The factors that an effect is tried at, each with the share of its skill that the network must
#: keep. An effect that fails at full size touches the labels, so its second trial is stricter.
_TRIALS = {1.0: 0.85, 0.3: 0.97}
#: A network with less skill than this on the clean data shows nothing about an effect.
_LEAST_SKILL = 0.25
_MOST_TRAINING, _MOST_VALIDATION, _SCORED, _STEPS = 6000, 256, 512, 200
_FOR_PHOTOS = {"backbone": TORCHVISION_RESNET, "size": 64, "batch_size": 16, "learning_rate": 2e-4}


@dataclass(frozen=True)
class Tuning:
    """The result of `tune`. `recipe` is the transform, and `str(tuning)` says what was found."""

    out: Path
    config: RecipeConfig

    @property
    def recipe(self) -> Recipe:
        """Load the transform, with the options that suit the data's files."""
        options: Any = self.config.tuning["options"]
        return Recipe(self.config, **{x: options[x] for x in options if x != "spatial_dims"})

    @property
    def chosen(self) -> str:
        """Name the transform as a method of `run_bench`."""
        return _as_method(self.config)

    def __str__(self) -> str:
        record: Any = self.config.tuning
        arguments = [json.dumps(self.out.as_posix(), ensure_ascii=False)]
        arguments += [f"{name}={json.dumps(x)}" for name, x in record["options"].items()]
        usage = f"augment = load_recipe({', '.join(arguments)})  # In the training pipeline only."
        findings = "\n".join([f"Chosen: {self.chosen}", *record["findings"]])
        return f"{findings}\n\nfrom sdg_transforms import load_recipe\n{usage}"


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
    """Return `general-v2` or `speech-v3` with each effect turned down that ruins your labels.

    A small network trains on the data, and then on views with one more effect at a time. An effect
    is turned down if the network can then no longer learn the labels, and off if it is unchecked.

    Args:
        data: Images or audio, with classes or masks, in a folder, a manifest or a `Dataset`.
        out: The folder for the recipe, its report and its preview.
        keep: Effects to turn off in any case, such as "colour,tone".
        minutes: The time limit.
        columns, device, overwrite, progress: As in the fits of `sdg_transforms.pretrain`.
        **settings: Settings of `run_bench` for the small network, such as `backbone` or `size`.
    """
    deadline = time.monotonic() + 60 * number("minutes", minutes, 0.01, 10_000)
    valid = {"seed", *Model.model_fields, *Training.model_fields} - {"epochs"}
    if strays := settings.keys() - valid:
        raise ValueError(unknown("setting", min(strays), valid))
    chosen, display = BenchSettings.resolve(None, None, settings), Progress(progress)
    files.check_writable(folder := Path(out).expanduser())
    samples = load_samples(data, chosen.sample_rate, display, columns, True, chosen.ignore_index)
    kept = _effect_names(keep, samples.modality)
    proxy = _Proxy(_experiment(samples, chosen), pick_device(device), deadline)
    used = proxy.experiment.settings.model_dump(mode="json")
    identity = digest(kept, minutes, used, samples.fingerprint, __version__)
    paths = [folder / x for x in (RECIPE_FILE, "report.md", "preview.png")]
    config = read_recipe(folder) if paths[0].exists() and not overwrite else None
    if config and config.tuning.get("identity") == identity:
        display.say(f"Already done: {folder} holds this recipe.")
    else:
        files.refuse_existing(paths, overwrite)
        effects, findings = _check_effects(proxy, kept, display)
        record = {"identity": identity, "findings": findings, "options": _input_options(samples)}
        config = _recipe(samples, effects).model_copy(update={"tuning": record})
    tuning = Tuning(Path(out), config)
    page = f"# Recipe for {plain(samples.name)}\n\n{textwrap.indent(str(tuning), '    ')}\n\n"
    page += "![Samples, and their views](preview.png)\n"
    # The recipe is written first, so that the same call finishes a run that was killed after it.
    contents = config.to_bytes(), page.encode(), proxy.preview(config)
    for path, content in zip(paths, contents, strict=True):
        files.write_atomically(path, content)
    files.remove_partial_files(folder)
    return tuning


def _check_effects(
    proxy: "_Proxy", kept: list[str], display: Progress
) -> tuple[Effects, list[str]]:
    """Turn the effects on one after another, each as far as the labels allow, and say why."""
    samples = proxy.experiment.train
    effects = dict.fromkeys(EFFECTS[samples.modality], 0.0)
    found = dict.fromkeys(kept, "off, as you asked")
    unchecked = "off, since the network learned too little of your labels to check it"
    try:
        display.say("Training a network on the clean data")
        model, skill = proxy.trial(None, _recipe(samples, effects))
        for name in [x for x in effects if x not in kept and skill >= _LEAST_SKILL]:
            display.say(f"Checking {name}")
            shares = []
            for factor, least_share in _TRIALS.items():
                trained, own = proxy.trial(model, _recipe(samples, effects | {name: factor}))
                shares.append(f"{min(max(own / skill, 0), 1):.0%} of its skill at {factor:g}")
                if own >= least_share * skill:
                    model, skill, effects[name] = trained, own, factor
                    break
            verdict = {0.0: "off", 1.0: "on"}.get(effects[name], f"down to {effects[name]}")
            found[name] = f"{verdict}, since the network kept {', and '.join(shares)}"
    except TimeoutError:
        unchecked = "off, since the time ran out. To check it, raise --minutes and add --overwrite"
    return effects, [f"{name}: {found.get(name, unchecked)}." for name in effects]


@dataclass(frozen=True)
class _Proxy:
    """Train and score the small network that stands in for the user's own."""

    experiment: Experiment
    device: torch.device
    deadline: float

    def trial(self, start: nn.Module | None, config: RecipeConfig) -> tuple[nn.Module, float]:
        """Train a new network or a copy of `start` on a recipe's views, and return its skill too.

        Skill is scored on held-out views, from 0 for chance to 1 for perfect accuracy or Dice.
        """
        task, settings = self.experiment.task, self.experiment.settings
        method = self._method(config)

        def augment(batch: Tensor, masks: Tensor | None = None) -> Tensor:
            if time.monotonic() > self.deadline:
                raise TimeoutError
            return method.augment(batch, masks)

        with seeded_stage(self.device, "tune", settings.seed):
            model = copy.deepcopy(start) if start else self.experiment.network(self.device)
            training = self.experiment.source_tensors[0]
            train(task, model, training, None, TrainingMethod(augment, method.base), settings)
        with seeded("validation", settings.seed), torch.no_grad():
            inputs, targets = self._held_out()
            views = method.augment(inputs, targets if task.dense else None)
            outputs = torch.cat([model(x.to(self.device)).cpu() for x in views.split(64)])
        hits, areas = count_overlap(outputs.argmax(1), targets, outputs.shape[1])
        if task.dense:
            return model, float((2 * hits / areas)[1:].nanmean().nan_to_num(0))
        chance = 1 / max(len(targets.unique()), 2)
        return model, (float(hits.sum()) / len(targets) - chance) / (1 - chance)

    def preview(self, config: RecipeConfig) -> bytes:
        augment, rows = self._method(config).augment, []
        with seeded("preview"):
            inputs, targets = self._held_out()
            for index in torch.linspace(0, len(inputs) - 1, 6).long():
                masks = targets[index.repeat(7)] if self.experiment.task.dense else None
                views = enumerate(augment(inputs[index.repeat(7)], masks), 1)
                samples = {"input": inputs[index]} | {f"view {n}": x for n, x in views}
                shown = {name: x if x.ndim == 2 else as_rgb(x) for name, x in samples.items()}
                rows.append(picture_row("", shown, self.experiment.settings.sample_rate))
        return grid_png(rows)

    def _method(self, config: RecipeConfig) -> TrainingMethod:
        """Build the recipe as a benchmark method that changes every sample."""
        experiment, spec = self.experiment, _as_method(config) + (":p=1" if config.steps else "")
        context = Context(experiment.task, experiment.settings, experiment.train)
        return build_method(spec, context, {}, experiment.source_tensors[1]).training()

    def _held_out(self) -> tuple[Tensor, Tensor]:
        data = self.experiment.source_tensors[1].held(CPU)
        return data.batch(torch.arange(len(data)), CPU)


def _recipe(samples: SampleSet, effects: Effects) -> RecipeConfig:
    transform, weights = _TRANSFORMS[samples.modality]
    reduced = {name: factor for name, factor in effects.items() if factor < 1}
    # A drawing removes colour, tone, texture and shading at once, so it needs all of them on.
    options: Any = {"drawings": 0} if reduced and not samples.rate else {}
    step = Step(transform=transform, weights=weights, options=options, effects=reduced)
    steps = [step] if any(effects.values()) else []
    return RecipeConfig(modality=samples.modality, steps=steps, sample_rate=samples.rate)


def _as_method(config: RecipeConfig) -> str:
    terms = []
    for step in config.steps:
        options = "".join(f":{key}={x:g}" for key, x in (step.effects | step.options).items())
        terms.append(f"{step.transform}:weights={step.weights}{options}")
    return "+".join(terms) or "none"


def _effect_names(given: str | Sequence[str] | None, modality: str) -> list[str]:
    words = ",".join([given] if isinstance(given, str) else given or ()).lower().split(",")
    # No effect moves pixels, so geometry is always kept.
    names = {_SYNONYMS.get(x.strip(), x.strip()) for x in words} - {"", "geometry"}
    if strays := names - set(EFFECTS[modality]):
        raise ValueError(unknown("effect", min(strays), EFFECTS[modality]))
    return sorted(names)


def _input_options(samples: SampleSet) -> dict[str, str | int]:
    if samples.rate:
        return {"sample_rate": samples.rate}
    options: dict[str, str | int] = {}
    values = [value for bounds in samples.ranges for value in bounds] or [0]
    white = 255 if samples.read(0, None).content.dtype == torch.uint8 else 1
    if samples.masks or min(values) < 0 or max(values) > white:
        options["value_range"] = "auto"
    files = len({x.file for x in samples.masks}) or len(samples.groups("case"))
    return options | {"spatial_dims": 3} if 2 * files <= len(samples) else options


def _balanced(samples: SampleSet, rows: Tensor, least: int, most: int) -> SampleSet:
    """Repeat or trim `rows` to equal counts for each class, and `least` to `most` in all."""
    classes = [x for x in samples.by_class(rows) if len(x)]
    length = min(max(*map(len, classes), least // len(classes)), -(-most // len(classes)))
    return samples.subset(torch.cat([x[torch.arange(length) % len(x)] for x in classes]))


def _experiment(samples: SampleSet, settings: BenchSettings) -> Experiment:
    """Split the samples, and balance the classes, so that a rare one counts as much as any."""
    task = task_for(samples)
    if samples.masks and len(samples.groups("patient")) < 2:
        raise ValueError(f"{samples.name} has one patient, and validation needs another.")
    with seeded("tuning split", settings.seed):
        rows, held_out = samples.split(_MOST_VALIDATION)
    training = _balanced(samples, rows, 0, _MOST_TRAINING)
    validation = _balanced(samples, held_out, 0 if task.dense else _SCORED, _SCORED)
    if not task.dense and (task.settings_for(settings, training).size or 0) > SMALL_SIDE:
        settings = settings.with_defaults(base="crop", **_FOR_PHOTOS)
    settings = task.settings_for(settings.with_defaults(steps=_STEPS), training)
    return Experiment(samples.name, task, settings, training, validation, {})
