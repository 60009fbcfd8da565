"""The parts of a simulated recording channel, set by U(0, 1) numbers of shape (B, 1, 1).

`amount`, (B, 1, 1), scales a part, and 0 disables it. Curves are log amplitudes at the frequencies
`hertz`, of which `top` is the highest.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

#: The probability that a view gets each part.
PROBABILITIES = {
    "microphone": 0.7,
    "high_pass": 0.35,
    "low_pass": 0.3,
    "resonance": 0.3,
    "room": 0.5,
    "compression": 0.25,
    "clipping": 0.2,
    "roughness": 0.2,
    "noise": 0.65,
}
#: A room's RT60 in seconds, and the ratio of its reverberant to its direct sound in decibels.
_RT60, _WET_DB = (0.15, 1.2), (-10.0, 14.0)
_HIGH_PASS, _LOWEST_LOW_PASS = (80.0, 600.0), 2000.0
#: The range of filter orders (each is 6 dB an octave), and the largest attenuation (43 dB).
_ORDER, _DEPTH = (2.0, 16.0), 5.0
#: The range of a resonance's width in octaves, and its largest log gain (12 dB).
_OCTAVES, _HEIGHT = (0.08, 0.6), 1.4
#: The added noises together stay at least this many decibels under the clip, at any strength.
LEAST_SNR_DB = 10.0


class ChannelParameters(NamedTuple):
    """The random settings of a simulated room, microphone and line, for a batch of clips."""

    rt60: Tensor
    wet: Tensor
    high_pass: Tensor
    low_pass: Tensor
    order: Tensor
    centre: Tensor
    width: Tensor
    height: Tensor
    ratio: Tensor
    drive: Tensor
    roughness: Tensor
    snr: Tensor
    tilt: Tensor
    modulation: Tensor
    filtered: Tensor


def log_uniform(bounds: tuple[float, float], uniform: Tensor) -> Tensor:
    return bounds[0] * (bounds[1] / bounds[0]) ** uniform


def from_decibels(bounds: tuple[float, float], uniform: Tensor) -> Tensor:
    return 10 ** ((bounds[0] + (bounds[1] - bounds[0]) * uniform) / 20)


def band_limits(
    hertz: Tensor, top: float, params: ChannelParameters, amounts: dict[str, Tensor]
) -> Tensor:
    """Return the gain (natural log) at `hertz` of a Butterworth high-pass and low-pass filter."""
    order = 2 * log_uniform(_ORDER, params.order)
    low = log_uniform(_HIGH_PASS, params.high_pass)
    high = log_uniform((min(_LOWEST_LOW_PASS, top / 2), top), params.low_pass)
    under, over = (F.softplus(order * x.log()) / 2 for x in (low / hertz, hertz / high))
    under, over = under.clamp(max=_DEPTH), over.clamp(max=_DEPTH)
    return -amounts["high_pass"] * under - amounts["low_pass"] * over


def resonance(hertz: Tensor, top: float, params: ChannelParameters, amount: Tensor) -> Tensor:
    """Return the gain (natural log) at `hertz` of one bell-shaped peak or dip in the spectrum."""
    centre, width = log_uniform((200, top), params.centre), log_uniform(_OCTAVES, params.width)
    octaves = (hertz / centre).log2() / width
    return amount * _HEIGHT * (2 * params.height - 1) * (-octaves.square() / 2).exp()


def room_response(noise: Tensor, rate: int, params: ChannelParameters, amount: Tensor) -> Tensor:
    """Build a room's impulse response (B, 1, taps): a unit impulse, then decaying white `noise`."""
    decay = math.log(1000) / (rate * log_uniform(_RT60, params.rt60))
    taps = torch.arange(noise.shape[-1], device=noise.device, dtype=noise.dtype)
    wet = amount * from_decibels(_WET_DB, params.wet) * (2 * decay).sqrt()
    return (noise * wet * (-decay * taps).exp()).where(taps > 0, 1)
