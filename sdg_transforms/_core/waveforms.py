"""Measure and resample sound."""

import torch
from torch import Tensor, nn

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
    """Resample (..., T) to `length` by FFT, since a polyphase filter can need gigabytes."""
    if length == waveform.shape[-1]:
        return waveform
    return torch.fft.irfft(torch.fft.rfft(waveform, norm="forward"), length, norm="forward")


class LogMel(nn.Module):
    """Compute log-mel spectrograms, log(mel power + 10⁻⁶): (..., T) → (..., mels, frames).

    `window` and `hop` are in samples. The defaults are the SLNP paper's 256 bins at 16 kHz, with
    130 ms windows every 30 ms.
    """

    def __init__(
        self, sample_rate: int = 16000, mels: int = 256, window: int = 2080, hop: int = 480
    ) -> None:
        super().__init__()
        from torchaudio.transforms import MelSpectrogram  # Image users never load torchaudio.

        self.mel = MelSpectrogram(
            sample_rate, n_fft=window, hop_length=hop, n_mels=mels, pad_mode="constant"
        )

    @classmethod
    def short_time(cls, sample_rate: int) -> "LogMel":
        """Build a `LogMel` for speech: 40 bins, with 32 ms windows every 16 ms."""
        window = round(0.032 * sample_rate)
        return cls(sample_rate, mels=40, window=window, hop=window // 2)

    def forward(self, waveform: Tensor) -> Tensor:
        return (self.mel(waveform) + 1e-6).log()
