"""An SLNP level for speech: another speaker, and then another room, microphone and noise."""

import math
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.tensors import between
from sdg_transforms._core.waveforms import clip_rms, normalise_rms
from sdg_transforms.slnp.perturbation import Recording
from sdg_transforms.slnp.speech.channel import ChannelPerturbation

#: The range of people's usual pitch in Hz, and the largest log factor by which a pitch moves.
_PITCHES, _MOST_SHIFT = (85.0, 270.0), 0.75
#: Formants follow this share of the pitch's log factor, and vary by up to this much on their own.
_FOLLOW, _FORMANT_SPREAD = 0.25, 0.07
#: The probability that a view gets another voice.
_CHANCE = 0.85
#: The standard deviation of the equaliser's log gains, which equals 4 dB.
_EQUALISER = 0.45
#: A long clip is changed in blocks of this many seconds, which overlap by a tenth of a second.
_BLOCK = 20


def change_voice(clips: Tensor, rate: int, pitch: Tensor, formants: Tensor) -> Tensor:
    """Multiply the pitch and the formants of clips (B, T) by (B, 1, 1), and keep the timing.

    Each frame's log spectrum is split into its smooth envelope, which holds the formants, and its
    harmonics. The two are stretched along frequency, and the phases advance at the new frequencies.
    """
    size = 32 * round(rate / 1000)
    hop, window = size // 4, torch.hann_window(size, device=clips.device, dtype=clips.dtype)
    spectrum = torch.stft(clips, size, hop, window=window, pad_mode="constant", return_complex=True)
    real, imaginary = spectrum.real.contiguous(), spectrum.imag.contiguous()
    bins = torch.arange(size // 2 + 1, device=clips.device, dtype=clips.dtype)[:, None]
    # A lowered voice has nothing to fill the top of the band with, so that part stays.
    pitch = pitch.where(bins <= pitch * bins[-1], 1)

    # The envelope is the cepstrum's first 3.3 ms, which is less than an adult voice's period.
    level = real.square().addcmul_(imaginary, imaginary).add_(1e-8).log()
    lags = bins[: round(0.0033 * rate), 0] * (math.tau / size)
    weights = (2 - (bins % (size // 2) == 0).to(bins)) * (2 / size)  # The end bins count once.
    cepstrum = (weights * (bins * lags).cos()).T @ level
    # Stretch all of the spectrum by `pitch`, and then swap its envelope for one of the formants.
    new, old = ((bins / x).clamp(max=size // 2) for x in (formants, pitch))
    level = _rows(level, old.floor()).lerp(_rows(level, old.ceil()), old.frac())
    magnitude = level.baddbmm((new * lags).cos() - (old * lags).cos(), cepstrum).mul_(0.5).exp_()

    # How far a bin's phase turns in one hop gives its true frequency. Phases are in whole turns.
    source = old.round()
    phase, nominal = _rows(torch.atan2(imaginary, real), source).div_(math.tau), source / 4
    deviation = phase.diff().sub_(nominal)
    turn = deviation.sub_(deviation.round()).add_(nominal)
    phase[..., 1:] += turn.mul_(pitch - 1).frac_().cumsum(2)
    # Half a turn for each bin moved keeps the sound in the middle of its frame.
    phase = phase.add_((source - bins) / 2).frac_().mul_(math.tau)

    spectrum = torch.stack([(magnitude * phase.cos()).mT, (magnitude * phase.sin()).mT], dim=3)
    # torch.istft checks its window on the host, which would make a GPU wait.
    frames = torch.fft.irfft(torch.view_as_complex(spectrum), size).mul_(window / 1.5)
    summed = frames.new_zeros(len(frames), frames.shape[1] + 3, hop)
    for n, quarter in enumerate(frames.chunk(4, dim=2)):
        summed[:, n : n + frames.shape[1]] += quarter
    return summed.flatten(1)[:, size // 2 : size // 2 + clips.shape[1]]


def _rows(values: Tensor, bins: Tensor) -> Tensor:
    """Pick the whole-numbered `bins`, (B, bins, 1), of each clip's `values`, (B, bins, frames)."""
    first = torch.arange(len(values), device=values.device)[:, None] * values.shape[1]
    index = (first + bins[..., 0].long()).flatten()
    return values.flatten(0, 1).index_select(0, index).view(values.shape)


def usual_pitch(clips: Tensor, rate: int) -> Tensor:
    """Estimate the median pitch in Hz of clips (B, T), by the autocorrelation of voiced frames."""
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
        "high_pass": 0.1,
        "low_pass": 0.1,
        "resonance": 0.15,
        "room": 0.15,
        "compression": 0.1,
        "clipping": 0.05,
        "roughness": 0.05,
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
            rate = round(self.rate * recording.rate_ratio)
            amount = factor * (recording.strength * self.log_gain.detach().exp()).clamp(max=1)
            x = _revoiced(x, rate, torch.special.ndtr(noise[:, -3:]), amount)
        return super()._views(x, noise[:, :-3], weight, recording)


def _revoiced(x: Tensor, rate: int, uniform: Tensor, amount: Tensor) -> Tensor:
    """Give clips (B, C, T) the voices that U(0, 1) numbers (B, 3) pick, at their own loudness."""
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
