"""Build image networks by name or around a user's module, and GEADA's classifier on top of them."""

import re
from contextlib import nullcontext
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.checks import MAX_WEIGHT_BYTES, check_bytes
from sdg_transforms._core.messages import unknown
from sdg_transforms._core.tensors import evaluating, weight_of
from sdg_transforms.checkpoint.config import ClassifierArchitecture
from sdg_transforms.checkpoint.hub import resnet18_weights
from sdg_transforms.checkpoint.source import Source, open_checkpoint
from sdg_transforms.checkpoint.weights import load_network
from sdg_transforms.geada.classifiers import LeNet, WideResNet
from sdg_transforms.geada.losses import CentroidHead

_LENETS = {"lenet": 64, "lenet-half": 32}
_WRN = re.compile(r"wrn-(\d+)-(\d+)")
#: The ResNet-18 with torchvision's weights, which the papers use.
TORCHVISION_RESNET = "resnet18-torchvision"
#: The name that settings and checkpoints record for a user's own backbone module.
CUSTOM = "custom"
_EMBEDDING = 128


def mixes_precision(asked: bool | None, device: torch.device) -> bool:
    """Decide whether to run in bfloat16: as `asked` or, if None, when the GPU has it natively."""
    if asked is None:
        return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return asked


def _build(name: str, outputs: int, size: int, pretrained: bool) -> nn.Module:
    if name in _LENETS:
        return LeNet(outputs, _LENETS[name], size)
    if match := _WRN.fullmatch(name):
        return WideResNet(outputs, int(match[1]), int(match[2]))
    import timm  # It is slow to import.

    if name == TORCHVISION_RESNET:
        network = timm.create_model("resnet18", num_classes=outputs)
        if pretrained:
            alternative = "choose a backbone that needs no download, such as --backbone wrn-10-1"
            network.load_state_dict(network.state_dict() | resnet18_weights(alternative))
        return network
    if not timm.is_model(name):
        raise ValueError(unknown("backbone", name, [*_LENETS, "wrn-16-4", *timm.list_models()]))
    try:
        fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
        options: dict[str, Any] = {"img_size": size} if fixed else {}
        return timm.create_model(name, pretrained, num_classes=outputs, **options)
    except (OSError, RuntimeError) as error:
        raise OSError(
            f"Cannot get the backbone {name}: {str(error).splitlines()[0]} Check its name and the "
            "connection, set pretrained = false, or choose one that needs no download, such as "
            "--backbone wrn-16-1."
        ) from error


class CustomBackbone(NamedTuple):
    """A user's module from images to features, with its feature width and original device."""

    module: nn.Module
    width: int
    device: torch.device

    @classmethod
    def probe(cls, module: nn.Module, size: int) -> Self:
        """Validate `module` and find its feature width, by one pass on blank `size` px images."""
        device = getattr(weight_of(module), "device", torch.device("cpu"))
        try:
            with evaluating(module), torch.inference_mode(False), torch.no_grad():
                output = module(torch.zeros(2, 3, size, size, device=device))
        except (RuntimeError, AssertionError, TypeError, ValueError) as error:
            raise ValueError(
                f"The backbone must take float32 RGB images (B, 3, {size}, {size}), and it raised: "
                f"{error}. If it needs another side, set size=."
            ) from error
        features = _pooled(output)
        if output.ndim == 4 and output.shape[1] == output.shape[2] != output.shape[3]:
            raise ValueError(
                f"The backbone's output {tuple(output.shape)} has its channels last. Let it pool "
                "its own features, or move them with .permute(0, 3, 1, 2)."
            )
        if len(features) != 2:
            raise ValueError("The backbone must return features for each image of a batch.")
        return cls(module, features.shape[1], device)


Backbone = str | CustomBackbone


def _pooled(features: Any) -> Tensor:
    """Average a feature map (B, d, h, w) or tokens (B, T, d) into vectors (B, d)."""
    if not isinstance(features, Tensor) or features.ndim not in (2, 3, 4):
        found = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise TypeError(
            "The backbone must return one tensor of features, (B, d), (B, T, d) or (B, d, h, w), "
            f"not {found}. Wrap it in a module that picks the tensor."
        )
    return features if features.ndim == 2 else features.mean(1 if features.ndim == 3 else (2, 3))


class ImageNetwork(nn.Module):
    """Normalise RGB images (B, 3, H, W) in [0, 1], and run a backbone to get (B, outputs).

    `name` is a backbone's name, or the user's own module as a `CustomBackbone`. That module is
    followed by a linear `projection`, and its input is normalised only if it has a `pretrained_cfg`
    with a mean and std, as timm's models do.
    """

    #: Run the backbone in bfloat16. Its outputs, and so every loss, stay in float32.
    mixed = False
    #: Use the faster channels-last layout. Off for a custom backbone, whose `.view` could fail.
    channels_last = True

    def __init__(self, name: Backbone, outputs: int, size: int, pretrained: bool) -> None:
        super().__init__()
        if isinstance(name, CustomBackbone):
            self.backbone, self.projection = name.module, nn.Linear(name.width, outputs)
            self.channels_last, usual = False, {"mean": 0.0, "std": 1.0}
        else:
            with torch.device("meta"):
                sized = _build(name, outputs, size, pretrained=False).state_dict().values()
            needed = sum(x.nbytes for x in sized)
            check_bytes(f"The backbone {name} at {size} px", needed, MAX_WEIGHT_BYTES)
            self.backbone = _build(name, outputs, size, pretrained)
            usual = {"mean": 0.5, "std": 0.5}
        expected = getattr(self.backbone, "pretrained_cfg", {})
        moments = (torch.tensor(expected.get(key, [value] * 3)) for key, value in usual.items())
        self.mean, self.std = (nn.Buffer(x.view(3, 1, 1)) for x in moments)

    def forward(self, images: Tensor) -> Tensor:
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        batch = ((images - self.mean) / self.std).contiguous(memory_format=layout)
        with torch.autocast(batch.device.type, torch.bfloat16) if self.mixed else nullcontext():
            output = self.backbone(batch)
            if hasattr(self, "projection"):
                output = self.projection(_pooled(output))
        return output.float() if self.mixed else output


class Classifier(ImageNetwork):
    """Map RGB floats (B, 3, size, size) in [0, 1], with no `Normalize`, to `classes`' logits."""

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
