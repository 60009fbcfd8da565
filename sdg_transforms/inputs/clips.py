"""Read a waveform as a batch of clips (N, C, T), find its padding and rate, and put it back."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from sdg_transforms._core.checks import check_clip, integer
from sdg_transforms._core.tensors import no_autocast, saturated
from sdg_transforms.inputs.containers import from_tensor, layout_of, to_tensor
from sdg_transforms.inputs.items import Call, Leaf

_MOST_CHANNELS = 32
#: A run of this many equal values at either end of a clip is padding, as is any run of zeros.
_LEAST_PADDING = 32
_RATE_KEYS = {"sample_rate", "sampling_rate", "sr", "fs"}

#: One of these beside a waveform is its rate, as in the pairs that torchaudio and SciPy read.
_USUAL_RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000, 192_000)
_NOT_AUDIO = (
    "These weights are for audio, and got an image. Pass a float waveform (T,), (C, T) or "
    '(B, C, T), or load image weights such as "general-v2".'
)


class ClipBatch:
    """A waveform as `samples`, (N, C, T), in its dtype. `batched` reads two axes as (B, T)."""

    def __init__(self, waveform: Any, batched: bool = False, clipping: str | None = None) -> None:
        shape, dtype = layout_of(waveform) or ((), torch.bool)
        pictured = isinstance(waveform, Image.Image | tv_tensors.TVTensor)
        if pictured or len(shape) > (2 if dtype == torch.uint8 else 3):
            raise TypeError(_NOT_AUDIO)
        if not shape or not (dtype.is_floating_point or dtype in (torch.int16, torch.int32)):
            raise TypeError(f"A waveform is (..., T) of float, int16 or int32, not {dtype} {shape}")
        self._waveform, self._clipping, clips = waveform, clipping, to_tensor(waveform)
        clips = clips[:, None] if batched and len(shape) == 2 else clips
        self.samples = clips[(None,) * (3 - clips.ndim)]
        channels, length = self.samples.shape[1:]
        check_layout(channels, length)
        if len(shape) == 2 and channels > 2:
            raise ValueError(
                f"Shape {shape} could be a batch, many channels, or a spectrogram. Pass a batch as "
                "(B, 1, T) or with lengths=, a clip as (1, C, T), and no spectrogram."
            )
        if channels > _MOST_CHANNELS or (channels > 8 and length < 256 * channels):
            fix = "Augment the waveform, before its features are computed."
            raise ValueError(f"Shape {shape} looks like spectrograms. {fix}")

    def check(self) -> None:
        """Refuse NaN and infinity. On a GPU, this synchronises."""
        if self.samples.numel() and not all(map(math.isfinite, self.samples.detach().aminmax())):
            raise ValueError("The waveform holds NaN or infinity. Repair it or leave it out.")

    def map(
        self, augment: Callable[[Tensor], Tensor], samples: Tensor, span: Tensor | None
    ) -> Tensor:
        """Apply `augment` to some of the `samples` in float32, and leave their padding alone.

        `span` is the start and the stop that these clips have in common, if they were declared.
        """
        start, stop = (0, samples.shape[2]) if span is None else span[0].tolist()
        clips = samples[..., start:stop]
        if not clips.numel():
            return samples.clone()
        with no_autocast(samples.device):
            views = augment(clips.float())
        if self._clipping in ("clip", "rescale"):
            full = 1.0 if clips.is_floating_point() else torch.iinfo(clips.dtype).max
            limit = _peak(clips).clamp(min=full)  # A louder input keeps its own peak.
            if self._clipping == "rescale":
                views.mul_(limit / _peak(views).clamp(min=limit))
            views.clamp_(-limit, limit)
        views = saturated(_keep_padding(views, clips), clips.dtype)
        if span is None:
            return views
        return torch.cat([samples[..., :start], views, samples[..., stop:]], dim=2)

    def skipped(self) -> Tensor:
        return self.samples

    def restore(self, samples: Tensor) -> Any:
        samples = samples.clone() if samples is self.samples else samples
        return from_tensor(samples.reshape(self._waveform.shape), self._waveform)


def _keep_padding(views: Tensor, clips: Tensor) -> Tensor:
    """Copy the undeclared padding at either end of each channel of `clips` into `views`."""
    length = clips.shape[2]
    for at_end in (False, True):
        outer = clips[..., -_LEAST_PADDING:].flip(2) if at_end else clips[..., :_LEAST_PADDING]
        edge = outer[..., :1]
        padded = (outer == edge).all(2, True) & (length > _LEAST_PADDING) | (edge == 0)
        if clips.is_cpu and not torch.compiler.is_compiling() and not padded.any():
            continue
        differs = (clips != edge).byte()
        run = (differs.flip(2) if at_end else differs).argmax(2, True).int() * padded
        time = torch.arange(length, dtype=torch.int32, device=clips.device)
        views = torch.where(time >= length - run if at_end else time < run, edge.float(), views)
    return views


def _peak(clips: Tensor) -> Tensor:
    low, high = (bound(clips.detach(), (1, 2), True).float() for bound in (torch.amin, torch.amax))
    return high.maximum(-low)


def check_layout(channels: int, length: int) -> None:
    check_clip(channels, length)
    if channels > 64 and 0 < length <= 8:
        raise ValueError(f"Shape {channels, length} looks like (T, C). Use x.swapaxes(-1, -2).")


def clip_timing(call: Call, clip: Leaf, lengths: Any, rate: int | None) -> dict[str, Tensor]:
    """Return the sample "rate", (1,), and each clip's unpadded "span", (N, 2), if they are known.

    `lengths` and `rate` are the user's arguments. Without them, the call's other items may tell.
    """
    alone = len(call.samples) == 1
    near = [x for x in call.leaves if (alone or x.place in (clip.place, ())) and x.path]
    named = [x for x in near if _RATE_KEYS & set(x.path[-2:])]
    stated = [y for x in named for y in (x.value if x.shape else [x.value])]
    beside = [x.value for x in near if x.path in [(*clip.path[:-1], y) for y in (0, 1, "rate")]]
    stated += [x for x in beside if isinstance(x, int) and x in _USUAL_RATES]
    stated = [x for x in (stated if rate is None else [rate]) if x is not None]
    if len(rates := sorted({integer("sample_rate", x, 4000, 192_000) for x in stated})) > 1:
        raise ValueError(f"The clips of one call have the rates {rates}. Call once for each.")
    timing = {"rate": torch.tensor(rates)} if rates else {}
    if lengths is not None:
        return timing | {"span": F.pad(_lengths(lengths, clip.shape)[:, None], (1, 0))}
    span = _span(clip, near) if len(clip.shape) > 1 else None
    return timing if span is None else timing | {"span": span}


def _span(clip: Leaf, others: list[Leaf]) -> Tensor | None:
    """Find where each row of a batch starts and stops. Return None if it may be a single clip."""
    rows, length = clip.shape[0], clip.shape[-1]
    whole = torch.tensor([[0, length]]).expand(rows, 2)
    span = whole if "input_values" in clip.path else None
    for other in others:
        if other.path[-1] == "attention_mask" and other.shape == (rows, length):
            valid = to_tensor(other.value).cpu().bool().byte()
            ends = torch.stack([valid.argmax(1), length - valid.flip(1).argmax(1)], dim=1)
            return ends * valid.amax(1, True)
        # A whole number for each row makes it a batch. They may be its labels or its lengths.
        if other.shape == (rows,) and not (ends := to_tensor(other.value)).is_floating_point():
            if ends.is_cpu and rows and _are_lengths(ends.long(), to_tensor(clip.value)):
                return F.pad(ends.long()[:, None].clamp(max=length), (1, 0))
            span = whole
    return span


def _are_lengths(ends: Tensor, clips: Tensor) -> bool:
    """Tell whether the longest of `ends` fills the batch, or only faint noise follows each."""
    if ends.min() < 0 or ends.max() == clips.shape[-1] or not (clips.is_cpu and clips.numel()):
        return bool(ends.min() >= 0 and ends.max() == clips.shape[-1])
    faint = clips.abs().max() / 100
    return not any((x[..., end:].abs() > faint).any() for x, end in zip(clips, ends, strict=True))


def _lengths(lengths: Any, shape: tuple[int, ...]) -> Tensor:
    counts = torch.as_tensor(lengths).cpu().flatten()
    clips = shape[0] if len(shape) == 3 or (len(shape) == 2 and len(counts) != 1) else 1
    fractional = counts.is_floating_point() and len(counts)
    if len(counts) != clips or fractional or ((counts < 0) | (counts > shape[-1])).any():
        raise ValueError(
            f"lengths= needs a whole number of samples, up to {shape[-1]}, for each of the "
            f"{clips} clip(s), and is {counts[:8].tolist()}. Multiply any fractions by the length."
        )
    return counts.long()
