"""BC-ResNet-1 for acoustic scenes, the SLNP paper's audio backbone."""

import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.waveforms import LogMel
from sdg_transforms.slnp.norms import RFN


class BCResNet(nn.Module):
    """Classify waveforms (B, T) or (B, C, T) into logits (B, classes). Channels are averaged.

    Args:
        classes: The number of classes.
        front_end: Makes the spectrogram; by default the paper's 256 log-mel bins at 16 kHz.
        rfn: Apply `RFN`, a frequency-wise norm, to the spectrogram and after each stage.
        dropout: The probability of dropping a channel in each block's temporal branch.
    """

    def __init__(
        self, classes: int, front_end: LogMel | None = None, rfn: bool = False, dropout: float = 0.1
    ) -> None:
        super().__init__()
        norm = RFN if rfn else nn.Identity
        self.front_end = front_end or LogMel()
        self.stem = nn.Sequential(
            norm(), nn.Conv2d(1, 20, 5, 2, padding=2, bias=False), nn.BatchNorm2d(20), nn.ReLU()
        )
        self.stages = nn.Sequential()
        inputs, bins = 20, (self.front_end.mel.n_mels + 1) // 2
        for index, (depth, width) in enumerate(zip((2, 2, 2, 3), (10, 15, 20, 25), strict=True)):
            widths = [inputs] + [width] * (depth - 1)
            stage = nn.Sequential(*(_BroadcastBlock(x, width, bins, dropout) for x in widths))
            inputs = width
            if index < 2:
                stage.append(nn.MaxPool2d(2, ceil_mode=True))
                bins = (bins + 1) // 2
            self.stages.append(stage.append(norm()))
        self.head = nn.Linear(inputs, classes)

    def forward(self, waveforms: Tensor) -> Tensor:
        mono = waveforms.mean(1) if waveforms.ndim == 3 else waveforms
        return self.head(self.stages(self.stem(self.front_end(mono)[:, None])).mean((2, 3)))


class _SubSpectralNorm(nn.Module):
    """Batch norm with separate statistics for each of up to five equal frequency bands."""

    def __init__(self, channels: int, bins: int) -> None:
        super().__init__()
        self.bands = next(bands for bands in (5, 4, 3, 2, 1) if bins % bands == 0)
        self.norm = nn.BatchNorm2d(channels * self.bands)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x.reshape(len(x), x.shape[1] * self.bands, -1, x.shape[3])).view(x.shape)


class _BroadcastBlock(nn.Module):
    """A BC-ResNet block: x + f₂(x) + f₁(mean over frequency of f₂(x)), followed by a ReLU.

    f₂ convolves along frequency, and f₁ along time. If the width changes, x is not added.
    """

    def __init__(self, inputs: int, width: int, bins: int, dropout: float) -> None:
        super().__init__()
        self.transition = None
        if inputs != width:
            widen = nn.Conv2d(inputs, width, 1, bias=False)
            self.transition = nn.Sequential(widen, nn.BatchNorm2d(width), nn.ReLU())
        self.frequency = nn.Sequential(
            nn.Conv2d(width, width, (3, 1), padding=(1, 0), groups=width, bias=False),
            _SubSpectralNorm(width, bins),
        )
        self.time = nn.Sequential(
            nn.Conv2d(width, width, (1, 3), padding=(0, 1), groups=width, bias=False),
            nn.BatchNorm2d(width),
            nn.SiLU(),
            nn.Conv2d(width, width, 1, bias=False),
            nn.Dropout2d(dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        residual = self.frequency(x if self.transition is None else self.transition(x))
        residual = residual + self.time(residual.mean(2, keepdim=True))
        return F.relu(x + residual if self.transition is None else residual)
