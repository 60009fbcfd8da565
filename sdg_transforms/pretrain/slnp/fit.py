"""Fit an `SLNPAugment` on images or audio."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._core.messages import warn_of_fit
from sdg_transforms._core.seeding import seeded_stage
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.checkpoint.weights import Weights
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.data.formats import Format, Tensors
from sdg_transforms.data.loading import Data
from sdg_transforms.data.manifests import Columns
from sdg_transforms.pretrain.batches import BatchLoader
from sdg_transforms.pretrain.clusters import with_classes
from sdg_transforms.pretrain.loop import Objective
from sdg_transforms.pretrain.resuming import FitReport, State
from sdg_transforms.pretrain.slnp.level import LevelTrainer
from sdg_transforms.pretrain.slnp.responses import fit_response_flow, read_responses
from sdg_transforms.pretrain.slnp.settings import SLNPSettings
from sdg_transforms.slnp.augment import SLNPAugment, build_level
from sdg_transforms.slnp.mmd import ClassGeometry, class_geometry, linear_levels
from sdg_transforms.slnp.speech.channel import ChannelPerturbation

_MOST_SAMPLES = 1024
_MOST_CLASSES = 32
_MOST_HELD_OUT = 256
#: Scales the budget of unlabelled data, since clusters lie further apart than real classes.
_CLUSTER_BUDGET = 0.5


def fit_slnp(
    data: Data,
    *,
    preset: str | None = None,
    config: Source | None = None,
    columns: Columns | None = None,
    responses: Source | None = None,
    device: str | torch.device | None = None,
    workers: int | None = None,
    distributed: bool = True,
    out: Source | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> SLNPAugment:
    """Fit an `SLNPAugment` on images or audio.

    Each level of strength is a normalising flow, trained so that noise in its latent space shifts
    the data by a target MMD (maximum mean discrepancy).

    Args:
        data: A folder, a manifest or a `Dataset`, with or without classes.
        preset: "quick", "paper-pacs", "paper-cifar" or "paper-tau".
        config: A TOML file of settings, which override the preset's.
        columns: A manifest's nonstandard column names, as in `{"label": "diagnosis"}`.
        responses: A folder of microphones' impulse responses. Without it, the microphones are
            random equalisers.
        device: By default CUDA, MPS or the CPU, whichever is present first.
        workers: The number of data-loading processes; by default up to 8 with a GPU, and else 0.
        distributed: Under `torchrun`, share the work. Every process must then make this call.
        out: A folder for the checkpoint. Each level is saved there, and the same call resumes.
        overwrite: Replace SLNP weights, or another unfinished fit, in `out`.
        progress: Show progress and each level's result on standard error.
        **settings: `levels`, `steps`, `seed` or any other setting in `docs/api.md`.

    Returns:
        The transform. Its `origin.report` has each level's target and measured MMD.
    """
    chosen = SLNPSettings.resolve(preset, config, settings)
    real = None if responses is None else read_responses(Path(responses).expanduser())
    chosen = chosen if real is None else chosen.with_defaults(channel=True)
    objective = FlowObjective(chosen, real)
    return objective.fit(data, columns, device, workers, distributed, out, overwrite, progress)


class FlowObjective(Objective[SLNPSettings, SLNPAugment]):
    """The SLNP fit, which trains one normalising flow per strength level and saves after each."""

    name = part = "slnp"

    def __init__(self, settings: SLNPSettings, responses: Tensor | None) -> None:
        super().__init__(settings)
        self.responses = responses

    def reading_options(self) -> dict[str, Any]:
        return {"sample_rate": self.settings.sample_rate}

    def other_inputs(self) -> Tensor | None:
        return self.responses

    def load(self, folder: Path) -> SLNPAugment:
        return SLNPAugment.from_pretrained(folder)

    def prepare(self, saved: State) -> None:
        settings, device, form = self.settings, self.processes.device, Format.of(self.settings)
        budget = settings.budget * (1 if self.samples.classes else _CLUSTER_BUDGET)
        self.architecture = settings.architecture(self.samples.modality)
        self.features = form.features(device)
        self.samples = samples = with_classes(self.samples, form, self.display.track)
        self.rows, self.held_out = samples.split(_MOST_HELD_OUT)
        self.loader = BatchLoader(partial(samples.batch, form=form), device, self.workers)
        if not samples.rate:  # Audio is read as a new random excerpt each time.
            self.loader.hold(len(samples))
        self.geometry = measure_classes(samples, self.rows, self.features, self.loader)
        self.targets = thresholds(self.geometry, budget, settings.levels, settings.least_budget)
        self.levels = nn.ModuleList(build_level(self.architecture) for _ in self.report)
        self.levels.load_state_dict(saved)

    def train(self, saved: State) -> Iterator[tuple[State, str]]:
        processes, count = self.processes, self.settings.levels
        self.display.say(
            f"Fitting {count} level(s) on {processes.describe()}: {len(self.rows):,} samples of "
            f"{self.samples.describe_classes()}, and {len(self.held_out)} held out"
        )
        if self.report:
            self.display.say(f"Resuming with {len(self.report)} level(s) done")
        for indices in processes.rounds(range(len(self.report), count)):
            own = [self._train_level(index) for index in processes.own(indices)]
            for level, line in processes.gather_objects(own):
                self.levels.append(level)
                self.report.append(line)
                yield self.levels.state_dict(), _describe(line)

    def _train_level(self, index: int) -> tuple[nn.Module, dict[str, float | int]]:
        settings, device = self.settings, self.processes.device
        # Levels are numbered from the weakest, and stored from the strongest as in the paper.
        number, target = settings.levels - index, self.targets[index]
        with seeded_stage(device, settings.seed, "level", index):
            level = build_level(self.architecture)
            if (
                isinstance(level, ChannelPerturbation)
                and self.responses is not None
                and settings.train_flow
            ):
                fit_response_flow(level.flow, self.responses)
            level.to(device)
            trainer = LevelTrainer(
                level, target, settings, self.features, self.loader, self.geometry.bandwidth
            )
            steps = self.display.track(range(settings.steps), f"Level {number}")
            trainer.fit(self.rows, steps, f"level {number}")
            mmd, content = trainer.measure(self.held_out)
        line = {"level": number, "target_mmd": target, "measured_mmd": mmd, "content": content}
        return level.cpu(), line

    def result(self) -> SLNPAugment:
        _warn(self.report)
        origin = self.origin(size=self.settings.size, sample_rate=self.settings.sample_rate)
        weights = Weights(self.levels, self.architecture, origin)
        if self.settings.channel:
            return SLNPAugment(weights=weights, clipping="rescale", sample_rate=self.samples.rate)
        return SLNPAugment(weights=weights, sample_rate=self.samples.rate)


def _describe(line: dict[str, float | int]) -> str:
    target, measured = line["target_mmd"], line["measured_mmd"]
    return (
        f"Level {line['level']}: target MMD {target:.4f}, measured {measured:.4f} "
        f"({measured / target - 1:+.0%}), content {line['content']:.2f}"
    )


def _warn(report: FitReport) -> None:
    for line in report:
        error = line["measured_mmd"] / line["target_mmd"] - 1
        if abs(error) > 0.25:
            warn_of_fit(
                f"Level {line['level']} is off its MMD target by {error:+.0%} on held-out samples. "
                "More samples or steps bring it closer. Look at a preview."
            )
        if line["content"] < 0.5:
            warn_of_fit(
                f"Level {line['level']} erases content: its views correlate {line['content']:.2f} "
                "with their inputs. Lower the setting `budget`."
            )


def measure_classes(
    samples: SampleSet, train: Tensor, features_of: Tensors, loader: BatchLoader
) -> ClassGeometry:
    """Measure the classes' spread, and the MMD (maximum mean discrepancy) of the nearest two."""
    groups = [group for group in samples.by_class(train) if len(group) >= 2]
    groups = [groups[index] for index in torch.randperm(len(groups))[:_MOST_CLASSES].tolist()]
    indices = torch.cat([group[: _MOST_SAMPLES // len(groups)] for group in groups])
    shape = features_of(loader.load(indices[:1])).shape[1:]
    features = torch.empty(len(indices), *shape, dtype=torch.float16)
    for rows, batch in zip(features.split(32), loader.stream(indices.split(32)), strict=True):
        rows.copy_(features_of(batch))
    return class_geometry(features, samples.labels[indices])


def thresholds(
    geometry: ClassGeometry, budget: float, levels: int, floor: float = 0.04
) -> list[float]:
    """Return a target MMD (maximum mean discrepancy) for each strength level, largest first.

    They fall in equal steps from `budget` × ε_max to 1 / `levels` of that. ε_max is the SLNP
    paper's limit on how far augmentation may shift the data, set by the nearest two classes. Below
    `floor` it is mostly sampling error, so `floor` is used instead, with a warning.
    """
    if geometry.epsilon_max < floor:
        warn_of_fit(
            "The nearest two classes are hard to tell apart by MMD, so the views' strength is set "
            f"from the least ε_max, {floor}, and not from your data. Look at a preview."
        )
    return linear_levels(budget * max(geometry.epsilon_max, floor), levels)
