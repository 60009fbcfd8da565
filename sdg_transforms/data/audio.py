"""Audio files and waveforms."""

from pathlib import Path

import torch
from torch import Tensor

from sdg_transforms._limits import check_clip
from sdg_transforms._resampling import resample

AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"}
    | {".m4a", ".aac", ".wma"}  # libsndfile cannot read these, and they must not vanish unnamed.
)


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


def read_response(path: Path, target_rate: int) -> Tensor:
    """The first quarter second of an impulse response's first channel: (T,)."""
    import torchaudio  # Image users never load it.

    try:
        waveform, rate = read_audio(path)
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    return torchaudio.functional.resample(waveform[0, : rate // 4], rate, target_rate)


def convolve(waveform: Tensor, response: Tensor) -> Tensor:
    """(..., T) through an impulse response, at its own length and loudness."""
    from torchaudio.functional import fftconvolve

    kernel = response.to(waveform)[(None,) * (waveform.ndim - response.ndim)]
    heard = fftconvolve(waveform, kernel)[..., : waveform.shape[-1]]
    energy = heard.norm(dim=-1, keepdim=True).clamp(min=1e-12)
    return heard * waveform.norm(dim=-1, keepdim=True) / energy
