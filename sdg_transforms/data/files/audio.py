"""Read recordings and impulse responses."""

from pathlib import Path

import torch
from torch import Tensor

from sdg_transforms._core.limits import check_clip
from sdg_transforms.data.files import reading


def read_audio(path: Path) -> tuple[Tensor, int]:
    """Read a file as a float32 waveform (C, T), and return it with its sample rate."""
    import soundfile  # Image users never load libsndfile.

    with reading(path), soundfile.SoundFile(path) as file:
        check_clip(file.channels, file.frames)
        waveform = torch.from_numpy(file.read(file.frames, dtype="float32", always_2d=True)).T
        if not waveform.numel() or not waveform.isfinite().all():
            raise ValueError("it holds no samples, or non-finite ones")
        return waveform, file.samplerate


def read_response(path: Path, target_rate: int) -> Tensor:
    """Read an impulse response (T,): the first 0.25 s of channel 0, resampled to `target_rate`."""
    import torchaudio  # Image users never load it.

    waveform, rate = read_audio(path)
    return torchaudio.functional.resample(waveform[0, : rate // 4], rate, target_rate)
