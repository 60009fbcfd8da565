"""Image backbones by name."""

import re
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from sdg_transforms._core.limits import MAX_WEIGHT_BYTES, check_bytes
from sdg_transforms._core.messages import unknown
from sdg_transforms.nn.backbones import LeNet, WideResNet

_LENETS = {"lenet": 64, "lenet-half": 32}
_WRN = re.compile(r"wrn-(\d+)-(\d+)")
#: The papers' backbone. The hub holds its weights in `microsoft/resnet-18`, under other names.
TORCHVISION_RESNET, RESNET_REPOSITORY = "resnet18-torchvision", "microsoft/resnet-18"


def is_timm(backbone: str) -> bool:
    return backbone not in _LENETS and not _WRN.fullmatch(backbone)


def mixes_precision(asked: bool | None, device: torch.device) -> bool:
    """By default, on the GPUs that have bfloat16 in hardware."""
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
            network.load_state_dict(network.state_dict() | _torchvision_weights())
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


def _torchvision_weights() -> dict[str, Tensor]:
    """The ImageNet weights of torchvision's ResNet-18 without its head, under timm's names."""
    from sdg_transforms.checkpoint.hub import download  # The client is slow to import.

    kinds = {"convolution": "conv", "normalization": "bn"}
    renames: dict[str, Callable[[re.Match[str]], str]] = {
        r"resnet\.embedder\.embedder\.(\w+)": lambda x: f"{kinds[x[1]]}1",
        r"resnet\.encoder\.stages\.(\d)\.layers": lambda x: f"layer{int(x[1]) + 1}",
        r"layer\.(\d)\.(\w+)": lambda x: f"{kinds[x[2]]}{int(x[1]) + 1}",
        r"shortcut\.(\w+)": lambda x: f"downsample.{list(kinds).index(x[1])}",
    }
    try:
        weights = load_file(download(RESNET_REPOSITORY, "model.safetensors", None))
    except OSError as error:
        raise OSError(
            f"Cannot get ResNet-18 from {RESNET_REPOSITORY} on the hub. Check the connection, or "
            "choose a backbone that needs no download, such as --backbone wrn-10-1."
        ) from error
    for pattern, rename in renames.items():
        weights = {re.sub(pattern, rename, name): x for name, x in weights.items()}
    return {name: x for name, x in weights.items() if not name.startswith("classifier")}


class ImageNetwork(nn.Module):
    """A backbone behind the normalisation that it expects: RGB in [0, 1] → (B, outputs)."""

    mean: Tensor
    std: Tensor
    #: Run the backbone in bfloat16. Its outputs, and so every loss, stay in float32.
    mixed = False

    def __init__(self, name: str, outputs: int, size: int, pretrained: bool) -> None:
        super().__init__()
        with torch.device("meta"):
            sized = _build(name, outputs, size, pretrained=False).state_dict().values()
        check_bytes(
            f"The backbone {name} at {size} px", sum(x.nbytes for x in sized), MAX_WEIGHT_BYTES
        )
        self.backbone = _build(name, outputs, size, pretrained)
        expected = getattr(self.backbone, "pretrained_cfg", {})
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(expected.get(key, [0.5] * 3)).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        batch = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        if not self.mixed:
            return self.backbone(batch)
        with torch.autocast(batch.device.type, torch.bfloat16):
            return self.backbone(batch).float()
