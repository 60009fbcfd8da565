"""Define and load GEADA's classifier (the paper's projector), which has a centroid head."""

import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.checkpoint.config import ClassifierArchitecture
from sdg_transforms.checkpoint.folder import load_network
from sdg_transforms.checkpoint.source import Source, open_checkpoint
from sdg_transforms.geada.losses import CentroidHead
from sdg_transforms.pretrain.backbones import CUSTOM, CustomBackbone, ImageNetwork

_EMBEDDING = 128


class Classifier(ImageNetwork):
    """Classify RGB floats (B, 3, size, size) in [0, 1], returning logits over `classes`.

    It normalises its input itself, so leave out `Normalize`.
    """

    def __init__(
        self,
        architecture: ClassifierArchitecture,
        pretrained: bool = False,
        custom: CustomBackbone | None = None,
    ) -> None:
        super().__init__(custom or architecture.backbone, _EMBEDDING, architecture.size, pretrained)
        self.architecture = architecture
        self.classes = architecture.classes
        self.size = architecture.size
        self.head = CentroidHead(_EMBEDDING, len(self.classes))

    def embed(self, images: Tensor) -> Tensor:
        """Compute unit-length feature vectors: (..., 3, H, W) → (..., 128)."""
        embeddings = super().forward(images.reshape(-1, *images.shape[-3:]))
        return F.normalize(embeddings, dim=1).unflatten(0, images.shape[:-3])

    def forward(self, images: Tensor) -> Tensor:
        if not (isinstance(images, Tensor) and images.is_floating_point() and images.ndim > 3):
            raise TypeError(
                "The classifier takes a float batch (B, 3, H, W) in [0, 1]. Convert images with "
                "v2.ToImage() and v2.ToDtype(torch.float32, scale=True), and stack them."
            )
        return self.head(self.embed(images)) / self.architecture.temperature


def load_classifier(
    source: Source, *, revision: str | None = None, backbone: nn.Module | None = None
) -> Classifier:
    """Load the classifier of a GEADA fit from its folder or hub id, in eval mode.

    Args:
        source: The fit's folder, or a hub id.
        revision: A hub branch, tag or commit.
        backbone: If you fitted your own module, one of the same architecture to load the weights
            into. The classifier is then on that module's device, and otherwise on the CPU.
    """
    checkpoint = open_checkpoint(source, revision)
    part = checkpoint.part("classifier")
    architecture = part.architecture
    assert isinstance(architecture, ClassifierArchitecture)
    if architecture.backbone == CUSTOM and backbone is None:
        raise ValueError(
            f"{source} was fitted on a custom module, and a checkpoint holds no code. Build that "
            "module again, and call load_classifier(source, backbone=module)."
        )
    if architecture.backbone != CUSTOM and backbone is not None:
        raise ValueError(f"{source} builds its own {architecture.backbone}. Leave backbone= out.")
    custom = None if backbone is None else CustomBackbone.probe(backbone, architecture.size)
    path = checkpoint.file(part.weights)
    classifier = load_network(lambda: Classifier(architecture, custom=custom), path)
    return classifier.to(custom.device if custom else "cpu").eval()
