"""Resampling by FFT. A polyphase filter needs gigabytes for an odd pair of rates."""

import torch
from torch import Tensor


def resample(waveform: Tensor, length: int) -> Tensor:
    """Resample (..., T) to `length` samples by FFT, which is band-limited and takes any ratio."""
    if length == waveform.shape[-1]:
        return waveform
    return torch.fft.irfft(torch.fft.rfft(waveform, norm="forward"), length, norm="forward")
