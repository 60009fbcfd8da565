"""An SLNP level for audio that simulates a recording channel."""

import math
from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.noise import seeded_noise
from sdg_transforms._core.numbers import soft_bound
from sdg_transforms._core.waveforms import clip_rms
from sdg_transforms.slnp.perturbation import Recording
from sdg_transforms.slnp.speech.channel_parts import (
    LEAST_SNR_DB,
    PROBABILITIES,
    ChannelParameters,
    band_limits,
    from_decibels,
    log_uniform,
    resonance,
    room_response,
)
from sdg_transforms.slnp.speech.response_flow import BANDS, ResponseFlow, band_of

#: In seconds: the longest reverberation, a filter's ringing, and the length of the looped noise.
_TAIL, _RINGING, _PERIOD = 0.6, 0.02, 1.0
#: Seconds between the interpolation points of the compressor's gain and the noise's envelope.
_KNOT = 0.06
#: The number of frequencies in a response curve, and of separately modulated coloured noises.
_POINTS, _COLOURS = 192, 3
#: The strongest compression, as a fraction of the log envelope, and the highest clipping gain.
_RATIO, _DRIVE = 0.5, 1.5
#: The largest standard deviations of codec noise (relative to the signal), and of the log of the
#: background noise's envelope.
_ROUGHNESS, _MODULATION = 0.35, 0.9
#: The largest change in log amplitude, which equals 17 dB.
_LOUDNESS_BOUND = 2.0
#: How many samples of each channel are processed at a time.
_CHUNK = 2**18
_COLOUR_KNOTS = 10
#: The key of `effects` that scales each part, where it is not "microphone".
_EFFECT_OF = {"room": "room", "noise": "noise", "roughness": "noise"}
#: The sizes of the parts of one view's standard normal noise, in the order that `_views` uses.
_SIZES = [BANDS, len(PROBABILITIES), len(ChannelParameters._fields), _COLOURS * _COLOUR_KNOTS, 1, 1]


