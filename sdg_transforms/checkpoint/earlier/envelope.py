"""Perturb a clip's spectral envelope, as the `speech` weights do."""

import copy
import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.imaging import upsample_like
from sdg_transforms._core.randomness import Noise, NoiseReader, layout_size, seeded_noise, unpack
from sdg_transforms._core.tensors import soft_bound
from sdg_transforms._core.waveforms import clip_rms
from sdg_transforms.slnp.perturbation import Recording, Scales, Views, WaveformPerturbation

_BANDS = 16
#: Frames that are analysed at a time, so that a long clip needs little more memory.
_CHUNK_FRAMES = 1024
#: The largest change in log amplitude, which equals 26 dB.
_LOUDNESS_BOUND = 3.0
#: The initial standard deviation of each part of the noise δ, in units of the step g·α.
_PRIOR = {"colour": 1.0, "swell": 1.0, "dynamics": 0.8, "white": 0.08}


class EnvelopePerturbation(WaveformPerturbation):
    """Augment clips by perturbing their log spectral envelope, at one strength level of SLNP."""

    def __init__(self, sample_rate: int = 16000, level_spread: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.rate, self.top = sample_rate, sample_rate / 2
        self.level_spread, self.scales = level_spread, Scales(_PRIOR)

    def noise_shape(self, shape: Sequence[int]) -> Sequence[int]:
        hop, frames = self._framing(shape[-1])
        return (layout_size(_layout(frames)) + frames * 2 * (hop + 1),)

    def forward(self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0) -> Views:
        return self._views(x, partial(noise.narrow, 1), blend, Recording(strength))

    def augment(
        self, samples: Tensor, seeds: Tensor, blend: Tensor, recording: Recording
    ) -> Tensor:
        level, read = copy.copy(self), partial(seeded_noise, seeds, samples.device)
        level.rate = round(self.rate * recording.rate_ratio)
        return level._views(samples, read, blend, recording)[0]

    def _views(self, x: Tensor, read: NoiseReader, blend: Tensor, recording: Recording) -> Views:
        """Return augmented copies of the clips `x`, and the latent noise ε of their envelopes."""
        (hop, frames), rms, strength = self._framing(x.shape[-1]), clip_rms(x), recording.strength
        white_start, bands = layout_size(_layout(frames)), self._bands(hop + 1, x)
        noise = unpack(read(0, white_start), _layout(frames))
        window = torch.hann_window(2 * hop, device=x.device, dtype=x.dtype).sqrt()
        # Neighbouring chunks share a frame, since each audio sample lies in two frames.
        starts = range(0, frames - 1, _CHUNK_FRAMES)
        chunks = [(first, min(first + _CHUNK_FRAMES + 1, frames)) for first in starts]
        spectrum_of = lru_cache(1)(partial(_spectrum, x, rms, window))
        spectra = (spectrum_of(first, last)[:, :, bool(first) :] for first, last in chunks)
        powers = ((y.real.square() + y.imag.square()).mean(1, keepdim=True) for y in spectra)
        energy = torch.cat([(power @ bands.T).mT for power in powers], dim=3)
        envelope = (energy / bands.sum(1, keepdim=True).clamp(min=1) + 1e-4).log()

        moved, epsilon = self._move(envelope, noise, strength)
        gain = (blend[:, None, None, None] * soft_bound(moved - envelope, 8) / 2).exp()
        before, after = (y.sum((2, 3), keepdim=True) + 1e-6 for y in (energy, energy * gain**2))
        gain = (gain * (before / after).sqrt()).mT
        # Below a blend of one half, the hiss and the change in loudness fade out too.
        presence = (2 * blend).clamp(max=1)[:, None, None]
        tint = upsample_like(noise["tint"], envelope[..., :1]).exp().mT @ bands
        tint = tint * tint.square().mean(3, True).rsqrt()
        hiss = self.scales()["white"] * (1.5 * noise["hiss"].clamp(max=1.5)).exp()
        # Add no noise to digital silence, which is padding.
        hiss = self.step(strength) * hiss * presence[..., None] * (energy.sum(2)[..., None] > 0) / 2
        loudness = soft_bound(strength * self.level_spread * noise["loudness"], _LOUDNESS_BOUND)
        if recording.gain_db is not None:
            loudness = loudness * (recording.gain_db * math.log(10) / 20 / _LOUDNESS_BOUND)
        level = rms * (presence * loudness).exp()

        views, size = torch.empty_like(x, memory_format=torch.contiguous_format), 2 * (hop + 1)
        for first, last in chunks:
            white = read(white_start + first * size, (last - first) * size)
            white = torch.complex(*white.view(len(x), 1, -1, hop + 1, 2).unbind(-1))
            spectrum = spectrum_of(first, last) * (gain[:, :, first:last] @ bands)
            spectrum = spectrum + white * (hiss[:, :, first:last] * tint)
            pieces = torch.fft.irfft(spectrum, norm="ortho") * window
            samples = (pieces[..., 1:, :hop] + pieces[..., :-1, hop:]).flatten(2)
            part = views[..., first * hop : (last - 1) * hop]
            part.copy_(samples[..., : part.shape[2]] * level)
        return views, epsilon

    def _move(self, envelope: Tensor, noise: Noise, strength: float) -> Views:
        """Perturb the log `envelope`, (B, 1, bands, frames), through the flow. Return it and ε."""
        scale = self.scales()
        colour, swell = (upsample_like(scale[x] * noise[x], envelope) for x in ("colour", "swell"))
        dynamics = soft_bound(self.step(strength) * scale["dynamics"] * noise["dynamics"], 1)
        ranged = envelope + dynamics * (envelope.logsumexp(2, keepdim=True) - math.log(_BANDS))
        # The flow works on values near ±1, and a log envelope spans four times that.
        flat, delta = (y.flatten(0, 2)[:, None] for y in (ranged / 4 + 1, colour + swell))
        # The flow's activations are several times a long clip's size, so run one band at a time.
        step = 1 if flat.shape[-1] > _CHUNK_FRAMES else len(flat)
        pairs = zip(flat.split(step), delta.split(step), strict=True)
        moved, epsilon = zip(*(self.perturb(*pair, strength) for pair in pairs), strict=True)
        return 4 * (torch.cat(moved).reshape(envelope.shape) - 1), torch.cat(epsilon)

    def _framing(self, length: int) -> tuple[int, int]:
        """Return the STFT's hop of 16 ms, and the even number of frames that cover `length`."""
        hop = round(0.016 * self.rate)
        frames = -(-length // hop) + 1
        return hop, frames + frames % 2

    def _bands(self, bins: int, like: Tensor) -> Tensor:
        """Build a mel-like triangular filter bank (bands, bins) that sums to one at each bin."""
        hertz = torch.linspace(0, self.rate / 2, bins, device=like.device, dtype=like.dtype)
        place = ((hertz / 500).log1p() / math.log1p(self.top / 500)).clamp(max=1) * (_BANDS - 1)
        return (1 - (place - torch.arange(_BANDS, device=like.device)[:, None]).abs()).relu()


def _layout(frames: int) -> dict[str, tuple[int, ...]]:
    """Name the pieces of the noise that come before the white noise of each bin."""
    gains = {"loudness": (1, 1), "hiss": (1, 1, 1), "dynamics": (1, 1, 1)}
    return gains | {"tint": (1, 4, 1), "colour": (1, 8, 1), "swell": (1, 1, frames // 8 + 1)}


def _spectrum(x: Tensor, rms: Tensor, window: Tensor, start: int, stop: int) -> Tensor:
    """Compute a range of the STFT frames of `x`, scaled to unit RMS: (B, C, frames, bins)."""
    hop = len(window) // 2
    first, last = (start - 1) * hop, stop * hop
    part = x[..., max(first, 0) : last] / rms.clamp(min=torch.finfo(x.dtype).tiny)
    before = max(-first, 0)
    padded = F.pad(part, (before, last - first - before - part.shape[-1]))
    return torch.fft.rfft(padded.unfold(-1, 2 * hop, hop) * window, norm="ortho")
