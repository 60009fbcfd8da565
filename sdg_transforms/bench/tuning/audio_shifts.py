"""Simulate domain shifts on clips (B, 1, T).

Times are in samples and frequencies in radians per sample, so no shift needs the sample rate.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.bench.tuning.families import Family


def _between(x: Tensor, low: float, high: float) -> Tensor:
    return torch.empty(len(x), 1, 1).uniform_(low, high)


def _rms(x: Tensor) -> Tensor:
    return x.square().mean(2, keepdim=True).sqrt() + 1e-9


def _through(x: Tensor, kernel: Tensor) -> Tensor:
    """Convolve each clip with its impulse response `kernel`, keeping its length and RMS."""
    size = x.shape[2] + kernel.shape[2]
    heard = torch.fft.irfft(torch.fft.rfft(x, size) * torch.fft.rfft(kernel, size), size)[
        ..., : x.shape[2]
    ]
    return heard * _rms(x) / _rms(heard)


def _beside(x: Tensor, other: Tensor) -> Tensor:
    """Mix `other` into `x`, at a random RMS level 3 to 15 dB below that of `x`."""
    return x + other * _rms(x) / _rms(other) * 10 ** -_between(x, 0.15, 0.75)


def _level(x: Tensor) -> Tensor:
    return x * 10 ** _between(x, -1.2, 1)


def _noise(x: Tensor) -> Tensor:
    return _beside(x, _through(torch.randn_like(x), _between(x, 0, 0.95) ** torch.arange(32)))


def _microphone(x: Tensor) -> Tensor:
    return _through(x, torch.randn(len(x), 1, 12) * 0.7 ** torch.arange(12))


def _room(x: Tensor) -> Tensor:
    taps = torch.arange(min(x.shape[2], 4000))
    return _through(x, torch.randn(len(x), 1, len(taps)) * (-taps / _between(x, 150, 900)).exp())


def _clipping(x: Tensor) -> Tensor:
    limit = _rms(x) * _between(x, 0.2, 1)
    return x.clamp(-limit, limit)


def _quantisation(x: Tensor) -> Tensor:
    step = _rms(x) * _between(x, 0.3, 1.2)
    return (x / step).round() * step


def _hum(x: Tensor) -> Tensor:
    return _beside(x, (torch.arange(x.shape[2]) * _between(x, 0.03, 0.3)).sin().sign())


def _interference(x: Tensor) -> Tensor:
    """Add background babble: three other clips of the batch, reversed so they reveal no class."""
    others = [(x / _rms(x)).roll((n, 997 * n), (0, 2)) for n in (1, 2, 3)]
    return _beside(x, torch.stack(others).sum(0).flip(2))


def _echo(x: Tensor) -> Tensor:
    return _through(x, F.one_hot(torch.randint(8, 600, (len(x), 1)), 600) * 0.9 + torch.eye(1, 600))


def _phasing(x: Tensor) -> Tensor:
    """Apply a sweeping comb filter, as when the sound's source or the microphone moves."""
    times = torch.arange(x.shape[2])
    delays = 8 + 6 * (times * _between(x, 0.0005, 0.003)).sin()
    return (x + 0.9 * x.gather(2, (times - delays).clamp(min=0).long())) / 1.35


def _speed(x: Tensor) -> Tensor:
    places = torch.arange(x.shape[2]) * _between(x, -0.15, 0.15).exp() % (x.shape[2] - 1)
    return x.gather(2, places.long()).lerp(
        x.gather(2, (places.long() + 1).clamp(max=x.shape[2] - 1)), places.frac()
    )


AUDIO_FAMILIES = {
    "level": Family(_level, "loudness"),
    "noise": Family(_noise, "faint sounds"),
    "microphone": Family(_microphone, "timbre"),
    "room": Family(_room, "reverberation"),
    "clipping": Family(_clipping, "distortion"),
    "quantisation": Family(_quantisation, involves=("noise",)),
    "hum": Family(_hum, involves=("noise",)),
    "interference": Family(_interference, involves=("noise",)),
    "echo": Family(_echo, involves=("room",)),
    "phasing": Family(_phasing, involves=("microphone",)),
    "speed": Family(_speed, "pitch or speed", moves=True),
}
