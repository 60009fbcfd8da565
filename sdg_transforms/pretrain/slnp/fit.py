"""Fit an `SLNPAugment` on images or audio."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._core.messages import warn_of_fit
from sdg_transforms._core.seeding import seeded_stage
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.checkpoint.weights import Weights
from sdg_transforms.data.formats import Format
from sdg_transforms.data.loading import Data
from sdg_transforms.data.manifests import Columns
from sdg_transforms.pretrain.clusters import with_classes
from sdg_transforms.pretrain.loop import Run
from sdg_transforms.pretrain.optimisation import optimizer_step
from sdg_transforms.pretrain.slnp.responses import fit_response_flow, read_responses
from sdg_transforms.pretrain.slnp.settings import SLNPSettings
from sdg_transforms.slnp import mmd
from sdg_transforms.slnp.augment import SLNPAugment, build_level
from sdg_transforms.slnp.perturbation import Perturbation, sample_blend
from sdg_transforms.slnp.speech.channel import ChannelPerturbation

Level = Perturbation | ChannelPerturbation
#: Views whose correlation with their input falls below this are penalised.
_CONTENT_FLOOR = 0.8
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
    spectra = None if responses is None else read_responses(Path(responses).expanduser())
    chosen = chosen if spectra is None else chosen.with_defaults(channel=True)
    run = Run("slnp", chosen, device, workers, distributed, out, overwrite, progress)
    run.read(data, columns=columns, sample_rate=chosen.sample_rate)
    if folder := run.resume("" if spectra is None else spectra.tolist()):
        return SLNPAugment.from_pretrained(folder)
    with run.seeded("data"):
        trainer = LevelTrainer(run, spectra)
    levels = trainer.train()
    for line in run.report:
        _warn_of_bad_level(line)
    origin = run.origin(size=run.settings.size, sample_rate=run.settings.sample_rate)
    weights = Weights(levels, trainer.architecture, origin)
    options: dict[str, Any] = {"clipping": "rescale"} if run.settings.channel else {}
    run.finish(transform := SLNPAugment(weights=weights, sample_rate=run.samples.rate, **options))
    return transform


class LevelTrainer:
    """Train each level of strength to reach its target MMD, which the data's classes set."""

    def __init__(self, run: Run[SLNPSettings], responses: Tensor | None) -> None:
        self.run, self.settings, self.responses = run, run.settings, responses
        settings, form = run.settings, Format.of(run.settings)
        self.architecture = settings.architecture(run.samples.modality)
        #: Computes the feature maps on which MMD and content are measured.
        self.features = form.features(run.device)
        self.samples = with_classes(run.samples, form, run.display.track)
        self.rows, self.held_out = self.samples.split(256)
        self.loader = run.loader(partial(self.samples.batch, form=form))
        if not self.samples.rate:  # Audio is read as a new random excerpt each time.
            self.loader.hold(len(self.samples))
        geometry = self._class_geometry()
        self.bandwidth = geometry.bandwidth
        # ε_max is the paper's limit on the shift. A very small one is mostly sampling error.
        if geometry.epsilon_max < settings.least_budget:
            warn_of_fit(
                "The nearest two classes are hard to tell apart by MMD, so the views' strength is "
                f"set from the least ε_max, {settings.least_budget}, and not from your data. Look "
                "at a preview."
            )
        budget = settings.budget * (1 if run.samples.classes else _CLUSTER_BUDGET)
        largest = budget * max(geometry.epsilon_max, settings.least_budget)
        self.targets = mmd.linear_levels(largest, settings.levels)
        self.levels = nn.ModuleList(build_level(self.architecture) for _ in run.report)
        self.levels.load_state_dict(run.saved)

    def _class_geometry(self) -> mmd.ClassGeometry:
        """Measure the spread of up to 32 classes, and the MMD of the nearest two."""
        groups = [group for group in self.samples.by_class(self.rows) if len(group) >= 2]
        groups = [groups[index] for index in torch.randperm(len(groups))[:32].tolist()]
        indices = torch.cat([group[: 1024 // len(groups)] for group in groups])
        shape = self.features(next(self.loader.stream([indices[:1]]))).shape[1:]
        features = torch.empty(len(indices), *shape, dtype=torch.float16)
        batches = self.loader.stream(indices.split(32))
        for rows, batch in zip(features.split(32), batches, strict=True):
            rows.copy_(self.features(batch))
        return mmd.class_geometry(features, self.samples.labels[indices])

    def train(self) -> nn.ModuleList:
        """Train the remaining levels, which the processes share out, and return all of them."""
        run, processes, count = self.run, self.run.processes, self.settings.levels
        run.display.say(
            f"Fitting {count} level(s) on {processes.describe()}: {len(self.rows):,} samples of "
            f"{self.samples.describe_classes()}, and {len(self.held_out)} held out"
        )
        if run.report:
            run.display.say(f"Resuming with {len(run.report)} level(s) done")
        for indices in processes.rounds(range(len(run.report), count)):
            own = [self.fit_level(index) for index in processes.own(indices)]
            for level, line in processes.gather_objects(own):
                self.levels.append(level)
                run.report.append(line)
                run.save_stage(self.levels.state_dict(), _summary(line))
        return self.levels

    def fit_level(self, index: int) -> tuple[Level, dict[str, float]]:
        """Train one level, calibrate its noise before and after, and measure it."""
        settings = self.settings
        # Levels are numbered from the weakest, and stored from the strongest as in the paper.
        number, target = settings.levels - index, self.targets[index]
        with self.run.seeded("level", index):
            level = build_level(self.architecture)
            responses = self.responses if settings.train_flow else None
            if responses is not None and isinstance(level, ChannelPerturbation):
                fit_response_flow(level.flow, responses)
            level.to(self.run.device).log_gain.requires_grad_(settings.calibrate)
            self._calibrate(level, target, self._some(48))
            if settings.train_flow and isinstance(level, Perturbation):
                self._train_flow(level, target, number)
            self._calibrate(level, target, self._some(256))
            measured, content = self.measure(level, self.held_out)
        line = {"level": number, "target_mmd": target, "measured_mmd": measured, "content": content}
        return level.cpu(), line

    def _some(self, count: int) -> Tensor:
        return self.rows[torch.randperm(len(self.rows))[:count]]

    def _train_flow(self, level: Perturbation, target: float, number: int) -> None:
        settings = self.settings
        optimiser = torch.optim.Adam(level.parameters(), settings.learning_rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)
        batches = [self._some(settings.batch_size) for _ in range(settings.steps)]
        steps = self.run.display.track(range(1, settings.steps + 1), f"Level {number}")
        weights = settings.noise_weight, settings.mmd_weight
        switches = settings.relative_mmd, settings.mean_noise
        for step, batch in zip(steps, self.loader.stream(batches), strict=True):
            inputs, views, epsilon = self._views(level, batch)
            squared_mmd = mmd.paired_mmd_squared(inputs, views.flatten(0, 1), self.bandwidth)
            spread = (views[0] - views[1]).square().flatten(1).sum(1).mean() / self.bandwidth
            loss = mmd.level_loss(epsilon, squared_mmd, target, *weights, *switches)
            loss = loss - settings.diversity_weight * ((spread + 1e-8).log() + level.entropy())
            lost = (_CONTENT_FLOOR - _correlation(inputs, views)).relu().mean()
            loss = loss + settings.content_weight * lost
            optimizer_step(loss, optimiser, settings.clip, f"level {number}, step {step},")
            schedule.step()

    def _views(self, level: Level, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the features (B, ...) of a batch and (2, B, ...) of two views, and their noise ε.

        Opposite draws, δ and −δ, cancel the sampling error that would swamp a weak level's MMD.
        """
        noise = level.draw(batch)
        blend = sample_blend(self.settings.min_blend, len(batch)).to(batch.device)
        blend = blend if self.settings.blend_in_fit else torch.ones_like(blend)
        noise = torch.cat([noise, -noise if self.settings.antithetic else level.draw(batch)])
        views, epsilon = level(torch.cat([batch, batch]), noise, blend.repeat(2))
        return self.features(batch), self.features(views).unflatten(0, (2, -1)), epsilon

    @torch.no_grad()
    def measure(self, level: Level, indices: Tensor) -> tuple[float, float]:
        """Measure the MMD between samples and their views, and their mean correlation."""
        squares, contents = [], []
        for group in indices.tensor_split(math.ceil(len(indices) / 128)):
            chunks = [self._views(level, batch) for batch in self.loader.stream(group.split(8))]
            inputs = torch.cat([chunk[0] for chunk in chunks])
            views = torch.cat([chunk[1] for chunk in chunks], dim=1)
            squares.append(mmd.paired_mmd_squared(inputs, views.flatten(0, 1), self.bandwidth))
            contents.append(_correlation(inputs, views).mean())
        square, content = torch.stack(squares).mean(), torch.stack(contents).mean()
        return square.clamp(min=0).sqrt().item(), content.item()

    @torch.no_grad()
    def _calibrate(self, level: Level, target: float, indices: Tensor) -> None:
        """Find the gain that meets the target, by secant steps on log MMD against log gain."""
        slope, last = 1.5, None
        for _ in range(8 if self.settings.calibrate else 0):
            with seeded_stage(self.run.device, torch.initial_seed()):  # Always the same noise.
                error = math.log(max(self.measure(level, indices)[0] / target, 0.05))
            if abs(error) < 0.03 or not math.isfinite(error):
                return
            if last:
                slope = min(max((error - last[0]) / last[1], 0.5), 2.5)
            step = min(max(-error / slope, -1.5), 1.0)
            level.log_gain.add_(step).clamp_(-12, 5)
            last = error, step


def _correlation(inputs: Tensor, views: Tensor) -> Tensor:
    """Correlate inputs (B, C, H, W) with V augmented copies (V, B, C, H, W), giving (V, B)."""
    inputs, views = ((x - x.mean((-2, -1), keepdim=True)).flatten(-3) for x in (inputs, views))
    return torch.cosine_similarity(inputs, views, dim=-1)


def _summary(line: dict[str, float]) -> str:
    target, measured = line["target_mmd"], line["measured_mmd"]
    return (
        f"Level {line['level']}: target MMD {target:.4f}, measured {measured:.4f} "
        f"({measured / target - 1:+.0%}), content {line['content']:.2f}"
    )


def _warn_of_bad_level(line: dict[str, float]) -> None:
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
