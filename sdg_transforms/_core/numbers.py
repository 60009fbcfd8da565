"""Bound numbers, and convert between floats and the dtypes that samples come in."""

import torch
from torch import Tensor


def soft_bound(x: Tensor, bound: float) -> Tensor:
    """Compute bound·tanh(x/bound), which is like a clamp to ±bound but always has a gradient."""
    return x.tanh() if bound == 1 else bound * torch.tanh(x / bound)


def between(bounds: tuple[float, float], uniform: Tensor) -> Tensor:
    """Map numbers from U(0, 1) onto `bounds`."""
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
    """Convert `floats` to `dtype` without scaling, clamping them to what the dtype can hold.

    They are rounded for an integer dtype. `floats` may be overwritten.
    """
    if dtype == torch.float16:
        floats = floats.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    elif not dtype.is_floating_point:
        # The largest integer may round up as a float, and so wrap around.
        top = torch.iinfo(dtype).max
        exact = top < 1 / torch.finfo(floats.dtype).eps
        highest = top if exact else top * (1 - torch.finfo(floats.dtype).eps)
        floats = floats.round_().clamp_(float(torch.iinfo(dtype).min), highest)
    return floats.to(dtype)
