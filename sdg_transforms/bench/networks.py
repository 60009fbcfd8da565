"""The classifier of a run, with the layers that its method inserts."""

from collections import defaultdict
from collections.abc import Callable
from typing import Literal

import torch
from torch import nn

from sdg_transforms.bench.settings import AUDIO_BACKBONES, BenchSettings
from sdg_transforms.nn import BCResNet, LeNet, LogMel, WideResNet, insert_after
from sdg_transforms.pretrain.backbones import ImageNetwork

Site = Literal["style", "early", "spectrogram", "stages"]
#: Where a layer goes, and how to make it for a number of channels.
Insertion = tuple[Site, Callable[[int], nn.Module]]


def build_network(
    settings: BenchSettings, classes: int, insertions: list[Insertion], pretrained: bool = True
) -> nn.Module:
    model = _plain(settings, classes, pretrained and settings.pretrained)
    layers = defaultdict(list)
    for site, make in insertions:
        for name, channels in _sites(model, settings.backbone)[site].items():
            layers[name].append(make(channels))
    for name, inserted in layers.items():
        insert_after(model, name, nn.Sequential(*inserted))
    return model


def _plain(settings: BenchSettings, classes: int, pretrained: bool) -> nn.Module:
    if settings.backbone in AUDIO_BACKBONES:
        assert settings.sample_rate
        front_end = LogMel if settings.backbone == "bcresnet" else LogMel.short_time
        return BCResNet(classes, front_end(settings.sample_rate))
    assert settings.size
    model = ImageNetwork(settings.backbone, classes, settings.size, pretrained)
    model.to(memory_format=torch.channels_last)
    if settings.size <= 96 and (last := getattr(model.backbone, "layer4", None)):
        # On maps of up to 3×3, a CPU spends most of a channels-last step on reordering the weights.
        last.to(memory_format=torch.contiguous_format)
        last.register_forward_pre_hook(lambda _, given: given[0].contiguous())
    return model


def _sites(model: nn.Module, name: str) -> dict[Site, dict[str, int]]:
    """The layers after which each site lies, with their channels."""
    if isinstance(model, BCResNet):
        return {"spectrogram": {"front_end": 1}, "stages": {f"stages.{n}": 0 for n in range(4)}}
    backbone = model.get_submodule("backbone")
    if isinstance(backbone, LeNet):
        style, early = "conv1", ["conv1", "conv2"]
    elif isinstance(backbone, WideResNet):
        style, early = "block1", ["block1", "block2"]
    elif hasattr(backbone, "layer2"):
        style, early = "layer2", ["layer1", "layer2"]
    else:
        raise ValueError(
            f"MixStyle and destylization have no defined place in {name}. Use a ResNet, a "
            "WideResNet or LeNet as the backbone, or leave those methods out."
        )

    def channels(layer: str) -> int:
        modules = backbone.get_submodule(layer).modules()
        return [x.out_channels for x in modules if isinstance(x, nn.Conv2d)][-1]

    return {
        "style": {f"backbone.{style}": channels(style)},
        "early": {f"backbone.{layer}": channels(layer) for layer in early},
    }
