"""Read recordings and impulse responses."""

from pathlib import Path

import torch
from torch import Tensor

from sdg_transforms._core.limits import check_clip

AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"}
    | {".m4a", ".aac", ".wma"}  # Reported as unreadable, not ignored: libsndfile lacks them.
)


def read_audio(path: Path) -> tuple[Tensor, int]:
    """Read a file as a float32 waveform (C, T), and return it with its sample rate."""
    import soundfile  # Image users never load libsndfile.

    with soundfile.SoundFile(path) as file:
        check_clip(file.channels, file.frames)
        waveform = torch.from_numpy(file.read(file.frames, dtype="float32", always_2d=True)).T
        rate = file.samplerate
    if not waveform.numel() or not waveform.isfinite().all():
        raise ValueError("it holds no samples, or non-finite ones")
    return waveform, rate


def read_response(path: Path, target_rate: int) -> Tensor:
    """Read an impulse response (T,): the first 0.25 s of channel 0, resampled to `target_rate`."""
    import torchaudio  # Image users never load it.

    try:
        waveform, rate = read_audio(path)
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    return torchaudio.functional.resample(waveform[0, : rate // 4], rate, target_rate)
