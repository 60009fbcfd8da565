"""Resampling by FFT. A polyphase filter needs gigabytes for an odd pair of rates."""

import torch
from torch import Tensor


def resample(waveform: Tensor, length: int) -> Tensor:
    """Band-limited resampling of (..., T) to `length` samples, for any pair of rates."""
    if length == waveform.shape[-1]:
        return waveform
    return torch.fft.irfft(torch.fft.rfft(waveform, norm="forward"), length, norm="forward")
