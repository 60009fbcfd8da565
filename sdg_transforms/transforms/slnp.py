"""Stochastic latent noise perturbation of images and waveforms."""

from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._core.options import PerChannel, integer
from sdg_transforms.checkpoint.config import SLNPArchitecture
from sdg_transforms.nn.slnp.envelope import EnvelopePerturbation
from sdg_transforms.nn.slnp.perturbation import (
    ImagePerturbation,
    Perturbation,
    WaveformPerturbation,
)
from sdg_transforms.nn.slnp.pyramid import PyramidPerturbation
from sdg_transforms.samples.kinds import KINDS, check_option
from sdg_transforms.samples.kinds.base import SampleKind
from sdg_transforms.transforms.appearance import AppearanceTransform
from sdg_transforms.transforms.base import Params
from sdg_transforms.transforms.weights import Weights

#: Each modality's level as published, and its multi-scale one with the fields that it also takes.
_LEVELS: dict[str, tuple[Any, Any, set[str]]] = {
    "image": (ImagePerturbation, PyramidPerturbation, {"size"}),
    "audio": (WaveformPerturbation, EnvelopePerturbation, {"sample_rate", "level_spread"}),
}


def build_level(architecture: SLNPArchitecture) -> Perturbation:
    published, multiscale, own = _LEVELS[architecture.modality]
    shared = {"layers", "width", "max_log_scale", "alpha", "bound"}
    if architecture.multiscale:
        return multiscale(**architecture.model_dump(include=shared | own))
    return published(**architecture.model_dump(include=shared))


def draw_blend(least: float, count: int) -> Tensor:
    return torch.empty(count, dtype=torch.float32).uniform_(least, 1)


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
        if weights is None:
            raise self._needs_weights()
        if mean is not None:
            check_option(self._sample_kind, "mean")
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
        if value is not None:
            check_option(self._sample_kind, "sample_rate")
        self._sample_rate = None if value is None else integer("sample_rate", value, 4000, 192_000)

    @property
    def _sample_kind(self) -> SampleKind:
        return KINDS[self.modality]

    def _draw(self, count: int) -> dict[str, Tensor]:
        architecture = self.weights.architecture
        return {
            "level": torch.randint(architecture.levels, (count,)),  # 0 is the strongest.
            "blend": draw_blend(architecture.min_blend, count),
            "seed": torch.randint(2**62, (count,)),
        }

    def _group_numbers(self, params: Params) -> Tensor:
        return params["level"]

    def _augment(self, samples: Tensor, params: dict[str, Tensor]) -> Tensor:
        level = self.weights.on(samples.device)[int(params["level"][0])]
        blend = params["blend"].to(samples.device, non_blocking=True)
        fitted_rate = self.weights.architecture.sample_rate
        rate_ratio = (self.sample_rate or fitted_rate) / fitted_rate
        return level.augment(samples, params["seed"], blend, self.strength, rate_ratio)
