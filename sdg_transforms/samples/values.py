"""Pixel values to and from floats in [0, 1]."""

import math

import torch
from torch import Tensor

#: How far outside [0, 1] a bicubic resize can push a pixel.
OVERSHOOT = 0.45
#: 16-bit data that stays under this share of its range has 14 bits or fewer.
UNUSED_BITS = 0.25
_MOST_LABELS = 32


def to_float(pixels: Tensor) -> Tensor:
    """float32, with an integer dtype's range mapped onto [0, 1]."""
    if pixels.is_floating_point():
        return pixels.float()
    return pixels.float().div_(torch.iinfo(pixels.dtype).max)


def out_of_range(floats: Tensor) -> str | None:
    """The span of values that are not an image in [0, 1], give or take a bicubic overshoot."""
    low, high = (bound.item() for bound in floats.detach().aminmax())
    if math.isnan(low):
        raise ValueError("The image holds NaN. Repair it or leave it out.")
    if low < -OVERSHOOT or high > 1 + OVERSHOOT:
        return f"{low:.3g} to {high:.3g}"
    return None


def from_float(floats: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        return floats.to(dtype)
    return floats.clamp(0, 1).mul_(torch.iinfo(dtype).max).round_().to(dtype)


def has_few_values(tensor: Tensor) -> bool:
    """Whether it could be a map of labels, judged on a few thousand of its values."""
    flat = tensor.detach().flatten()
    some = flat[:: len(flat) // 4096 | 1].double()
    return len(some.unique()) <= min(_MOST_LABELS, max(len(some) // 8, 2))


def stretched(values: Tensor) -> Tensor:
    """float32, with the values' own range on [0, 1]."""
    low, high = (floats := values.float()).aminmax()
    return (floats - low) / (high - low).clamp(min=torch.finfo(torch.float32).tiny)


def comparable(values: Tensor) -> Tensor:
    """torch finds no minimum of its wider unsigned types."""
    wider = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.float64}
    return values.to(wider.get(values.dtype, values.dtype))


def saturated(floats: Tensor, dtype: torch.dtype) -> Tensor:
    """In `dtype`, rounded, and stopped at the ends of its range. `floats` may be overwritten."""
    if dtype == torch.float16:
        floats = floats.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    elif not dtype.is_floating_point:
        # The largest integer may round up as a float, and so wrap around.
        top = torch.iinfo(dtype).max
        exact = top < 1 / torch.finfo(floats.dtype).eps
        highest = top if exact else top * (1 - torch.finfo(floats.dtype).eps)
        floats = floats.round_().clamp_(float(torch.iinfo(dtype).min), highest)
    return floats.to(dtype)
