"""Bring an image or a recording to the size, or the rate and length, at which a network trains."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.numbers import to_float
from sdg_transforms._core.waveforms import LogMel, normalise_rms, resample

#: Images with a side of up to this many pixels count as small, such as digits and CIFAR.
SMALL_SIDE = 48
#: Fitted transforms run at any size, so fits use images with a side of at most this.
LARGEST_FITTED_SIDE = 96
Tensors = Callable[[Tensor], Tensor]


class Item(NamedTuple):
    """An image (C, H, W), or a float32 waveform (C, T) with its sample rate."""

    content: Tensor
    rate: int | None = None


@dataclass(frozen=True)
class Format:
    """The image size, or the sample rate and clip duration, at which a network is fitted."""

    size: int | None = None
    sample_rate: int | None = None
    clip_seconds: float | None = None

    @classmethod
    def of(cls, settings: object) -> Self:
        return cls(*(getattr(settings, key.name, None) for key in fields(cls)))

    @classmethod
    def usual(cls, extent: float, rate: int | None) -> Self:
        """Choose a format for data of this `SampleSet.extent` and sample rate."""
        if rate is None:
            return cls(min(max(int(extent), 8), LARGEST_FITTED_SIDE))
        return cls(None, min(max(rate, 4000), 16000), round(min(max(extent, 0.1), 1.0), 2))

    def check(self, modality: str, data: str) -> None:
        """Refuse a format for images if `data` holds audio, and the reverse."""
        fix = "Leave them out, or choose another preset."
        if modality == "audio" and self.size:
            raise ValueError(f"{data} holds audio, and the settings are for images (size). {fix}")
        if modality == "image" and (self.sample_rate or self.clip_seconds):
            other = "audio (sample_rate, clip_seconds)"
            raise ValueError(f"{data} holds images, and the settings are for {other}. {fix}")

    def apply(self, item: Item, start: float | None = None) -> Tensor:
        """Make a float image (3, size, size), or a clip (1, T) that `start` or chance places."""
        if item.rate is None:
            assert self.size
            return square(item.content, self.size)
        assert self.sample_rate and self.clip_seconds
        start = torch.rand(()).item() if start is None else start
        length = round(self.clip_seconds * self.sample_rate)
        return mono_clip(item.content, item.rate, self.sample_rate, length, start)

    def features(self, device: torch.device) -> Tensors:
        """Return the function whose outputs a fit compares: pixels, or log-mel spectrograms."""
        if self.sample_rate is None:
            return nn.Identity()
        log_mel = LogMel.short_time(self.sample_rate).to(device)
        # At an RMS of 0.05, the spectrogram's floor is about 60 dB below the clip.
        return lambda clips: log_mel(0.05 * normalise_rms(clips)[0])


def classifier_side(extent: float) -> int:
    """Choose a classifier's input size for images whose median shorter side is `extent`."""
    return 32 if extent <= SMALL_SIDE else min(int(extent), LARGEST_FITTED_SIDE)


def square(pixels: Tensor, size: int) -> Tensor:
    """Crop the largest central square, and resize it to RGB floats (3, size, size)."""
    centre = tvf.center_crop(pixels, [min(pixels.shape[-2:])])
    centre = centre if centre.dtype == torch.uint8 else to_float(centre)
    return as_rgb(to_float(tvf.resize(centre, [size, size])).clamp(0, 1))


def as_rgb(pixels: Tensor) -> Tensor:
    """Convert (C, H, W) to three channels. More than three are averaged in three groups."""
    if len(pixels) > 3:
        return torch.stack([x.mean(0) for x in to_float(pixels).tensor_split(3)])
    return pixels[[0, 1, 0]] if len(pixels) == 2 else pixels.expand(3, -1, -1)


def clamp_images(batch: Tensor) -> Tensor:
    """Clamp a batch of images to [0, 1], and return a batch of clips as it is."""
    return batch.clamp(0, 1) if batch.ndim == 4 else batch


def mono_clip(waveform: Tensor, rate: int, target_rate: int, length: int, start: float) -> Tensor:
    """Cut a resampled clip (1, length) from (C, T), at `start`: 0 is the beginning, 1 the end."""
    needed = -(-length * rate // target_rate)
    first = round(start * max(waveform.shape[-1] - needed, 0))
    clip = waveform[:, first : first + needed].mean(0, keepdim=True)
    clip = resample(clip, -(-clip.shape[-1] * target_rate // rate))[:, :length]
    if clip.shape[-1] == length:
        return clip
    # Recorded silence is never zero, and words are not centred. So a short clip goes anywhere in
    # noise at −50 dB. It seeds both draws itself, to be padded alike at every reading.
    generator = torch.Generator().manual_seed(zlib.crc32(clip.numpy().tobytes()))
    level = clip.square().mean().sqrt() * 10 ** (-50 / 20)
    padded = level * torch.randn(1, length, generator=generator)
    first = int(torch.randint(length - clip.shape[-1] + 1, (), generator=generator))
    padded[:, first : first + clip.shape[-1]] = clip
    return padded
