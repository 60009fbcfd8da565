"""Finding the waveform in a sample, and moving it to and from floats."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sdg_transforms._limits import check_clip
from sdg_transforms.transforms.image_inputs import is_declared_image, is_plain

_PCM = (torch.int16, torch.int32)
_NOT_AUDIO = (
    "These weights are for audio, and got an image. Pass a float waveform (T,), (C, T) or "
    '(B, C, T), or load image weights such as "natural-images".'
)


def find_waveform(inputs: list[Any]) -> list[bool]:
    """The waveform is the largest plain tensor, so a label may stand before it."""
    plain = [index for index, value in enumerate(inputs) if is_plain(value)]
    if any(map(is_declared_image, inputs)):
        raise TypeError(_NOT_AUDIO)
    if not plain:
        if any(isinstance(value, np.ndarray) for value in inputs):
            raise TypeError("Got a NumPy array. Convert it first, with torch.from_numpy.")
        raise TypeError("Found no waveform in the input. Pass a tensor (T,), (C, T) or (B, C, T).")
    chosen = max(plain, key=lambda index: (inputs[index].numel(), inputs[index].ndim))
    return [index == chosen for index in range(len(inputs))]


class WaveformBatch:
    """One waveform input, seen as `samples` of shape (N, C, T) in its own dtype."""

    def __init__(self, waveform: Any) -> None:
        if not is_plain(waveform) or waveform.ndim > (2 if waveform.dtype == torch.uint8 else 3):
            raise TypeError(_NOT_AUDIO)
        if not waveform.ndim or not (waveform.is_floating_point() or waveform.dtype in _PCM):
            raise TypeError(
                "A waveform is a float, int16 or int32 tensor (T,), (C, T) or (B, C, T), not "
                f"{waveform.dtype} {tuple(waveform.shape)}."
            )
        self.waveform = waveform
        self.samples = waveform[(None,) * (3 - waveform.ndim)]
        channels, length = self.samples.shape[1:]
        check_clip(channels, length)
        if channels > 64 and 0 < length <= 8:
            raise ValueError(
                f"Shape {tuple(waveform.shape)} looks like (T, C), and time goes last. Use x.mT."
            )

    def check(self) -> None:
        if self.samples.numel() and not all(map(math.isfinite, self.samples.detach().aminmax())):
            raise ValueError("The waveform holds NaN or infinity. Repair it or leave it out.")

    def unit(self, samples: Tensor) -> Tensor:
        """float32 at the same scale: the perturbation follows the clip's level, whatever it is."""
        return samples.float()

    def native(self, unit: Tensor) -> Tensor:
        """Floats are not clipped to ±1. Every dtype saturates at the ends of its own range."""
        dtype = self.samples.dtype
        if dtype in _PCM:
            # float32 holds no integer between 2³¹ − 128 and 2³¹.
            unit = unit.round().clamp(
                torch.iinfo(dtype).min, min(torch.iinfo(dtype).max, 2**31 - 128)
            )
        elif dtype == torch.float16:
            unit = unit.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
        return unit.to(dtype)

    def wrapped(self, samples: Tensor) -> Tensor:
        return samples.reshape(self.waveform.shape)
