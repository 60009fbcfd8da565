"""Convert pixel values to and from floats in [0, 1], and tell whether they look like a mask."""

import torch
from torch import Tensor

#: How far outside [0, 1] a bicubic resize can push a pixel.
OVERSHOOT = 0.45
#: 16-bit data that stays below this fraction of its range uses 14 bits or fewer.
UNUSED_BITS = 0.25
_MOST_LABELS = 32


def to_float(pixels: Tensor) -> Tensor:
    """Convert to float32. Integers are divided by their dtype's maximum, such as 255."""
    if pixels.is_floating_point():
        return pixels.float()
    floats = pixels.to(torch.float32, memory_format=torch.contiguous_format)
    return floats.div_(torch.iinfo(pixels.dtype).max)


def from_float(floats: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert floats in [0, 1] to `dtype`. For integers: clamp, scale to the maximum and round."""
    return quantized(floats if dtype.is_floating_point else floats.clamp(0, 1), dtype)


def quantized(floats: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert floats that are already within [0, 1] to `dtype`. `floats` may be overwritten.

    For an integer dtype, they are multiplied by its maximum and rounded, but not clamped.
    """
    if dtype.is_floating_point:
        return floats.to(dtype)
    rounded = floats.mul_(torch.iinfo(dtype).max).round_()
    # A CPU converts to uint8 three times faster by way of int16.
    return rounded.short().byte() if dtype == torch.uint8 and rounded.is_cpu else rounded.to(dtype)


def has_few_values(tensor: Tensor) -> bool:
    """Tell whether a subsample of `tensor` has at most 32 distinct values, as a mask does."""
    some = _some_values(tensor)
    return len(some.unique()) <= min(_MOST_LABELS, max(len(some) // 8, 2))


def has_few_tones(tensor: Tensor) -> bool:
    """Tell whether `tensor` looks like a mask, even after JPEG compression or a smooth resize."""
    if has_few_values(tensor):
        return True
    tones = (stretched(_some_values(tensor)) * _MOST_LABELS).round().nan_to_num().long()
    return bool(tones.bincount(minlength=6).topk(6).values.sum() > 0.93 * len(tones))


def _some_values(tensor: Tensor) -> Tensor:
    """Subsample a few thousand values as float64, on the CPU, since MPS has no float64."""
    flat = tensor.detach().flatten()
    return flat[:: len(flat) // 4096 | 1].cpu().double()


def stretched(values: Tensor) -> Tensor:
    """Map the values' own range onto [0, 1], in float32."""
    low, high = (floats := values.float()).aminmax()
    return (floats - low) / (high - low).clamp(min=torch.finfo(torch.float32).tiny)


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