class ChannelPerturbation(nn.Module):
    """Augment clips (B, C, T) with a simulated room, microphone and transmission line.

    Standard normal noise δ sets each clip's simulation. Some of δ becomes the microphone's
    frequency response, through a normalising flow that was fitted to real microphones. The rest
    sets the reverberation, filters, compression, clipping and added noise, within fixed ranges.
    Timing is unchanged.

    Fitting calibrates one gain that scales all of these effects. It does not scale the random
    change in loudness, whose log has the standard deviation `level_spread`.
    """

    #: The keys of the option `effects`, and the probability that a view gets each part.
    effects: ClassVar[tuple[str, ...]] = ("room", "microphone", "noise")
    probabilities: ClassVar[dict[str, float]] = PROBABILITIES
    #: The range of the background noise's level under the clip, in decibels.
    snr_db = (-2.0, 28.0)
    noise_size = sum(_SIZES)

    def __init__(
        self,
        layers: int = 2,
        width: int = 8,
        max_log_scale: float = 1.0,
        sample_rate: int = 16000,
        level_spread: float = 0.7,
    ) -> None:
        super().__init__()
        self.flow = ResponseFlow(layers, width, max_log_scale)
        self.rate = sample_rate
        self.level_spread = level_spread
        self.log_gain = nn.Parameter(torch.zeros(()))

    def draw(self, like: Tensor) -> Tensor:
        return like.new_empty(len(like), self.noise_size).normal_()

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        return self._views(x, noise, blend * strength, Recording(strength)), noise

    def augment(
        self, samples: Tensor, seeds: Tensor, blend: Tensor, recording: Recording
    ) -> Tensor:
        noise = seeded_noise(seeds, self.noise_size, samples.device)
        return self._views(samples, noise, blend * recording.strength, recording)

    def _response(self, latent: Tensor) -> Tensor:
        return self.flow.inverse(latent)

    def _views(self, x: Tensor, noise: Tensor, weight: Tensor, recording: Recording) -> Tensor:
        latent, gates, choices, colours, loudness, seed = noise[:, None].split(_SIZES, dim=2)
        rate, effects = round(self.rate * recording.rate_ratio), recording.effects or {}
        uniform, weight = torch.special.ndtr, weight[:, None, None]
        amount = (weight * self.log_gain.exp()).clamp(max=3)
        amounts, gates = {}, uniform(gates)
        for n, (name, chance) in enumerate(self.probabilities.items()):
            factor = effects.get(_EFFECT_OF.get(name, "microphone"), 1.0)
            amounts[name] = amount * (gates[..., n : n + 1] < chance) * factor
        params = ChannelParameters(*uniform(choices).split(1, 2))
        seeds = (uniform(seed) * 2**40).long().flatten()
        top, length = rate / 2, x.shape[-1]
        points = torch.linspace(0, 1, _POINTS, device=x.device, dtype=x.dtype)
        hertz = log_uniform((40, top), points)
        microphone = _at(self._response(latent[:, 0])[:, None], band_of(hertz))
        line = band_limits(hertz, top, params, amounts) + amounts["microphone"] * microphone
        curve = line + resonance(hertz, top, params, amounts["resonance"])

        taps = min(round(_TAIL * rate), length)
        period = _power_of_two(min(_PERIOD * rate, length + 1))
        knots = -(-length // round(_KNOT * rate)) + 1
        sizes = [taps, _COLOURS * (period + 2), period, _COLOURS * knots]
        white = seeded_noise(seeds, sum(sizes), x.device)[:, None]
        tail, spectra, grain, swell = white.split(sizes, 2)
        room = room_response(tail, rate, params, amounts["room"])
        rms = clip_rms(x)
        heard = _filtered(x, rms, room, curve, rate)

        # Each noise has a random spectrum with a shared tilt. Half the views also filter it by
        # `line`.
        tints = F.interpolate(colours.view(len(x), _COLOURS, -1), _POINTS, mode="linear")
        tints = tints - 1.2 * params.tilt * (hertz / 300).log1p() + line * (params.filtered < 0.5)
        spectra = torch.complex(*spectra.reshape(len(x), _COLOURS, 2, -1).unbind(2))
        hiss = torch.fft.irfft(spectra * _on_bins(tints - tints.amax(2, True), period, rate))
        hiss = hiss * (_COLOURS * hiss.square().mean(2, True) + 1e-20).rsqrt()
        swell = (_MODULATION * params.modulation * swell.view(len(x), _COLOURS, -1)).exp()
        swell = swell * swell.square().mean((1, 2), True).rsqrt()
        background = amounts["noise"] / from_decibels(self.snr_db, params.snr)
        codec = _ROUGHNESS * params.roughness * amounts["roughness"].clamp(max=1)
        total = (background.square() + codec.square() + 1e-12).sqrt()
        quieter = (10 ** (-LEAST_SNR_DB / 20) / total).clamp(max=1)
        swell, grain = swell * background * quieter, 1 + grain * codec * quieter

        loudness = soft_bound(weight * self.level_spread * loudness, _LOUDNESS_BOUND)
        loudness = loudness * effects.get("microphone", 1.0)
        if recording.gain_db is not None:
            loudness = loudness * (recording.gain_db * math.log(10) / 20 / _LOUDNESS_BOUND)
        ratio = _RATIO * params.ratio * amounts["compression"].clamp(max=1)
        drive = (_DRIVE * params.drive * amounts["clipping"]).clamp(min=1e-4)
        views = _shaped(heard, round(_KNOT * rate), ratio, drive, [grain, hiss], swell)
        return views.mul_(rms * loudness.exp() / clip_rms(views).clamp(min=1e-12))


def _filtered(x: Tensor, rms: Tensor, room: Tensor, curve: Tensor, rate: int) -> Tensor:
    """Scale clips `x` (B, C, T) by 1/`rms`, add reverberation, and equalise them.

    `room` is an impulse response (B, 1, taps). `curve` (B, 1, `_POINTS`) holds the equaliser's log
    gains, at log-spaced frequencies from 40 Hz to half the sample `rate`. It is applied with zero
    phase and a peak gain of 1. The convolution is by overlap-save.
    """
    length, after = x.shape[-1], round(_RINGING * rate)
    reach = room.shape[-1] + 2 * after
    size = _power_of_two(reach + min(length, 2 * reach))
    hop, scale = size - reach, 1 / rms.clamp(min=torch.finfo(x.dtype).tiny)
    transfer = torch.fft.rfft(room, size) * _on_bins(curve - curve.amax(2, True), size, rate)
    heard = torch.empty_like(x, memory_format=torch.contiguous_format)
    step = max(_CHUNK // hop, 1) * hop
    for first in range(0, length, step):
        count = min(step, length - first)
        start, stop = first + after - reach, first + -(-count // hop) * hop + after
        part = x[..., max(start, 0) : stop] * scale
        part = F.pad(part, (max(-start, 0), stop - max(start, 0) - part.shape[-1]))
        blocks = torch.fft.irfft(torch.fft.rfft(part.unfold(2, size, hop)) * transfer[:, :, None])
        valid = blocks[..., reach - after : -after].flatten(2)
        heard[..., first : first + count] = valid[..., :count]
    return heard


def _shaped(
    heard: Tensor, hop: int, ratio: Tensor, drive: Tensor, loops: Sequence[Tensor], swell: Tensor
) -> Tensor:
    """Apply compression, codec noise, background noise and soft clipping to the clips `heard`.

    `ratio` is the fraction of the log envelope that compression removes, and `drive` is the gain
    before the clipping tanh. `loops` holds the codec noise, which multiplies, and the background
    noise, which is added. Both repeat to fill a clip. `swell` is the background noise's envelope,
    with one point every `hop` samples. `heard` is overwritten, unless it requires a gradient.
    """
    length, step = heard.shape[-1], max(_CHUNK // hop, 1) * hop

    def framed(part: Tensor) -> Tensor:
        return F.pad(part, (0, -part.shape[-1] % hop)).unflatten(2, (-1, hop))

    powers = [framed(x).square().mean((1, 3)) for x in heard.detach().split(step, 2)]
    power = torch.cat(powers, 1)[:, None]
    mean = power.sum(2, True) * (hop / length) + 1e-20
    power = F.avg_pool1d(F.pad(power / mean, (1, 1), "replicate"), 2, 1)
    gains = torch.cat([(power + 0.01) ** (-ratio / 2) * mean.rsqrt(), swell], dim=1)[..., None]
    ramp = torch.arange(hop, device=heard.device, dtype=heard.dtype) / hop
    views = torch.empty_like(heard) if heard.requires_grad else heard  # It saves a copy.
    for first in range(0, length, step):
        part = framed(heard[..., first : first + step])
        knots = gains[:, :, first // hop : first // hop + part.shape[2] + 1]
        envelopes = knots[:, :, :-1].addcmul(knots.diff(dim=2), ramp).flatten(2)
        gain, swelling = envelopes.split([1, _COLOURS], 1)
        grain, hiss = (_looped(x, first, gain.shape[2]) for x in loops)
        mixed = (hiss * swelling).sum(1, True).addcmul(part.flatten(2), gain * grain)
        views[..., first : first + step] = (mixed * drive).tanh()[..., : length - first]
    return views


def _looped(loop: Tensor, first: int, count: int) -> Tensor:
    start = first % loop.shape[2]
    return torch.cat([loop] * -(-(start + count) // loop.shape[2]), 2)[..., start : start + count]


def _on_bins(curve: Tensor, size: int, rate: int) -> Tensor:
    """Convert log gains `curve` to linear gains at the bins of a real FFT of length `size`.

    The curve's `_POINTS` frequencies are log-spaced from 40 Hz to half the sample `rate`.
    """
    hertz = torch.linspace(0, rate / 2, size // 2 + 1, device=curve.device, dtype=curve.dtype)
    return _at(curve.exp(), (_POINTS - 1) / math.log(rate / 80) * (hertz.clamp(min=40) / 40).log())


def _at(curve: Tensor, places: Tensor) -> Tensor:
    """Interpolate `curve`, (B, C, points), linearly at the fractional indices `places`."""
    below = places.long().clamp(max=curve.shape[2] - 2)
    index = below.expand(*curve.shape[:2], -1)
    return curve.gather(2, index).addcmul(curve.diff().gather(2, index), places - below)


def _power_of_two(least: float) -> int:
    return 2 ** math.ceil(math.log2(least))
