"""GEADA's projector: a backbone onto the unit sphere, and a centroid head."""

import re
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._messages import unknown
from sdg_transforms.checkpoint.config import ClassifierArchitecture
from sdg_transforms.checkpoint.source import Source, open_checkpoint
from sdg_transforms.checkpoint.tensors import load_network
from sdg_transforms.nn.backbones import LeNet, WideResNet
from sdg_transforms.nn.losses import CentroidHead

_EMBEDDING = 128
_LENETS = {"lenet": 64, "lenet-half": 32}
_WRN = re.compile(r"wrn-(\d+)-(\d+)")


def is_timm(backbone: str) -> bool:
    return backbone not in _LENETS and not _WRN.fullmatch(backbone)


class Classifier(nn.Module):
    """RGB floats in [0, 1], (B, 3, size, size) → logits over `classes`. It normalises by itself."""

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: ClassifierArchitecture, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.classes = architecture.classes
        self.size = architecture.size
        self.backbone = _backbone(architecture.backbone, architecture.size, pretrained)
        self.head = CentroidHead(_EMBEDDING, len(self.classes))
        expected = getattr(self.backbone, "pretrained_cfg", {})
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(expected.get(name, [0.5] * 3)).view(3, 1, 1))

    def embed(self, images: Tensor) -> Tensor:
        """Unit vectors: (..., 3, H, W) → (..., 128)."""
        batch = (images.reshape(-1, *images.shape[-3:]) - self.mean) / self.std
        embeddings = self.backbone(batch.contiguous(memory_format=torch.channels_last))
        return F.normalize(embeddings, dim=1).unflatten(0, images.shape[:-3])

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.embed(images)) / self.architecture.temperature


def load_classifier(source: Source, *, revision: str | None = None) -> Classifier:
    """The classifier of a GEADA fit, from its folder or hub id, in eval mode on the CPU."""
    checkpoint = open_checkpoint(source, revision)
    part = checkpoint.part("classifier")
    architecture = part.architecture
    assert isinstance(architecture, ClassifierArchitecture)
    return load_network(lambda: Classifier(architecture), checkpoint.file(part.weights)).eval()


def _backbone(name: str, size: int, pretrained: bool) -> nn.Module:
    if name in _LENETS:
        return LeNet(_EMBEDDING, _LENETS[name], size)
    if match := _WRN.fullmatch(name):
        return WideResNet(_EMBEDDING, int(match[1]), int(match[2]))
    import timm  # It is slow to import.

    if not timm.is_model(name):
        raise ValueError(unknown("backbone", name, [*_LENETS, "wrn-16-4", *timm.list_models()]))
    try:
        fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
        options: dict[str, Any] = {"img_size": size} if fixed else {}
        return timm.create_model(name, pretrained, num_classes=_EMBEDDING, **options)
    except (OSError, RuntimeError) as error:
        raise OSError(
            f"Cannot get the backbone {name}: {str(error).splitlines()[0]} Check its name and the "
            "connection, or choose one that needs no download, such as --backbone wrn-16-1."
        ) from error
