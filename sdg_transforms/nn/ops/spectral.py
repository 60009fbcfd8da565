"""Log-mel features."""

from torch import Tensor, nn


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
