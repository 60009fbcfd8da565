"""Convert a waveform input to a batch of floats, and back."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.limits import check_clip
from sdg_transforms._core.messages import warn
from sdg_transforms.samples.containers import container_of, declared_role
from sdg_transforms.samples.kinds.base import Batch, InputOptions, Tensors
from sdg_transforms.samples.values import saturated

_PCM = (torch.int16, torch.int32)
NOT_AUDIO = (
    "These weights are for audio, and got an image. Pass a float waveform (T,), (C, T) or "
    '(B, C, T), or load image weights such as "photos".'
)


class WaveformBatch(Batch):
    """An audio input as `samples`, (N, C, T): clips, channels and time."""

    def __init__(self, waveform: Any, options: InputOptions) -> None:
        if fault := waveform_fault(waveform):
            raise fault
        self._waveform, self._container, self._options = waveform, container_of(waveform), options
        clips = self._container.to_tensor(waveform)
        self._shape = clips.shape
        self.samples = (
            clips[:, None]
            if options.batched and clips.ndim == 2
            else clips[(None,) * (3 - clips.ndim)]
        )
        check_layout(self.samples.shape)
        if clips.ndim == 2 and len(clips) > 2 and not options.batched:
            warn(
                "A waveform of two axes is read as one clip, whose channels are changed alike. "
                "Pass a batch as (B, 1, T), or a clip of many channels as (1, C, T)."
            )

    def check(self) -> None:
        if self.samples.numel() and not all(map(math.isfinite, self.samples.detach().aminmax())):
            raise ValueError("The waveform holds NaN or infinity. Repair it or leave it out.")

    def map(self, augment: Tensors, samples: Tensor) -> Tensor:
        """Apply `augment` to clips (N, C, T) in float32, and convert back to their dtype.

        If the `clipping` option is "clip" or "rescale", peaks are kept within full scale, or within
        the input's peak if that is higher. Otherwise only the dtype limits them.
        """
        views, clipping = augment(samples.float()), self._options.clipping
        if clipping in ("clip", "rescale"):
            full = 1.0 if samples.is_floating_point() else torch.iinfo(samples.dtype).max
            limit = _peak(samples).clamp(min=full)  # A louder input keeps its own peak.
            if clipping == "rescale":
                views.mul_(limit / _peak(views).clamp(min=limit))
            views.clamp_(-limit, limit)
        return saturated(views, samples.dtype)

    def restore(self, samples: Tensor) -> Any:
        return self._container.from_tensor(samples.reshape(self._shape), self._waveform)


def _peak(clips: Tensor) -> Tensor:
    low, high = (bound(clips.detach(), (1, 2), True).float() for bound in (torch.amin, torch.amax))
    return high.maximum(-low)


def waveform_fault(value: Any) -> Exception | None:
    container = container_of(value)
    shape, dtype = container.shape(value), container.dtype(value)
    if declared_role(value) or len(shape) > (2 if dtype == torch.uint8 else 3):
        return TypeError(NOT_AUDIO)
    if not shape or not (dtype.is_floating_point or dtype in _PCM):
        return TypeError(
            f"A waveform is float, int16 or int32, and (T,), (C, T) or (B, C, T), not {dtype} "
            f"{shape}."
        )
    return None


def check_layout(shape: Sequence[int]) -> None:
    channels, length = shape[-2:]
    check_clip(channels, length)
    if channels > 64 and 0 < length <= 8:
        raise ValueError(
            f"Shape {(channels, length)} looks like (T, C), and time goes last. Use x.T."
        )
