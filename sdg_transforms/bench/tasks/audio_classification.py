"""Classifying clips of sound."""

from collections.abc import Callable
from typing import ClassVar

from torch import Tensor, nn

from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.base import Sites
from sdg_transforms.bench.tasks.classification import Classification
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.nn.backbones.bcresnet import BCResNet
from sdg_transforms.nn.ops.spectral import LogMel
from sdg_transforms.samples.kinds.base import Format
from sdg_transforms.samples.kinds.waveform import WAVEFORM

#: For each audio backbone, the function that builds its log-mel front end from a sample rate.
AUDIO_BACKBONES: dict[str, Callable[[int], LogMel]] = {
    "bcresnet": LogMel,
    "bcresnet-speech": LogMel.short_time,
}


class AudioClassification(Classification):
    methods: ClassVar = ["none", "gain-noise", "specaugment", "slnp"]
    epochs = 30

    def accepts(self, samples: SampleSet) -> bool:
        return samples.kind is WAVEFORM

    def with_defaults(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        scaled = settings.with_defaults(
            backbone="bcresnet-speech",
            sample_rate=WAVEFORM.default_format(train.extent, train.rate)["sample_rate"],
            clip_seconds=round(min(max(1.3 * train.extent, 0.1), 10), 2),
            batch_size=32,
            learning_rate=0.01,
        )
        if scaled.backbone not in AUDIO_BACKBONES:
            raise ValueError(f"{train.name} holds audio, and the backbone is for images.")
        return scaled

    def example(self, samples: SampleSet, index: int, form: Format) -> Tensor:
        return WAVEFORM.formatted(samples.read(index, None), form, 0.5)

    def feeding(self, train: SampleSet, settings: BenchSettings) -> dict[str, str]:
        return {"padding": "noise"}

    def network(self, settings: BenchSettings, classes: int, pretrained: bool) -> nn.Module:
        assert settings.sample_rate
        return BCResNet(classes, AUDIO_BACKBONES[settings.backbone](settings.sample_rate))

    def sites(self, model: nn.Module, backbone: str) -> Sites:
        return {"spectrogram": {"front_end": 1}, "stages": {f"stages.{n}": 0 for n in range(4)}}
