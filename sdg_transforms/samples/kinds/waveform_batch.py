"""A waveform input as a batch of floats, and back."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.limits import check_clip
from sdg_transforms.samples.containers import declared_role
from sdg_transforms.samples.kinds.base import Batch, Tensors

_PCM = (torch.int16, torch.int32)
NOT_AUDIO = (
    "These weights are for audio, and got an image. Pass a float waveform (T,), (C, T) or "
    '(B, C, T), or load image weights such as "natural-images".'
)


class WaveformBatch(Batch):
    """`samples` is (N, C, T)."""

    def __init__(self, waveform: Any) -> None:
        if (
            not isinstance(waveform, Tensor)
            or declared_role(waveform)
            or waveform.ndim > (2 if waveform.dtype == torch.uint8 else 3)
        ):
            raise TypeError(NOT_AUDIO)
        if not waveform.ndim or not (waveform.is_floating_point() or waveform.dtype in _PCM):
            raise TypeError(
                "A waveform is a float, int16 or int32 tensor (T,), (C, T) or (B, C, T), not "
                f"{waveform.dtype} {tuple(waveform.shape)}."
            )
        self.waveform = waveform
        self.samples = waveform[(None,) * (3 - waveform.ndim)]
        check_layout(self.samples.shape)

    def check(self) -> None:
        if self.samples.numel() and not all(map(math.isfinite, self.samples.detach().aminmax())):
            raise ValueError("The waveform holds NaN or infinity. Repair it or leave it out.")

    def map(self, augment: Tensors, samples: Tensor) -> Tensor:
        """Floats are not clipped to ±1. Every dtype saturates at the ends of its own range."""
        dtype, floats = samples.dtype, augment(samples.float())
        if dtype in _PCM:
            # float32 holds no integer between 2³¹ − 128 and 2³¹.
            floats = floats.round().clamp(
                torch.iinfo(dtype).min, min(torch.iinfo(dtype).max, 2**31 - 128)
            )
        elif dtype == torch.float16:
            floats = floats.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
        return floats.to(dtype)

    def restore(self, samples: Tensor) -> Tensor:
        return samples.reshape(self.waveform.shape)


def check_layout(shape: Sequence[int]) -> None:
    channels, length = shape[-2:]
    check_clip(channels, length)
    if channels > 64 and 0 < length <= 8:
        raise ValueError(
            f"Shape {(channels, length)} looks like (T, C), and time goes last. Use x.T."
        )
