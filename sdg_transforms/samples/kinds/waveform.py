"""Sound."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.limits import check_clip
from sdg_transforms.nn.ops.heat import heat
from sdg_transforms.nn.ops.loudness import normalise_rms
from sdg_transforms.nn.ops.resampling import resample
from sdg_transforms.nn.ops.spectral import LogMel
from sdg_transforms.samples import bundled
from sdg_transforms.samples.containers import declared_role, find_container
from sdg_transforms.samples.kinds.base import Format, InputOptions, Item, SampleKind, Tensors
from sdg_transforms.samples.kinds.waveform_batch import NOT_AUDIO, WaveformBatch, check_layout
from sdg_transforms.samples.roles import Role
from sdg_transforms.samples.values import to_float

AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"}
    | {".m4a", ".aac", ".wma"}  # libsndfile cannot read these, and they must not vanish unnamed.
)


#: Clips are measured at one level, which puts the log-mel floor about 60 dB under their mean.
_MEASURED_RMS = 0.05
_PREVIEW_SECONDS = 30


class WaveformKind(SampleKind):
    name = "audio"
    plural = "audio"
    suffixes = AUDIO_SUFFIXES
    keys = ("waveform", "audio", "input_values", "wav", "speech", "array", "samples")
    format_keys = ("sample_rate", "clip_seconds")
    option_keys = ("sample_rate",)
    excerpted = True

    def find(self, values: list[Any]) -> list[bool]:
        """The largest plain tensor, so a label may stand before it."""
        if any(declared_role(value) is Role.SAMPLE for value in values):
            raise TypeError(NOT_AUDIO)
        plain = [n for n, x in enumerate(values) if find_container(x) and not declared_role(x)]
        if not plain:
            if any(isinstance(value, np.ndarray) for value in values):
                raise TypeError("Got a NumPy array. Convert it first, with torch.from_numpy.")
            raise TypeError(
                "Found no waveform in the input. Pass a tensor (T,), (C, T) or (B, C, T)."
            )
        chosen = max(plain, key=lambda index: (values[index].numel(), values[index].ndim))
        return [index == chosen for index in range(len(values))]

    def count(self, value: Any) -> int:
        return len(WaveformBatch(value).samples)

    def batch(self, value: Any, options: InputOptions) -> WaveformBatch:
        return WaveformBatch(value)

    def read(self, path: Path, at_least: int | None = None) -> list[Item]:
        return [Item(*read_audio(path))]

    def resembles(self, tensor: Tensor) -> bool:
        return tensor.ndim == 1 or (tensor.ndim == 2 and len(tensor) <= 8 and tensor.shape[1] > 64)

    def item(self, tensor: Tensor, rate: int | None) -> Item:
        if rate is None:
            raise ValueError("The data set returns waveforms: state their rate with sample_rate=.")
        check_layout(torch.atleast_2d(tensor).shape)
        if not tensor.numel() or not tensor.isfinite().all():
            raise ValueError("The data set returned an empty or non-finite waveform. Leave it out.")
        return Item(to_float(torch.atleast_2d(tensor)), rate)

    def extent(self, item: Item) -> float:
        assert item.rate
        return item.content.shape[-1] / item.rate

    def default_format(self, extent: float, rate: int | None) -> dict[str, Any]:
        assert rate
        seconds = round(min(max(extent, 0.1), 1.0), 2)
        return {"sample_rate": min(max(rate, 4000), 16000), "clip_seconds": seconds}

    def formatted(self, item: Item, form: Format, start: float | None = None) -> Tensor:
        assert item.rate and form.sample_rate and form.clip_seconds
        length = round(form.clip_seconds * form.sample_rate)
        start = torch.rand(()).item() if start is None else start
        return mono_clip(item.content, item.rate, form.sample_rate, length, start)

    def features(self, form: Format, device: torch.device) -> Tensors:
        assert form.sample_rate
        log_mel = LogMel.short_time(form.sample_rate).to(device)
        return lambda clips: log_mel(_MEASURED_RMS * normalise_rms(clips)[0])

    def level(self, batch: Tensor) -> Tensor:
        return batch.square().mean(-1, keepdim=True).sqrt()

    def examples(self, form: Format) -> dict[str, Item]:
        assert form.sample_rate
        return {"synthetic vowel": Item(bundled.vowel(form.sample_rate), form.sample_rate)}

    def previewed(self, item: Item) -> Tensor:
        assert item.rate
        return item.content[:, : _PREVIEW_SECONDS * item.rate]

    def pictures(self, samples: list[Tensor], rate: int | None) -> list[Tensor]:
        """Log-mel spectrograms, on one colour scale so that levels can be compared."""
        assert rate
        mels = torch.stack([LogMel.short_time(rate)(clip.mean(0)) for clip in samples])
        shades = (mels - mels.min()) / (mels.max() - mels.min()).clamp(min=1e-6)
        return [heat(shade) for shade in F.interpolate(shades.flip(1)[None], (128, 128))[0]]

    def files(self, samples: dict[str, Tensor], rate: int | None) -> dict[str, bytes]:
        """WAV files under one gain, so that nothing clips and the levels stay comparable."""
        import soundfile  # Image users never load libsndfile.

        peak, files = max(1.0, *(clip.abs().max().item() for clip in samples.values())), {}
        for name, clip in samples.items():
            buffer = io.BytesIO()
            soundfile.write(buffer, (clip / peak).T.numpy(), rate, format="WAV")
            files[f"{name}.wav"] = buffer.getvalue()
        return files


WAVEFORM = WaveformKind()


def read_audio(path: Path) -> tuple[Tensor, int]:
    """The waveform as float32 (C, T), and its sample rate."""
    import soundfile  # Image users never load libsndfile.

    with soundfile.SoundFile(path) as file:
        check_clip(file.channels, file.frames)
        waveform, rate = (
            torch.from_numpy(file.read(dtype="float32", always_2d=True)).T,
            file.samplerate,
        )
    if not waveform.numel() or not waveform.isfinite().all():
        raise ValueError("it holds no samples, or non-finite ones")
    return waveform, rate


def mono_clip(waveform: Tensor, rate: int, target_rate: int, length: int, start: float) -> Tensor:
    """`length` samples at `target_rate`, (1, length), from the share `start` of the way through.

    A short clip is repeated: silence as padding would dominate its log-mel features.
    """
    needed = -(-length * rate // target_rate)
    first = round(start * max(waveform.shape[-1] - needed, 0))
    clip = waveform[:, first : first + needed].mean(0, keepdim=True)
    clip = resample(clip, -(-clip.shape[-1] * target_rate // rate))
    return clip.repeat(1, -(-length // clip.shape[-1]))[:, :length]
