"""Stochastic latent noise perturbation of images and waveforms."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._resampling import resample
from sdg_transforms.checkpoint.config import SLNPArchitecture
from sdg_transforms.nn.envelope import EnvelopePerturbation
from sdg_transforms.nn.noise import seeded_noise
from sdg_transforms.nn.perturbation import ImagePerturbation, Perturbation, WaveformPerturbation
from sdg_transforms.nn.pyramid import PyramidPerturbation
from sdg_transforms.transforms.appearance import AppearanceTransform
from sdg_transforms.transforms.base import Params
from sdg_transforms.transforms.image_batch import ImageBatch
from sdg_transforms.transforms.options import PerChannel, integer
from sdg_transforms.transforms.waveform_batch import WaveformBatch, find_waveform
from sdg_transforms.transforms.weights import Weights


def build_level(architecture: SLNPArchitecture) -> Perturbation:
    flow = architecture.model_dump(include={"layers", "width", "max_log_scale", "alpha", "bound"})
    audio = architecture.modality == "audio"
    if not architecture.multiscale:
        return WaveformPerturbation(**flow) if audio else ImagePerturbation(**flow)
    if audio:
        return EnvelopePerturbation(architecture.sample_rate, architecture.level_spread, **flow)
    return PyramidPerturbation(architecture.size, **flow)


def draw_blend(architecture: SLNPArchitecture, count: int) -> Tensor:
    return torch.empty(count, dtype=torch.float32).uniform_(architecture.min_blend, 1)


class SLNPAugment(AppearanceTransform):
    """Encodes a sample with a fitted flow, adds noise to the latent, and decodes it.

    Each sample draws its own level, noise and blend with its input. The weights say whether it
    takes images or waveforms. Get one from `from_pretrained` or `fit_slnp`.

    Args:
        p: The probability that a sample is transformed.
        strength: Scales the step in latent space.
        mean, std: Those of a `Normalize` that comes before this transform.
        sample_rate: The waveforms' rate, if it is not the one that the weights were fitted at.
    """

    kind = "slnp"

    def __init__(
        self,
        *,
        weights: Weights[SLNPArchitecture] | None = None,
        p: float = 1.0,
        strength: float = 1.0,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        sample_rate: int | None = None,
    ) -> None:
        super().__init__(weights, p, strength, mean, std)
        if self.modality == "audio" and mean is not None:
            raise ValueError("mean= and std= are for images, and these weights are for audio.")
        self.sample_rate = sample_rate

    @staticmethod
    def build_network(architecture: SLNPArchitecture) -> nn.Module:
        return nn.ModuleList(build_level(architecture) for _ in range(architecture.levels))

    @property
    def modality(self) -> str:
        """Either "image" or "audio"."""
        return self.weights.architecture.modality

    @property
    def sample_rate(self) -> int | None:
        return self._sample_rate

    @sample_rate.setter
    def sample_rate(self, value: int | None) -> None:
        if value is not None and self.modality != "audio":
            raise ValueError("sample_rate= is for audio, and these weights are for images.")
        self._sample_rate = None if value is None else integer("sample_rate", value, 4000, 192_000)

    def _targets(self, inputs: list[Any]) -> list[bool]:
        return find_waveform(inputs) if self.modality == "audio" else super()._targets(inputs)

    def _batch(self, inpt: Any) -> ImageBatch | WaveformBatch:
        return WaveformBatch(inpt) if self.modality == "audio" else super()._batch(inpt)

    def _count(self, inpt: Any) -> int:
        return (
            len(WaveformBatch(inpt).samples) if self.modality == "audio" else super()._count(inpt)
        )

    def _draw(self, count: int) -> dict[str, Tensor]:
        architecture = self.weights.architecture
        return {
            "level": torch.randint(architecture.levels, (count,)),  # 0 is the strongest.
            "blend": draw_blend(architecture, count),
            "seed": torch.randint(2**62, (count,)),
        }

    def _kinds(self, params: Params, device: torch.device) -> Tensor:
        return params["level"]

    def _augment(self, samples: Tensor, params: dict[str, Tensor]) -> Tensor:
        level = self.weights.on(samples.device)[int(params["level"][0])]
        perturb = self._waveforms if self.modality == "audio" else self._images
        blend = params["blend"].to(samples.device, non_blocking=True)
        return perturb(level, samples, params["seed"], blend)

    def _images(self, level: Perturbation, clips: Tensor, seeds: Tensor, blend: Tensor) -> Tensor:
        frames = clips.shape[1]
        noise, blend = (
            x[:, None].expand(-1, frames, *x.shape[1:]).flatten(0, 1)
            for x in (_noise(level, clips[:, 0], seeds), blend)
        )
        views, _ = level(clips.flatten(0, 1), noise, blend, self.strength)
        return views.reshape(clips.shape)

    def _waveforms(
        self, level: Perturbation, clips: Tensor, seeds: Tensor, blend: Tensor
    ) -> Tensor:
        fitted_rate = self.weights.architecture.sample_rate
        rate = self.sample_rate or fitted_rate
        if isinstance(level, EnvelopePerturbation):
            level, fitted_rate = level.at_rate(rate), rate
        # A waveform flow runs at its fitted rate. Only the change is resampled, so no band is lost.
        length = clips.shape[-1]
        fitted = resample(clips, max(round(length * fitted_rate / rate), 1))
        views, _ = level(fitted, _noise(level, fitted, seeds), blend, self.strength)
        return views if fitted is clips else clips + resample(views - fitted, length)


def _noise(level: Perturbation, batch: Tensor, seeds: Tensor) -> Tensor:
    shape = level.noise_shape(batch.shape[1:])
    return seeded_noise(seeds, math.prod(shape), batch.device).unflatten(1, tuple(shape))
