"""The normalisation layers that the SLNP paper pairs with its augmentation, and their insertion."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.checks import number
from sdg_transforms._core.messages import unknown
from sdg_transforms._core.tensors import evaluating

Model = TypeVar("Model", bound=nn.Module)


class Destylization(nn.InstanceNorm2d):
    """Remove each image's style from its feature maps (B, C, H, W), by instance normalisation.

    It computes γ·(x − μ)/σ + β, with μ and σ per sample and channel, also at test time.
    """

    def __init__(self, channels: int, eps: float = 1e-5) -> None:
        super().__init__(channels, eps=eps, affine=True)


class RFN(nn.Module):
    """Relaxed instance frequency-wise normalisation: λ·LN(x) + (1 − λ)·IFN(x).

    On (B, C, F, T) or (B, F, T). LN standardises each sample, and IFN each sample and frequency.
    """

    def __init__(self, relaxation: float = 0.5, eps: float = 1e-5) -> None:
        super().__init__()
        self.relaxation, self.eps = number("relaxation", relaxation, 0, 1), eps

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim not in (3, 4):
            raise ValueError(f"RFN takes (B, C, F, T) or (B, F, T), not {tuple(x.shape)}.")
        whole = F.layer_norm(x, x.shape[1:], eps=self.eps)
        rows = x.transpose(1, -2)
        by_frequency = F.layer_norm(rows, rows.shape[2:], eps=self.eps).transpose(1, -2)
        return by_frequency.lerp(whole, self.relaxation)


def insert_after(model: Model, name: str, layer: nn.Module) -> Model:
    """Pass the output of `model`'s submodule `name` through `layer`; return `model`.

    Existing parameter names stay as they are. The new layer is `<name>.inserted`, and it moves
    to the device of the model's parameters. Call this before the optimiser is made.
    """
    modules = {key: module for key, module in model.named_modules() if key}
    if name not in modules:
        raise ValueError(unknown("layer", name, modules))
    target = modules[name]
    if type(target).forward is nn.Module.forward:
        raise ValueError(f"{name!r} is a container that is never called. Name a layer inside it.")
    if hasattr(target, "inserted"):
        raise ValueError(f"{name!r} already has an inserted layer. Insert one nn.Sequential.")
    if (parameter := next(model.parameters(), None)) is not None:
        layer.to(parameter.device, parameter.dtype)
    target.add_module("inserted", layer.train(target.training))
    if type(target).forward is not nn.Sequential.forward:  # That runs its new last child itself.
        target.register_forward_hook(_run_inserted)
        if isinstance(target, nn.ModuleDict | nn.ModuleList | nn.Sequential):
            # A block such as DenseNet's runs all its children, so the layer is hidden meanwhile.
            target.register_forward_pre_hook(_hide_inserted)
            target.register_forward_hook(_show_inserted, prepend=True, always_call=True)
    return model


def _hide_inserted(module: nn.Module, _: Any) -> None:
    vars(module)["hidden_layer"] = module._modules.pop("inserted")


def _show_inserted(module: nn.Module, *_: Any) -> None:
    module._modules["inserted"] = vars(module).pop("hidden_layer")


def _run_inserted(module: nn.Module, _: Any, output: Tensor) -> Tensor:
    return module.get_submodule("inserted")(output)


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
        given = f"{type(example_batch).__name__} {getattr(example_batch, 'shape', '')}".strip()
        raise ValueError(f"example_batch must be a tensor of images (B, C, H, W), not {given}.")
    if not isinstance(after, str | None):
        raise TypeError(f'after= takes one name, such as "layer1", not a {type(after).__name__}.')
    taken = [key for key, layer in model.named_modules() if isinstance(layer, Destylization)]
    if taken and (after is None or f"{after}.inserted" in taken):
        fix = "For another, name a new place with after=."
        raise ValueError(f"The model has a destylization layer, {taken[0]!r}. {fix}")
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
