"""Classifying images."""

import re
from typing import ClassVar

import torch
from torch import Tensor, nn

from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.audio_classification import AUDIO_BACKBONES
from sdg_transforms.bench.tasks.base import Sites
from sdg_transforms.bench.tasks.classification import Classification, LabelledTensors
from sdg_transforms.data.dataset import SampleSet
from sdg_transforms.nn.backbones.lenet import LeNet
from sdg_transforms.nn.backbones.small_maps import use_matrix_products
from sdg_transforms.nn.backbones.wideresnet import WideResNet
from sdg_transforms.samples.kinds.base import Format
from sdg_transforms.samples.kinds.image import IMAGE, SMALL_SIDE, classifier_side
from sdg_transforms.samples.values import from_float
from sdg_transforms.training.backbones import ImageNetwork

_LARGE_IMAGES = {
    "backbone": "resnet18.a1_in1k",
    "batch_size": 32,
    "learning_rate": 0.001,
    "base": "crop+flip",
}


class ImageClassification(Classification):
    methods: ClassVar = ["none", "trivialaugment", "randconv", "slnp", "stylemod"]
    epochs = 8

    def accepts(self, samples: SampleSet) -> bool:
        return samples.kind is IMAGE

    def with_defaults(self, settings: BenchSettings, train: SampleSet) -> BenchSettings:
        if settings.backbone in AUDIO_BACKBONES:
            raise ValueError(f"{train.name} holds images, and the backbone is for audio.")
        size = settings.size or classifier_side(train.extent)
        return settings.with_defaults(size=size, **(_LARGE_IMAGES if size > SMALL_SIDE else {}))

    def example(self, samples: SampleSet, index: int, form: Format) -> Tensor:
        image = IMAGE.formatted(samples.read(index, form.size), form)
        return from_float(image, torch.uint8)

    def load_training(self, samples: SampleSet, settings: BenchSettings) -> LabelledTensors:
        return self.load(samples, settings.model_copy(update={"size": _side(samples, settings)}))

    def feeding(self, train: SampleSet, settings: BenchSettings) -> dict[str, str]:
        side = _side(train, settings)
        return {} if side == settings.size else {"cropped from": f"{side} px"}

    def network(self, settings: BenchSettings, classes: int, pretrained: bool) -> nn.Module:
        assert settings.size
        model = ImageNetwork(settings.backbone, classes, settings.size, pretrained)
        model.to(memory_format=torch.channels_last)
        use_matrix_products(model)
        return model

    def sites(self, model: nn.Module, backbone: str) -> Sites:
        network = model.get_submodule("backbone")
        if isinstance(network, LeNet):
            style, early = "conv1", ["conv1", "conv2"]
        elif isinstance(network, WideResNet):
            style, early = "block1", ["block1", "block2"]
        elif hasattr(network, "layer2"):
            style, early = "layer2", ["layer1", "layer2"]
        else:
            raise ValueError(
                f"MixStyle and destylization have no defined place in {backbone}. Use a ResNet, "
                "a WideResNet or LeNet as the backbone, or leave those methods out."
            )

        def channels(layer: str) -> int:
            modules = network.get_submodule(layer).modules()
            return [x.out_channels for x in modules if isinstance(x, nn.Conv2d)][-1]

        return {
            "style": {f"backbone.{style}": channels(style)},
            "early": {f"backbone.{layer}": channels(layer) for layer in early},
        }


def _side(train: SampleSet, settings: BenchSettings) -> int:
    """Choose the side at which training images are stored.

    If the base augmentation starts with a crop, that is up to twice the network's. A crop that had
    to be enlarged would be blurrier than any test image.
    """
    assert settings.size
    if not re.match(r"\s*crop\b", settings.base):
        return settings.size
    return min(max(int(train.extent), settings.size), 2 * settings.size)
