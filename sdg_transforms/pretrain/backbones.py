"""Image backbones by name."""

import re
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._limits import MAX_WEIGHT_BYTES, check_bytes
from sdg_transforms._messages import unknown
from sdg_transforms.nn.backbones import LeNet, WideResNet

_LENETS = {"lenet": 64, "lenet-half": 32}
_WRN = re.compile(r"wrn-(\d+)-(\d+)")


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
