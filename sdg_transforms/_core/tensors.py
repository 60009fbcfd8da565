"""Bound a tensor's values, and convert it to another dtype or device."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn


def soft_bound(x: Tensor, bound: float) -> Tensor:
    """Compute bound·tanh(x/bound), which is like a clamp to ±bound but always has a gradient."""
    return x.tanh() if bound == 1 else bound * torch.tanh(x / bound)


def between(bounds: Sequence[float], uniform: Tensor) -> Tensor:
    return bounds[0] + (bounds[1] - bounds[0]) * uniform


def to_float(pixels: Tensor) -> Tensor:
    """Convert to float32. Integers are divided by their dtype's maximum, such as 255."""
    if pixels.is_floating_point():
        return pixels.float()
    floats = pixels.to(torch.float32, memory_format=torch.contiguous_format)
    return floats.div_(torch.iinfo(pixels.dtype).max)


def comparable(values: Tensor) -> Tensor:
    """Convert uint16, uint32 and uint64, which torch cannot compare, to a type that it can."""
    wider = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.float64}
    return values.to(wider.get(values.dtype, values.dtype))


def saturated(floats: Tensor, dtype: torch.dtype) -> Tensor:
    """Round and clamp `floats`, which may be overwritten, to what `dtype` can hold."""
    if dtype == torch.float16:
        floats = floats.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    elif not dtype.is_floating_point:
        # The largest integer may round up as a float, and so wrap around.
        top = torch.iinfo(dtype).max
        exact = top < 1 / torch.finfo(floats.dtype).eps
        highest = top if exact else top * (1 - torch.finfo(floats.dtype).eps)
        floats = floats.round_().clamp_(float(torch.iinfo(dtype).min), highest)
    return floats.to(dtype)


def pick_device(name: str | torch.device | None) -> torch.device:
    if name is None or name == "auto":
        cuda, mps = torch.cuda.is_available(), torch.backends.mps.is_available()
        name = "cuda" if cuda else "mps" if mps else "cpu"
    try:
        # Under a launcher, Accelerate chooses each process's GPU, so none is opened here.
        if not (str(name) == "cuda" and torch.cuda.is_available()):
            torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(
            f"Cannot use the device {str(name)!r} here: torch does not know the name, or finds no "
            "such device. Leave it out to get the best of cuda, mps and cpu that is present."
        ) from error
    return torch.device(name)


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Move `tensor` to `device`. A copy to CUDA does not block; on MPS that would be unsafe."""
    if device.type == "cuda" and tensor.is_cpu and not torch.compiler.is_compiling():
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def no_autocast(device: torch.device) -> AbstractContextManager[Any]:
    kind = device.type
    active = torch.compiler.is_compiling() or (kind != "meta" and torch.is_autocast_enabled(kind))
    return torch.autocast(kind, enabled=False) if active else nullcontext()


@contextmanager
def evaluating(model: Any) -> Iterator[object]:
    """Put a module, or a method's module, in eval mode, and then restore each layer's mode."""
    model = getattr(model, "__self__", model)
    is_module = isinstance(model, nn.Module)
    modes = {layer: layer.training for layer in model.modules()} if is_module else {}
    try:
        yield model.eval() if is_module else None
    finally:
        for layer, mode in modes.items():
            layer.training = mode


def weight_of(model: object) -> Tensor | None:
    """Return a weight of a module or of a method's module, to tell its device and dtype."""
    model = getattr(model, "__self__", model)
    return next(model.parameters(), None) if isinstance(model, nn.Module) else None
