"""An SLNP level for speech: another speaker, and then another room, microphone and noise."""

import math
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.numbers import between
from sdg_transforms._core.waveforms import clip_rms, normalise_rms
from sdg_transforms.slnp.perturbation import Recording
from sdg_transforms.slnp.speech.channel import ChannelPerturbation

#: The range of people's usual pitch in Hz, and the largest log factor by which a pitch moves.
_PITCHES, _MOST_SHIFT = (85.0, 270.0), 0.75
#: Formants follow this share of the pitch's log factor, and vary by up to this much on their own.
_FOLLOW, _FORMANT_SPREAD = 0.25, 0.07
#: The probability that a view gets another voice.
_CHANCE = 0.85
#: The standard deviation of the equaliser's log gains, which equals 5 dB.
_EQUALISER = 0.6
#: A long clip is changed in blocks of this many seconds, which overlap by a tenth of a second.
_BLOCK = 20


def change_voice(clips: Tensor, rate: int, pitch: Tensor, formants: Tensor) -> Tensor:
    """Multiply the pitch and the formants of clips (B, T) by the factors (B, 1, 1), in place in time.

    Each frame's log spectrum is split into its smooth envelope, which holds the formants, and its
    harmonics. The two are stretched along frequency, and the phases advance at the new frequencies.
    """
    size = 32 * round(rate / 1000)
    hop, window = size // 4, torch.hann_window(size, device=clips.device, dtype=clips.dtype)
    spectrum = torch.stft(
        clips, size, hop, window=window, pad_mode="constant", return_complex=True
    ).mT
    bins = torch.arange(size // 2 + 1, device=clips.device, dtype=clips.dtype)

    # The envelope is the cepstrum's first 2.5 ms, which is less than any voice's period.
    magnitude = (spectrum.real.square() + spectrum.imag.square() + 1e-8).log() / 2
    cosines = (torch.outer(bins, bins[: round(0.0025 * rate)]) * (math.tau / size)).cos()
    cosines = F.normalize(cosines - cosines.mean(0) * (bins[: cosines.shape[1]] > 0), dim=0)
    envelope = magnitude @ cosines @ cosines.T

    # A lowered voice has nothing to fill the top of the band with, so that part stays.
    pitch = pitch.where(bins <= pitch * bins[-1], 1)
    magnitude = _at(envelope, bins / formants) + _at(magnitude - envelope, bins / pitch)

    # How far a bin's phase turns in one hop gives its true frequency.
    nominal = bins * (math.tau * hop / size)
    phase = spectrum.angle() + math.pi * bins  # As seen from the middle of the frame.
    turn = (phase.diff(dim=1) - nominal + math.pi) % math.tau - math.pi + nominal
    source = (bins / pitch).round().long().expand_as(phase)
    extra = (turn.gather(2, source[:, 1:]) * (pitch - 1) % math.tau).cumsum(1)
    phase = phase.gather(2, source) + F.pad(extra, (0, 0, 1, 0)) - math.pi * bins

    magnitude = magnitude.exp()
    spectrum = torch.complex(magnitude * phase.cos(), magnitude * phase.sin())
    # torch.istft checks its window on the host, which would make a GPU wait.
    frames = (torch.fft.irfft(spectrum, size) * (window / 1.5)).unflatten(2, (4, hop))
    summed = torch.stack([F.pad(frames[:, :, n], (0, 0, n, 3 - n)) for n in range(4)]).sum(0)
    return summed.flatten(1)[:, size // 2 : size // 2 + clips.shape[1]]


def _at(values: Tensor, places: Tensor) -> Tensor:
    """Interpolate `values`, (B, frames, bins), at the fractional bins `places`, (B, 1, bins)."""
    places = places.clamp(max=values.shape[2] - 1)
    below = places.long().clamp(max=values.shape[2] - 2)
    low, high = (values.gather(2, (below + n).expand_as(values)) for n in (0, 1))
    return low.lerp(high, places - below)


def usual_pitch(clips: Tensor, rate: int) -> Tensor:
    """Estimate the median pitch in Hz of clips (B, T), from the autocorrelation of voiced frames."""
    size = 64 * round(rate / 1000)
    frames = F.pad(clips, (0, size)).unfold(1, size, max(size // 2, clips.shape[1] // 200))
    window = torch.hann_window(size, device=clips.device, dtype=clips.dtype)
    # The band up to 1 kHz holds the first harmonics. Its inverse transform is at 8 kHz or so.
    magnitude = F.pad(torch.fft.rfft(frames * window)[..., 4:65].abs(), (4, 0))
    correlation = torch.fft.irfft(magnitude**1.3, 512)
    peak, lag = correlation[..., 20:115].max(2)
    weights = peak.relu() ** 3 / (correlation[..., 0] ** 2 + 1e-12)
    lag, order = lag.sort(1)
    shares = weights.gather(1, order).cumsum(1)
    middle = (shares >= shares[:, -1:] / 2).byte().argmax(1, keepdim=True)
    return 512 * rate / size / (20 + lag.gather(1, middle)[:, 0]).to(clips.dtype)


class VoicePerturbation(ChannelPerturbation):
    """Augment clips (B, C, T) with another voice, and then with a simulated recording channel.

    The latent picks a pitch among those that people have, and the voice moves from its own towards
    it. So high voices go down as well as low ones up. Length and timing do not change.
    """

    effects = ("voice", *ChannelPerturbation.effects)
    probabilities: ClassVar[dict[str, float]] = {
        "microphone": 0.9,
        "high_pass": 0.15,
        "low_pass": 0.15,
        "resonance": 0.3,
        "room": 0.25,
        "compression": 0.15,
        "clipping": 0.1,
        "roughness": 0.1,
        "noise": 0.8,
    }
    snr_db = (10.0, 40.0)
    noise_size = ChannelPerturbation.noise_size + 3

    def _response(self, latent: Tensor) -> Tensor:
        """Return the difference between two microphones, plus a smooth random equaliser.

        A clip has passed through one microphone already. Real ones differ by only 2 dB in the band
        of speech, so the equaliser stands for the speaker's distance and direction.
        """
        difference = (self.flow.inverse(latent) - self.flow.inverse(-latent)) / 2
        knots = _EQUALISER * latent[:, None, ::4]
        return difference + F.interpolate(knots, latent.shape[1], mode="linear")[:, 0]

    def _views(self, x: Tensor, noise: Tensor, weight: Tensor, recording: Recording) -> Tensor:
        if factor := (recording.effects or {}).get("voice", 1.0):
            rate, uniform = round(self.rate * recording.rate_ratio), torch.special.ndtr(noise[:, -3:])
            amount = factor * (recording.strength * self.log_gain.detach().exp()).clamp(max=1)
            x = _revoiced(x, rate, uniform, amount)
        return super()._views(x, noise[:, :-3], weight, recording)


def _revoiced(x: Tensor, rate: int, uniform: Tensor, amount: Tensor) -> Tensor:
    """Give clips (B, C, T) the voices that the U(0, 1) numbers (B, 3) pick, at their own loudness."""
    gate, place, own = uniform[:, :, None, None].unbind(1)
    unit, rms = normalise_rms(x)
    pitch = usual_pitch(unit.detach().mean(1), rate)[:, None, None]
    target = between((math.log(_PITCHES[0]), math.log(_PITCHES[1])), place)
    shift = (target - pitch.log()).clamp(-_MOST_SHIFT, _MOST_SHIFT)
    formants = _FOLLOW * shift + _FORMANT_SPREAD * (2 * own - 1)
    amount = amount * (gate < _CHANCE)
    factors = [(y * amount).exp().repeat_interleave(x.shape[1], 0) for y in (shift, formants)]
    views, overlap = torch.empty_like(unit), rate // 10
    for start in range(0, max(x.shape[2] - overlap, 1), _BLOCK * rate):
        block = slice(start, start + _BLOCK * rate + overlap)
        part = unit[..., block]
        view = change_voice(part.flatten(0, 1), rate, *factors).reshape(part.shape)
        view = view * (clip_rms(part) / clip_rms(view).clamp(min=1e-12))
        if start:
            fade = torch.linspace(0, 1, overlap, device=x.device, dtype=x.dtype)
            before = views[..., start : start + overlap]
            view[..., :overlap] = before.lerp(view[..., :overlap], fade)
        views[..., block] = view
    return views.mul_(rms)
