"""Classify images or clips: train with cross-entropy, and score accuracy."""

import re
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.files import memory_mapped
from sdg_transforms._core.waveforms import LogMel
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.training import LabelledTensors, Score, Sites, Task
from sdg_transforms.data.dataset import SMALL_SIDE, Format, SampleSet, classifier_side
from sdg_transforms.geada.classifiers import LeNet, WideResNet
from sdg_transforms.pretrain.networks import ImageNetwork
from sdg_transforms.slnp.bcresnet import BCResNet

#: For each audio backbone, the function that builds its log-mel front end from a sample rate.
_FRONT_ENDS: dict[str, Any] = {"bcresnet": LogMel, "bcresnet-speech": LogMel.short_time}
_LARGE_IMAGES = {"backbone": "resnet18.a1_in1k", "batch_size": 32, "learning_rate": 0.001}
_AUDIO = {"backbone": "bcresnet-speech", "batch_size": 32, "learning_rate": 0.01}


class Classification(Task):
    def load(self, samples: SampleSet, settings: BenchSettings) -> LabelledTensors:
        form = Format.of(settings)

        def read(index: int) -> Tensor:
            x = form.apply(samples.read(index, form.size), 0.5)
            return x if samples.rate else (255 * x).round().byte()

        store = memory_mapped(read(n).numpy().tobytes() for n in range(len(samples)))
        inputs = torch.from_numpy(store).view((first := read(0)).dtype)
        return LabelledTensors(inputs.view(-1, *first.shape), samples.labels)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets)

    @torch.no_grad()
    def score(self, model: nn.Module, data: LabelledTensors) -> Score:
        device = next(model.eval().parameters()).device
        batches = (data.batch(rows, device) for rows in torch.arange(len(data)).split(64))
        correct = sum((model(x).argmax(1) == labels).sum() for x, labels in batches)
        return Score(100 * float(correct) / len(data))


class ImageClassification(Classification):
    methods: ClassVar = ["none", "trivialaugment", "randconv", "stylemod:weights=general-v2"]
    epochs = 8

    def with_defaults(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        if settings.backbone in _FRONT_ENDS:
            raise ValueError(f"{train.name} holds images, and the backbone is for audio.")
        size = settings.size or classifier_side(train.extent)
        large = _LARGE_IMAGES | {"base": "crop+flip"} if size > SMALL_SIDE else {}
        return settings.with_defaults(size=size, **large)

    def stored(self, train: SampleSet, settings: BenchSettings) -> BenchSettings:
        """Store images at up to twice the size for a crop, which would be blurred by enlarging."""
        if not (settings.size and re.match(r"\s*crop\b", settings.base)):
            return settings
        side = min(max(int(train.extent), settings.size), 2 * settings.size)
        return settings.model_copy(update={"size": side})

    def network(self, settings: BenchSettings, classes: int, pretrained: bool) -> nn.Module:
        assert settings.size
        model = ImageNetwork(settings.backbone, classes, settings.size, pretrained)
        return model.to(memory_format=torch.channels_last)

    def sites(self, model: nn.Module, backbone: str) -> Sites:
        network = model.get_submodule("backbone")
        if isinstance(network, LeNet):
            style, early = "conv1", ["conv1", "conv2"]
        elif isinstance(network, WideResNet):
            style, early = "block1", ["block1", "block2"]
        elif hasattr(network, "layer2"):
            style, early = "layer2", ["layer1", "layer2"]
        else:
            fix = "Use a ResNet, a WideResNet or LeNet as the backbone, or leave those methods out."
            raise ValueError(f"MixStyle and destylization have no place in {backbone}. {fix}")

        def site(*layers: str) -> dict[str, int]:
            inside = ((name, x) for name in layers for x in network.get_submodule(name).modules())
            return {f"backbone.{n}": x.out_channels for n, x in inside if isinstance(x, nn.Conv2d)}

        return {"style": site(style), "early": site(*early)}


class AudioClassification(Classification):
    methods: ClassVar = ["none", "gain-noise", "specaugment", "slnp:weights=speech-v3"]
    epochs = 30
    feeding: ClassVar = {"padding": "noise"}

    def with_defaults(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        rate = Format.usual(train.extent, train.rate).sample_rate
        seconds = round(min(max(1.3 * train.extent, 0.1), 10), 2)
        scaled = settings.with_defaults(sample_rate=rate, clip_seconds=seconds, **_AUDIO)
        if scaled.backbone not in _FRONT_ENDS:
            raise ValueError(f"{train.name} holds audio, and the backbone is for images.")
        return scaled

    def network(self, settings: BenchSettings, classes: int, pretrained: bool) -> nn.Module:
        return BCResNet(classes, _FRONT_ENDS[settings.backbone](settings.sample_rate))

    def sites(self, model: nn.Module, backbone: str) -> Sites:
        return {"spectrogram": {"front_end": 1}, "stages": {f"stages.{n}": 0 for n in range(4)}}
