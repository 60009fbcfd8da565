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
