"""`fit_slnp`: from data to an `SLNPAugment`."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from sdg_transforms._core.messages import FitWarning
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.data.loading import Data, load_samples
from sdg_transforms.data.manifests import Columns
from sdg_transforms.nn.slnp.channel import ChannelPerturbation
from sdg_transforms.pretrain.clusters import with_classes
from sdg_transforms.pretrain.slnp.budget import measure_classes, thresholds
from sdg_transforms.pretrain.slnp.level import LevelTrainer
from sdg_transforms.pretrain.slnp.responses import fit_response_flow, read_responses
from sdg_transforms.pretrain.slnp.settings import SLNPSettings
from sdg_transforms.samples.kinds.base import Format
from sdg_transforms.training.batches import BatchLoader, worker_count
from sdg_transforms.training.devices import pick_device, seeded_stage
from sdg_transforms.training.processes import ProcessGroup
from sdg_transforms.training.progress import Progress
from sdg_transforms.training.resuming import FitFolder, FitReport
from sdg_transforms.transforms.slnp import SLNPAugment, build_level
from sdg_transforms.transforms.weights import Weights

_MOST_HELD_OUT = 256
#: Clusters are chosen to lie apart, and so overstate the distance between real classes.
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
    """Fit one flow for each MMD threshold, on images or audio.

    Args:
        data: A folder, a manifest or a `Dataset`, with or without classes.
        preset: "quick", "paper-pacs", "paper-cifar" or "paper-tau".
        config: A TOML file of settings, which replace the preset's.
        columns: A manifest's columns that lack their usual names, as in `{"label": "diagnosis"}`.
        responses: A folder of microphones' impulse responses. The flow is then fitted to them, and
            the latent is a recording channel, as in `speech-v2`.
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
    real = None if responses is None else read_responses(Path(responses).expanduser())
    chosen = chosen if real is None else chosen.with_defaults(channel=True)
    processes = ProcessGroup.join(pick_device(device), distributed)
    device, workers = processes.device, worker_count(workers, processes)
    output = FitFolder(out, "slnp", overwrite, processes)
    display = Progress(progress and processes.is_main)
    with seeded_stage(device, chosen.seed, "data"):
        samples = chosen.visible(load_samples(data, chosen.sample_rate, display.track, columns))
        chosen = chosen.for_data(samples)
        architecture, form = chosen.architecture(samples.kind.name), Format.of(chosen)
        features = samples.kind.features(form, device)
        state, report = output.resume(chosen, samples, real)
        if output.is_done and output.folder:
            display.say(f"Already done: {output.folder} holds this very fit.")
            return SLNPAugment.from_pretrained(output.folder)
        budget = chosen.budget * (1 if samples.classes else _CLUSTER_BUDGET)
        samples = with_classes(samples, form, display.track)
        train, held_out = samples.split(_MOST_HELD_OUT)
        loader = BatchLoader(partial(samples.batch, form=form), device, workers)
        if not samples.kind.excerpted:
            loader.hold(len(samples))
        geometry = measure_classes(samples, train, features, loader)
        levels = nn.ModuleList(build_level(architecture) for _ in report)
        levels.load_state_dict(state)
    display.say(
        f"Fitting {chosen.levels} level(s) on {processes.describe()}: {len(train):,} samples of "
        f"{samples.describe_classes()}, and {len(held_out)} held out"
    )
    if report:
        display.say(f"Resuming with {len(report)} level(s) done")
    targets = thresholds(geometry, budget, chosen.levels, chosen.least_budget)

    def fitted(index: int) -> tuple[nn.Module, dict[str, float | int]]:
        # Levels are numbered from the weakest, and stored from the strongest as in the paper.
        number, target = chosen.levels - index, targets[index]
        with seeded_stage(device, chosen.seed, "level", index):
            level = build_level(architecture)
            if isinstance(level, ChannelPerturbation) and real is not None and chosen.train_flow:
                fit_response_flow(level.flow, real)
            level.to(device)
            trainer = LevelTrainer(level, target, chosen, features, loader, geometry.bandwidth)
            what = f"level {number}"
            trainer.fit(train, display.track(range(chosen.steps), what.capitalize()), what)
            mmd, content = trainer.measure(held_out)
        line = {"level": number, "target_mmd": target, "measured_mmd": mmd, "content": content}
        return level.cpu(), line

    for indices in processes.rounds(range(len(report), chosen.levels)):
        for level, line in processes.gather_objects(
            [fitted(index) for index in processes.own(indices)]
        ):
            levels.append(level)
            report.append(line)
            output.keep(levels.state_dict(), report)
            display.say(_describe(line))
    _warn(report)
    origin = chosen.origin(
        samples,
        size=chosen.size,
        sample_rate=chosen.sample_rate,
        report=report,
        fit_digest=output.digest,
    )
    weights = Weights(levels, architecture, origin)
    transform = SLNPAugment(weights=weights, clipping="rescale" if chosen.channel else None)
    output.finish(transform)
    return transform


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
            message = (
                f"Level {line['level']} is off its MMD target by {error:+.0%} on held-out samples. "
                "More samples or steps bring it closer. Look at a preview."
            )
            warnings.warn(message, FitWarning, stacklevel=3)
        if line["content"] < 0.5:
            message = (
                f"Level {line['level']} erases content: its views correlate {line['content']:.2f} "
                "with their inputs. Lower the setting `budget`."
            )
            warnings.warn(message, FitWarning, stacklevel=3)
