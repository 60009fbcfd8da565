"""Train one SLNP level to reach its MMD threshold."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from sdg_transforms._core.seeding import seeded_stage
from sdg_transforms.data.formats import Tensors
from sdg_transforms.pretrain.batches import BatchLoader
from sdg_transforms.pretrain.optimisation import optimizer_step
from sdg_transforms.pretrain.slnp.settings import SLNPSettings
from sdg_transforms.slnp.mmd import level_loss, paired_mmd_squared
from sdg_transforms.slnp.perturbation import Perturbation, sample_blend
from sdg_transforms.slnp.speech.channel import ChannelPerturbation

#: Views whose correlation with their input falls below this are penalised.
_CONTENT_FLOOR = 0.8
_MEASURING_BATCH = 128
_CALIBRATION_SAMPLES = 256


class Measurement(NamedTuple):
    mmd: float
    #: The mean correlation of a view with its input.
    content: float


@dataclass(frozen=True)
class LevelTrainer:
    level: Perturbation | ChannelPerturbation
    target: float
    settings: SLNPSettings
    #: Computes the feature maps on which MMD and content are measured.
    features: Tensors
    loader: BatchLoader
    bandwidth: float

    def fit(self, train: Tensor, steps: Iterable[int], what: str) -> None:
        """Train the flow on the sample indices `train`, and calibrate its noise before and after."""
        settings = self.settings
        self.level.log_gain.requires_grad_(settings.calibrate)
        self._calibrate(_distinct(train, 48))
        optimiser = torch.optim.Adam(self.level.parameters(), settings.learning_rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)
        # A channel level's flow is fitted to impulse responses instead.
        if settings.train_flow and not settings.channel:
            batches = [_distinct(train, settings.batch_size) for _ in range(settings.steps)]
            for step, batch in zip(steps, self.loader.stream(batches), strict=True):
                optimizer_step(
                    self._loss(batch),
                    optimiser,
                    settings.clip or math.inf,
                    f"{what}, step {step + 1},",
                )
                schedule.step()
        self._calibrate(_distinct(train, _CALIBRATION_SAMPLES))

    @torch.no_grad()
    def measure(self, indices: Tensor) -> Measurement:
        squares, contents = [], []
        for group in indices.tensor_split(-(-len(indices) // _MEASURING_BATCH)):
            chunks = [self._views(batch) for batch in self.loader.stream(group.split(8))]
            inputs = torch.cat([chunk[0] for chunk in chunks])
            views = torch.cat([chunk[1] for chunk in chunks], dim=1)
            squares.append(paired_mmd_squared(inputs, views.flatten(0, 1), self.bandwidth))
            contents.append(_correlation(inputs, views).mean())
        square, content = torch.stack(squares).mean(), torch.stack(contents).mean()
        return Measurement(square.clamp(min=0).sqrt().item(), content.item())

    def _views(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the features (B, ...) of a batch and (2, B, ...) of two views, and their noise ε.

        Opposite draws, δ and −δ, cancel the sampling error that would swamp a weak level's MMD.
        """
        noise = self.level.draw(batch)
        blend = sample_blend(self.settings.min_blend, len(batch)).to(batch.device)
        blend = blend if self.settings.blend_in_fit else torch.ones_like(blend)
        other = -noise if self.settings.antithetic else self.level.draw(batch)
        views, epsilon = self.level(
            torch.cat([batch, batch]), torch.cat([noise, other]), blend.repeat(2)
        )
        return self.features(batch), self.features(views).unflatten(0, (2, -1)), epsilon

    def _loss(self, batch: Tensor) -> Tensor:
        settings = self.settings
        assert isinstance(self.level, Perturbation)
        inputs, views, epsilon = self._views(batch)
        squared_mmd = paired_mmd_squared(inputs, views.flatten(0, 1), self.bandwidth)
        spread = (views[0] - views[1]).square().flatten(1).sum(1).mean() / self.bandwidth
        return (
            level_loss(
                epsilon,
                squared_mmd,
                self.target,
                settings.noise_weight,
                settings.mmd_weight,
                settings.relative_mmd,
                settings.mean_noise,
            )
            - settings.diversity_weight * ((spread + 1e-8).log() + self.level.entropy())
            + settings.content_weight * (_CONTENT_FLOOR - _correlation(inputs, views)).relu().mean()
        )

    @torch.no_grad()
    def _calibrate(self, indices: Tensor) -> None:
        """Find the gain that meets the target, by secant steps on log MMD against log gain."""
        slope, last = 1.5, None
        for _ in range(8 if self.settings.calibrate else 0):
            # Every measurement gets the same noise.
            with seeded_stage(self.level.log_gain.device, torch.initial_seed()):
                error = math.log(max(self.measure(indices).mmd / self.target, 0.05))
            if abs(error) < 0.03 or not math.isfinite(error):
                return
            if last:
                slope = min(max((error - last[0]) / last[1], 0.5), 2.5)
            step = min(max(-error / slope, -1.5), 1.0)
            self.level.log_gain.add_(step).clamp_(-12, 5)
            last = error, step


def _distinct(indices: Tensor, count: int) -> Tensor:
    return indices[torch.randperm(len(indices))[:count]]


def _correlation(inputs: Tensor, views: Tensor) -> Tensor:
    """Correlate inputs (B, C, H, W) with V augmented copies (V, B, C, H, W), giving (V, B)."""
    inputs, views = ((x - x.mean((-2, -1), keepdim=True)).flatten(-3) for x in (inputs, views))
    return torch.cosine_similarity(inputs, views, dim=-1)
