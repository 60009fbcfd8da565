"""Download the papers' backbone, ResNet-18, from the hub, and rename its keys for torchvision."""

import re
from collections.abc import Callable

from safetensors.torch import load_file
from torch import Tensor

RESNET_REPOSITORY = "microsoft/resnet-18"


def resnet18_weights(alternative: str) -> dict[str, Tensor]:
    """Download ResNet-18's ImageNet state dict, without the classification head."""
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
        fix = f"Check the connection, or {alternative}."
        raise OSError(f"Cannot get ResNet-18 from {RESNET_REPOSITORY} on the hub. {fix}") from error
    for pattern, rename in renames.items():
        weights = {re.sub(pattern, rename, name): x for name, x in weights.items()}
    return {name: x for name, x in weights.items() if not name.startswith("classifier")}
