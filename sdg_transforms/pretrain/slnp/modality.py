"""All that the fit knows of a modality: how to read a batch, and where to measure it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from sdg_transforms.checkpoint.config import SLNPArchitecture
from sdg_transforms.data.samples import Samples
from sdg_transforms.nn.perturbation import unit_level
from sdg_transforms.nn.spectral import LogMel
from sdg_transforms.pretrain.slnp.settings import SLNPSettings

#: Clips are measured at one level, which puts the log-mel floor about 60 dB under their mean.
_MEASURED_RMS = 0.05


@dataclass(frozen=True)
class Modality:
    #: With the defaults that depend on the data filled in.
    settings: SLNPSettings
    architecture: SLNPArchitecture
    #: Sample indices → a batch on the CPU.
    read: Callable[[Tensor], Tensor]
    #: A batch → the maps (B, C, H, W) on which MMD and content are measured.
    features: Callable[[Tensor], Tensor]


def modality_of(samples: Samples, settings: SLNPSettings, device: torch.device) -> Modality:
    if samples.rate is None:
        return _images(samples, settings)
    return _audio(samples, settings, device, samples.rate)


def _images(samples: Samples, settings: SLNPSettings) -> Modality:
    if settings.sample_rate or settings.clip_seconds:
        raise ValueError(
            f"{samples.name} holds images, and the preset or settings are for audio (sample_rate, "
            "clip_seconds). Leave them out."
        )
    size = settings.size or min(max(int(samples.extent), 8), 96)
    settings = settings.with_defaults(size=size)
    return Modality(
        settings,
        _architecture("image", settings),
        read=lambda indices: samples.images(indices, size),
        features=lambda images: images,
    )


def _audio(samples: Samples, settings: SLNPSettings, device: torch.device, native: int) -> Modality:
    if settings.size:
        raise ValueError(
            f"{samples.name} holds audio, and the preset or settings are for images (size). Leave "
            "them out, or use the preset paper-tau."
        )
    rate = settings.sample_rate or min(max(native, 4000), 16000)
    seconds = settings.clip_seconds or round(min(max(samples.extent, 0.1), 1.0), 2)
    settings = settings.with_defaults(
        sample_rate=rate, clip_seconds=seconds, alpha=0.3, level_spread=1.3, budget=0.3
    )
    log_mel = LogMel.short_time(rate).to(device)
    return Modality(
        settings,
        _architecture("audio", settings),
        read=lambda indices: samples.clips(indices, rate, round(seconds * rate)),
        features=lambda clips: log_mel(_MEASURED_RMS * unit_level(clips)[0]),
    )


def _architecture(modality: str, settings: SLNPSettings) -> SLNPArchitecture:
    shared = settings.model_dump(include=set(SLNPArchitecture.model_fields), exclude_none=True)
    return SLNPArchitecture.model_validate(shared | {"modality": modality})
