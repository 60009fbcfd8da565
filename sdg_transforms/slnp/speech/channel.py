"""An SLNP level for audio that simulates a recording channel: a room, a microphone and a line.

Its parts are set by U(0, 1) numbers (B, 1, 1). `amount` scales a part, and 0 disables it. Curves
are log amplitudes at the frequencies `hertz`, of which `top` is the highest.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.randomness import seeded_noise
from sdg_transforms._core.tensors import soft_bound
from sdg_transforms._core.waveforms import clip_rms
from sdg_transforms.slnp.perturbation import Recording, Views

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
#: The U(0, 1) numbers that set a view's room, filters, distortion and noise.
_CHOICES = ["rt60", "wet", "high_pass", "low_pass", "order", "centre", "width", "height"]
_CHOICES += ["ratio", "drive", "roughness", "snr", "tilt", "modulation", "filtered"]
Choices = dict[str, Tensor]
#: A response is `BANDS` log amplitudes, evenly spaced in octaves from `LOWEST` to `HIGHEST` Hz.
BANDS, LOWEST, HIGHEST = 48, 50.0, 20_000.0
#: Each band's initial standard deviation in log amplitude, which equals 5 dB.
_PRIOR = 0.6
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


def log_uniform(bounds: tuple[float, float], uniform: Tensor) -> Tensor:
    return bounds[0] * (bounds[1] / bounds[0]) ** uniform


def from_decibels(bounds: tuple[float, float], uniform: Tensor) -> Tensor:
    return 10 ** ((bounds[0] + (bounds[1] - bounds[0]) * uniform) / 20)


def band_limits(hertz: Tensor, top: float, params: Choices, amounts: dict[str, Tensor]) -> Tensor:
    order = 2 * log_uniform(_ORDER, params["order"])
    low = log_uniform(_HIGH_PASS, params["high_pass"])
    high = log_uniform((min(_LOWEST_LOW_PASS, top / 2), top), params["low_pass"])
    under, over = (F.softplus(order * x.log()) / 2 for x in (low / hertz, hertz / high))
    under, over = under.clamp(max=_DEPTH), over.clamp(max=_DEPTH)
    return -amounts["high_pass"] * under - amounts["low_pass"] * over


def resonance(hertz: Tensor, top: float, params: Choices, amount: Tensor) -> Tensor:
    centre, width = (
        log_uniform((200, top), params["centre"]),
        log_uniform(_OCTAVES, params["width"]),
    )
    octaves = (hertz / centre).log2() / width
    return amount * _HEIGHT * (2 * params["height"] - 1) * (-octaves.square() / 2).exp()


def room_response(noise: Tensor, rate: int, params: Choices, amount: Tensor) -> Tensor:
    """Build a room's impulse response (B, 1, taps): a unit impulse, then decaying white `noise`."""
    decay = math.log(1000) / (rate * log_uniform(_RT60, params["rt60"]))
    taps = torch.arange(noise.shape[-1], device=noise.device, dtype=noise.dtype)
    wet = amount * from_decibels(_WET_DB, params["wet"]) * (2 * decay).sqrt()
    return (noise * wet * (-decay * taps).exp()).where(taps > 0, 1)


def band_of(hertz: Tensor) -> Tensor:
    """Convert frequencies to fractional indices into a microphone response's log-spaced bands."""
    return (BANDS - 1) * (hertz.clamp(LOWEST, HIGHEST) / LOWEST).log() / math.log(HIGHEST / LOWEST)


