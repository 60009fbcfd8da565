"""The normalisation layers that the SLNP paper pairs with its augmentation."""

from typing import Any, TypeVar

import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.messages import unknown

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
        if not 0 <= relaxation <= 1:
            raise ValueError(f"relaxation must be from 0 to 1, not {relaxation}.")
        self.relaxation, self.eps = relaxation, eps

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
