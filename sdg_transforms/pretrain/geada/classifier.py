"""GEADA's projector: a backbone onto the unit sphere, and a centroid head."""

import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.checkpoint.config import ClassifierArchitecture
from sdg_transforms.checkpoint.source import Source, open_checkpoint
from sdg_transforms.checkpoint.tensors import load_network
from sdg_transforms.nn.stylemod.losses import CentroidHead
from sdg_transforms.training.backbones import ImageNetwork

_EMBEDDING = 128


class Classifier(ImageNetwork):
    """RGB floats in [0, 1], (B, 3, size, size) → logits over `classes`. It normalises by itself."""

    def __init__(self, architecture: ClassifierArchitecture, pretrained: bool = False) -> None:
        super().__init__(architecture.backbone, _EMBEDDING, architecture.size, pretrained)
        self.architecture = architecture
        self.classes = architecture.classes
        self.size = architecture.size
        self.head = CentroidHead(_EMBEDDING, len(self.classes))

    def embed(self, images: Tensor) -> Tensor:
        """Unit vectors: (..., 3, H, W) → (..., 128)."""
        embeddings = super().forward(images.reshape(-1, *images.shape[-3:]))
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