class ResponseFlow(nn.Module):
    """A normalising flow from microphones' frequency responses to standard normal latents.

    A response is (B, BANDS) log amplitudes. It is whitened, and then passes through coupling layers
    between its even and odd bands. `inverse` turns noise into new responses. Before training, these
    are random equalisers with independent bands.
    """

    def __init__(self, layers: int = 2, width: int = 8, max_log_scale: float = 1.0) -> None:
        super().__init__()
        self.max_log_scale = max_log_scale
        self.mean = nn.Buffer(torch.zeros(BANDS))
        self.factor = nn.Buffer(_PRIOR * torch.eye(BANDS))  #: The covariance's Cholesky factor.
        self.couplings = nn.ModuleList()
        for _ in range(layers):
            last = nn.Linear(width, BANDS)
            for weight in last.parameters():
                nn.init.zeros_(weight)
            self.couplings.append(nn.Sequential(nn.Linear(BANDS // 2, width), nn.Tanh(), last))

    def forward(self, responses: Tensor) -> tuple[Tensor, Tensor]:
        """Encode frequency responses (B, BANDS). Return their latents, and log densities (B,)."""
        white = torch.linalg.solve_triangular(self.factor, (responses - self.mean).T, upper=False).T
        kept, moved = white[:, 0::2], white[:, 1::2]
        log_determinant = -self.factor.diagonal().log().sum()
        for coupling in self.couplings:
            shift, log_scale = self._affine(coupling, kept)
            kept, moved = shift.addcmul(moved, log_scale.exp()), kept
            log_determinant = log_determinant + log_scale.sum(1)
        z = torch.stack([kept, moved], dim=2).flatten(1)
        return z, log_determinant - (z.square() + math.log(math.tau)).sum(1) / 2

    def inverse(self, z: Tensor) -> Tensor:
        moved, kept = z[:, 0::2], z[:, 1::2]
        for coupling in reversed(self.couplings):
            shift, log_scale = self._affine(coupling, kept)
            moved, kept = kept, (moved - shift) / log_scale.exp()
        return torch.stack([moved, kept], dim=2).flatten(1) @ self.factor.T + self.mean

    def _affine(self, coupling: nn.Module, condition: Tensor) -> tuple[Tensor, Tensor]:
        shift, log_scale = coupling(condition).chunk(2, dim=1)
        return shift, soft_bound(log_scale, self.max_log_scale)


#: The sizes of the parts of one view's standard normal noise, in the order that `_views` uses.
_SIZES = [BANDS, len(PROBABILITIES), len(_CHOICES), _COLOURS * _COLOUR_KNOTS, 1, 1]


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

    def __init__(self, sample_rate: int = 16000, level_spread: float = 0.7, **flow: Any) -> None:
        super().__init__()
        self.flow, self.rate, self.level_spread = ResponseFlow(**flow), sample_rate, level_spread
        self.log_gain = nn.Parameter(torch.zeros(()))

    def draw(self, like: Tensor) -> Tensor:
        return like.new_empty(len(like), self.noise_size).normal_()

    def forward(self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0) -> Views:
        return self._views(x, noise, blend * strength, Recording(strength)), noise

    def augment(
        self, samples: Tensor, seeds: Tensor, blend: Tensor, recording: Recording
    ) -> Tensor:
        noise = seeded_noise(seeds, samples.device, 0, self.noise_size)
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
        params = dict(zip(_CHOICES, uniform(choices).split(1, 2), strict=True))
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
        white = seeded_noise(seeds, x.device, 0, sum(sizes))[:, None]
        tail, spectra, grain, swell = white.split(sizes, 2)
        room = room_response(tail, rate, params, amounts["room"])
        rms = clip_rms(x)
        heard = _filtered(x, rms, room, curve, rate)

        # Each noise has a random spectrum with a shared tilt. Half the views also filter it by
        # `line`.
        tints = F.interpolate(colours.view(len(x), _COLOURS, -1), _POINTS, mode="linear")
        tints = (
            tints - 1.2 * params["tilt"] * (hertz / 300).log1p() + line * (params["filtered"] < 0.5)
        )
        spectra = torch.complex(*spectra.reshape(len(x), _COLOURS, 2, -1).unbind(2))
        hiss = torch.fft.irfft(spectra * _on_bins(tints - tints.amax(2, True), period, rate))
        hiss = hiss * (_COLOURS * hiss.square().mean(2, True) + 1e-20).rsqrt()
        swell = (_MODULATION * params["modulation"] * swell.view(len(x), _COLOURS, -1)).exp()
        swell = swell * swell.square().mean((1, 2), True).rsqrt()
        background = amounts["noise"] / from_decibels(self.snr_db, params["snr"])
        codec = _ROUGHNESS * params["roughness"] * amounts["roughness"].clamp(max=1)
        total = (background.square() + codec.square() + 1e-12).sqrt()
        quieter = (10 ** (-LEAST_SNR_DB / 20) / total).clamp(max=1)
        swell, grain = swell * background * quieter, 1 + grain * codec * quieter

        loudness = soft_bound(weight * self.level_spread * loudness, _LOUDNESS_BOUND)
        loudness = loudness * effects.get("microphone", 1.0)
        if recording.gain_db is not None:
            loudness = loudness * (recording.gain_db * math.log(10) / 20 / _LOUDNESS_BOUND)
        ratio = _RATIO * params["ratio"] * amounts["compression"].clamp(max=1)
        drive = (_DRIVE * params["drive"] * amounts["clipping"]).clamp(min=1e-4)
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
    """Convert log gains, log-spaced from 40 Hz, to linear gains at the bins of a real FFT."""
    hertz = torch.linspace(0, rate / 2, size // 2 + 1, device=curve.device, dtype=curve.dtype)
    return _at(curve.exp(), (_POINTS - 1) / math.log(rate / 80) * (hertz.clamp(min=40) / 40).log())


def _at(curve: Tensor, places: Tensor) -> Tensor:
    """Interpolate `curve`, (B, C, points), linearly at the fractional indices `places`."""
    below = places.long().clamp(max=curve.shape[2] - 2)
    index = below.expand(*curve.shape[:2], -1)
    return curve.gather(2, index).addcmul(curve.diff().gather(2, index), places - below)


def _power_of_two(least: float) -> int:
    return 2 ** math.ceil(math.log2(least))
