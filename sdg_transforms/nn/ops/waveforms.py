"""Change the loudness or the sample rate of clips."""

import torch
from torch import Tensor

_CHUNK = 2**20


def clip_rms(clips: Tensor) -> Tensor:
    """Compute each clip's RMS, without a gradient: (B, C, T) → (B, 1, 1)."""
    chunks = clips.detach().split(_CHUNK, dim=2)
    # Dividing by the peak first keeps the squares of very quiet and very loud clips in range.
    peak = torch.stack([x.abs().amax((1, 2), keepdim=True) for x in chunks]).amax(0)
    peak = peak.clamp(min=torch.finfo(clips.dtype).tiny)
    energy = torch.stack([(x / peak).square().sum((1, 2), keepdim=True) for x in chunks]).sum(0)
    return peak * (energy / clips.shape[1:].numel()).sqrt()


def normalise_rms(clips: Tensor) -> tuple[Tensor, Tensor]:
    """Scale clips (B, C, T) to unit RMS. Return them and their old RMS. Silence stays silent."""
    rms = clip_rms(clips)
    return clips / rms.clamp(min=torch.finfo(clips.dtype).tiny), rms


def resample(waveform: Tensor, length: int) -> Tensor:
    """Resample (..., T) to `length` samples.

    It uses an FFT, because the usual polyphase filter can need gigabytes of memory.
    """
    if length == waveform.shape[-1]:
        return waveform
    return torch.fft.irfft(torch.fft.rfft(waveform, norm="forward"), length, norm="forward")
