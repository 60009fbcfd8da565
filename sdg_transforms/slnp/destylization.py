"""Add the SLNP paper's destylization layer to a pretrained network."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._core.devices import evaluating
from sdg_transforms.slnp.norms import Destylization, Model, insert_after


def add_destylization(model: Model, example_batch: Tensor, after: str | None = None) -> Model:
    """Insert instance normalisation into `model`, in place, and return the model.

    The layer removes each image's own feature means and deviations, which carry its style. Its
    scale and shift start at the example batch's average ones, so the pretrained layers behind it
    keep working. Call this before you make the optimiser.

    To load a saved `state_dict`, build the model, call this with the same `after` and a random
    batch of the training size, and then call `load_state_dict`.

    Args:
        model: A network with feature maps (B, C, H, W).
        example_batch: Training images as the model gets them: normalised, and on its device.
        after: The name of the layer to follow, as in `model.named_modules()`. The default is the
            first stage of a torchvision or timm ResNet.
    """
    if not isinstance(example_batch, Tensor) or example_batch.ndim != 4 or not len(example_batch):
        is_tensor = isinstance(example_batch, Tensor)
        given = tuple(example_batch.shape) if is_tensor else type(example_batch).__name__
        raise ValueError(f"example_batch must be a tensor of images (B, C, H, W), not {given}.")
    if not isinstance(after, str | None):
        raise TypeError(f'after= takes one name, such as "layer1", not a {type(after).__name__}.')
    taken = [key for key, layer in model.named_modules() if isinstance(layer, Destylization)]
    if taken and (after is None or f"{after}.inserted" in taken):
        raise ValueError(
            f"The model has a destylization layer, {taken[0]!r}. For another, name a new place "
            "with after=."
        )
    name = _first_stage(model) if after is None else after
    statistics = _feature_statistics(model, example_batch)
    if name not in statistics:
        outermost = sorted(statistics, key=lambda choice: choice.count("."))[:12]
        choices = ", ".join(repr(choice) for choice in statistics if choice in outermost)
        fault = f"{name!r} names no" if name else "This model is no ResNet, so after= must name a"
        raise ValueError(
            f"{fault} layer that runs once and gives feature maps (B, C, H, W) of more than one "
            f"pixel. An early one is best. The outermost choices are: {choices or 'none'}."
        )
    variance, mean = statistics[name]
    if not variance.isfinite().all():
        raise ValueError(f"The features after {name!r} are not finite. Check example_batch.")
    layer = Destylization(len(mean[0]))
    layer.load_state_dict({"weight": (variance + layer.eps).sqrt().mean(0), "bias": mean.mean(0)})
    return insert_after(model, name, layer)


def _first_stage(model: nn.Module) -> str | None:
    """Find the name of the first stage, if the model is a ResNet or holds exactly one."""
    stages = []
    for name, module in model.named_modules():
        prefix = f"{name}." if name else ""
        if hasattr(module, "layer1") and hasattr(module, "layer2"):
            stages.append(f"{prefix}layer1")
        elif type(module).__name__ == "ResNetV2":
            stages.append(f"{prefix}stages.0")
    return stages[0] if len(stages) == 1 else None


@torch.no_grad()
def _feature_statistics(model: nn.Module, batch: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
    """Run `batch` through `model`, and map layer names to their output's variances and means."""
    calls: dict[str, list[Any]] = defaultdict(list)

    def record(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        is_map = isinstance(output, Tensor) and _is_feature_map(output.shape, batch.shape)
        calls[name].append(torch.var_mean(output.float(), (2, 3), correction=0) if is_map else None)

    with ExitStack() as undo, evaluating(model):
        for name, module in model.named_modules():
            undo.enter_context(module.register_forward_hook(partial(record, name)))
        model(batch)
    return {name: x[0] for name, x in calls.items() if name and len(x) == 1 and x[0]}


def _is_feature_map(shape: Sequence[int], images: Sequence[int]) -> bool:
    """Guess whether a layer's output `shape` is (B, C, H, W), not a transformer's (B, H, W, C)."""
    if len(shape) != 4 or shape[2] * shape[3] < 2:
        return False
    aspects = shape[2] / shape[3], shape[1] / shape[2]
    first, last = (abs(math.log(aspect * images[3] / images[2])) for aspect in aspects)
    return first <= min(last, math.log(1.5))
