"""Build a run's network, with the layers that its method inserts."""

from collections import defaultdict
from collections.abc import Callable

import torch
from torch import nn

from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.bench.tasks.base import Site, Task
from sdg_transforms.bench.unet import UNet
from sdg_transforms.pretrain.backbones import ImageNetwork, mixes_precision
from sdg_transforms.slnp.norms import insert_after

#: Where a layer goes, and how to make it for a number of channels.
Insertion = tuple[Site, Callable[[int], nn.Module]]


def build_network(
    task: Task,
    settings: BenchSettings,
    classes: int,
    insertions: list[Insertion],
    pretrained: bool = True,
) -> nn.Module:
    model = task.network(settings, classes, pretrained and settings.pretrained)
    layers = defaultdict(list)
    for site, make in insertions:
        for name, channels in task.sites(model, settings.backbone)[site].items():
            layers[name].append(make(channels))
    for name, inserted in layers.items():
        insert_after(model, name, nn.Sequential(*inserted))
    return model


def on_device(model: nn.Module, settings: BenchSettings, device: torch.device) -> nn.Module:
    """Move the model to the device, and turn mixed precision on or off as the settings ask."""
    if isinstance(model, ImageNetwork | UNet):
        # A CPU without these instructions emulates bfloat16, many times slower than float32.
        emulated = device.type == "cpu" and not torch.cpu._is_avx512_bf16_supported()
        model.mixed = mixes_precision(settings.mixed_precision, device) and not emulated
    return model.to(device)
