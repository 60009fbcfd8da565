"""`fit_slnp`: from labelled data to an `SLNPAugment`."""

import warnings
from typing import Any

import torch
from torch import nn

from sdg_transforms._messages import FitWarning
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.data.loading import Data, load_samples
from sdg_transforms.pretrain.display import Display
from sdg_transforms.pretrain.feed import Feed, worker_count
from sdg_transforms.pretrain.output import Output, Report
from sdg_transforms.pretrain.runtime import pick_device, stage
from sdg_transforms.pretrain.slnp.budget import measure_classes, thresholds
from sdg_transforms.pretrain.slnp.level import LevelTrainer
from sdg_transforms.pretrain.slnp.modality import modality_of
from sdg_transforms.pretrain.slnp.settings import SLNPSettings
from sdg_transforms.pretrain.team import Team
from sdg_transforms.transforms.slnp import SLNPAugment, build_level
from sdg_transforms.transforms.weights import Weights

_MOST_HELD_OUT = 256


def fit_slnp(
    data: Data,
    *,
    preset: str | None = None,
    config: Source | None = None,
    device: str | torch.device | None = None,
    workers: int | None = None,
    distributed: bool = True,
    out: Source | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> SLNPAugment:
    """Fit one flow for each MMD threshold, on images or audio.

    Args:
        data: A folder `DATA/<class>/<file>`, or a `Dataset` of `(sample, label)`.
        preset: "quick", "paper-pacs", "paper-cifar" or "paper-tau".
        config: A TOML file of settings, which replace the preset's.
        device: By default CUDA, MPS or the CPU, whichever is present first.
        workers: Processes that read the data; by default up to 8 beside a GPU, and else none.
        distributed: Under `torchrun`, share the work. Every process must then make this call.
        out: A folder for the checkpoint. Each level is saved there, and the same call resumes.
        overwrite: Replace SLNP weights, or another unfinished fit, in `out`.
        progress: Show progress and each level's result on standard error.
        **settings: `levels`, `steps`, `seed` and the others of `docs/fitting.md`.

    Returns:
        The transform. Its `origin.report` has each level's target and measured MMD.
    """
    chosen = SLNPSettings.resolve(preset, config, settings)
    team = Team.join(pick_device(device), distributed)
    device, workers = team.device, worker_count(workers, team)
    output = Output(out, "slnp", overwrite, team)
    display = Display(progress and team.leads)
    with stage(device, chosen.seed, "data"):
        samples = load_samples(data, chosen.sample_rate, display.track)
        modality = modality_of(samples, chosen, device)
        chosen = modality.settings
        state, report = output.resume(chosen, samples)
        train, held_out = samples.split(_MOST_HELD_OUT)
        feed = Feed(modality.read, device, workers)
        if samples.rate is None:  # A clip gives another excerpt each time.
            feed.hold(len(samples))
        geometry = measure_classes(samples, train, modality, feed)
        levels = nn.ModuleList(build_level(modality.architecture) for _ in report)
        levels.load_state_dict(state)
    display.say(
        f"Fitting {chosen.levels} level(s) on {team.describe()}: {len(train):,} samples of "
        f"{samples.describe_classes()}, and {len(held_out)} held out"
    )
    if report:
        display.say(f"Resuming with {len(report)} level(s) done")
    targets = thresholds(geometry, chosen.budget, chosen.levels)

    def fitted(index: int) -> tuple[nn.Module, dict[str, float | int]]:
        # Levels are numbered from the weakest, and stored from the strongest as in the paper.
        number, target = chosen.levels - index, targets[index]
        with stage(device, chosen.seed, "level", index):
            level = build_level(modality.architecture).to(device)
            trainer = LevelTrainer(level, target, modality, feed, geometry.bandwidth)
            what = f"level {number}"
            trainer.fit(train, display.track(range(chosen.steps), what.capitalize()), what)
            mmd, content = trainer.measure(held_out)
        line = {"level": number, "target_mmd": target, "measured_mmd": mmd, "content": content}
        return level.cpu(), line

    for indices in team.rounds(range(len(report), chosen.levels)):
        for level, line in team.gather([fitted(index) for index in team.own(indices)]):
            levels.append(level)
            report.append(line)
            output.keep(levels.state_dict(), report)
            display.say(_describe(line))
    _warn(report)
    origin = chosen.origin(samples, size=chosen.size, sample_rate=chosen.sample_rate, report=report)
    transform = SLNPAugment(weights=Weights(levels, modality.architecture, origin))
    output.finish(transform)
    return transform


def _describe(line: dict[str, float | int]) -> str:
    target, measured = line["target_mmd"], line["measured_mmd"]
    return (
        f"Level {line['level']}: target MMD {target:.4f}, measured {measured:.4f} "
        f"({measured / target - 1:+.0%}), content {line['content']:.2f}"
    )


def _warn(report: Report) -> None:
    for line in report:
        error = line["measured_mmd"] / line["target_mmd"] - 1
        if abs(error) > 0.25:
            message = (
                f"Level {line['level']} is off its MMD target by {error:+.0%} on held-out samples. "
                "More samples or steps bring it closer."
            )
            warnings.warn(message, FitWarning, stacklevel=3)
        if line["content"] < 0.5:
            message = (
                f"Level {line['level']} erases content: its views correlate {line['content']:.2f} "
                "with their inputs. Lower the setting `budget`."
            )
            warnings.warn(message, FitWarning, stacklevel=3)
