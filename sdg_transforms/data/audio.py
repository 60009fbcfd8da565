"""Audio files and waveforms."""

from pathlib import Path

import torch
from torch import Tensor

AUDIO_SUFFIXES = frozenset({".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"})


def read_audio(path: Path) -> tuple[Tensor, int]:
    """The waveform as float32 (C, T), and its sample rate."""
    import soundfile  # Image users never load libsndfile.

    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    waveform = torch.from_numpy(samples).T
    if not waveform.numel() or not waveform.isfinite().all():
        raise ValueError("it holds no samples, or non-finite ones")
    return waveform, rate


def mono_clip(waveform: Tensor, rate: int, target_rate: int, length: int, start: float) -> Tensor:
    """`length` samples at `target_rate`, (1, length), from the share `start` of the way through.

    A short clip is repeated: silence as padding would dominate its log-mel features.
    """
    from torchaudio.functional import resample

    needed = -(-length * rate // target_rate)
    first = round(start * max(waveform.shape[-1] - needed, 0))
    clip = resample(waveform[:, first : first + needed].mean(0, keepdim=True), rate, target_rate)
    return clip.repeat(1, -(-length // clip.shape[-1]))[:, :length]


def read_response(path: Path, target_rate: int) -> Tensor:
    """The first quarter second of an impulse response's first channel: (T,)."""
    from torchaudio.functional import resample

    try:
        waveform, rate = read_audio(path)
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    return resample(waveform[0, : rate // 4], rate, target_rate)


def convolve(waveform: Tensor, response: Tensor) -> Tensor:
    """(..., T) through an impulse response, at its own length and loudness."""
    from torchaudio.functional import fftconvolve

    kernel = response.to(waveform)[(None,) * (waveform.ndim - response.ndim)]
    heard = fftconvolve(waveform, kernel)[..., : waveform.shape[-1]]
    energy = heard.norm(dim=-1, keepdim=True).clamp(min=1e-12)
    return heard * waveform.norm(dim=-1, keepdim=True) / energy
