"""Perturb a clip's spectral envelope, as the `speech` weights do."""

import copy
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms._core.imaging import upsample_like
from sdg_transforms._core.noise import (
    NoiseLayout,
    NoiseReader,
    layout_size,
    seeded_reader,
    tensor_reader,
    unpack,
)
from sdg_transforms._core.numbers import soft_bound
from sdg_transforms._core.waveforms import clip_rms
from sdg_transforms.slnp.perturbation import Recording, Scales, WaveformPerturbation

_BANDS = 16
_HOP_SECONDS = 0.016
#: Frames between the interpolation points of the random gain over time ("swell").
_KNOT_FRAMES = 8
#: The envelope's floor, as a fraction of the clip's mean power.
_FLOOR = 1e-4
#: Frames that are analysed at a time, so that a long clip needs little more memory.
_CHUNK_FRAMES = 1024
#: The largest change in log amplitude, which equals 26 dB.
_LOUDNESS_BOUND = 3.0
#: Below this blend weight, the added noise and the change in loudness fade out too.
_FULL_BLEND = 0.5
#: The initial standard deviation of each part of the noise δ, in units of the step g·α.
_PRIOR = {"colour": 1.0, "swell": 1.0, "dynamics": 0.8, "white": 0.08}


class EnvelopePerturbation(WaveformPerturbation):
    """Augment clips by perturbing their log spectral envelope, at one strength level of SLNP."""

    def __init__(self, sample_rate: int = 16000, level_spread: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.rate = sample_rate
        self.top = sample_rate / 2
        self.level_spread = level_spread
        self.scales = Scales(_PRIOR)

    def at_rate(self, sample_rate: int) -> Self:
        """Return a copy that shares these weights, and takes clips at `sample_rate` Hz."""
        other = copy.copy(self)
        other.rate = sample_rate
        return other

    def noise_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return (layout_size(self._layout(shape[-1])),)

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        return self._views(x, tensor_reader(noise), blend, strength, None)

    def augment(
        self, samples: Tensor, seeds: Tensor, blend: Tensor, recording: Recording
    ) -> Tensor:
        level, noise = (
            self.at_rate(round(self.rate * recording.rate_ratio)),
            seeded_reader(seeds, samples.device),
        )
        return level._views(samples, noise, blend, recording.strength, recording.gain_db)[0]

    def _views(
        self, x: Tensor, noise: NoiseReader, blend: Tensor, strength: float, gain_db: float | None
    ) -> tuple[Tensor, Tensor]:
        """Return augmented copies of the clips `x`, and the latent noise ε of their envelopes."""
        length, rms, scale = x.shape[-1], clip_rms(x), self.scales()
        layout = {name: shape for name, shape in self._layout(length).items() if name != "white"}
        parts = unpack(noise(0, white_start := layout_size(layout)), layout)
        hop, frames = self._framing(length)
        window = torch.hann_window(2 * hop, device=x.device, dtype=x.dtype).sqrt()
        bands = self._bands(hop + 1, x)
        # Neighbouring chunks share a frame, since each audio sample lies in two frames.
        starts = range(0, frames - 1, _CHUNK_FRAMES)
        chunks = [slice(first, min(first + _CHUNK_FRAMES + 1, frames)) for first in starts]
        spectrum_of = lru_cache(1)(lambda number: _spectrum(x, rms, window, chunks[number]))
        energies = []
        for number in range(len(chunks)):
            spectrum = spectrum_of(number)[:, :, 1 if number else 0 :]
            power = (spectrum.real.square() + spectrum.imag.square()).mean(1, keepdim=True)
            energies.append((power @ bands.T).mT)
        energy = torch.cat(energies, dim=3)
        envelope = (energy / bands.sum(1, keepdim=True).clamp(min=1) + _FLOOR).log()

        moved, epsilon = self._move(envelope, parts, scale, strength)
        gain = (blend[:, None, None, None] * soft_bound(moved - envelope, 8) / 2).exp()
        before, after = (y.sum((2, 3), keepdim=True) + 1e-6 for y in (energy, energy * gain**2))
        gain = (gain * (before / after).sqrt()).mT
        presence = (blend / _FULL_BLEND).clamp(max=1)[:, None, None]
        tint = upsample_like(parts["tint"], envelope[..., :1]).exp().mT @ bands
        tint = tint * tint.square().mean(3, True).rsqrt()
        hiss = self.step(strength) * scale["white"] * (1.5 * parts["hiss"].clamp(max=1.5)).exp()
        # Add no noise to digital silence, which is padding.
        hiss = hiss * presence[..., None] * (energy.sum(2)[..., None] > 0) / 2
        loudness = soft_bound(strength * self.level_spread * parts["loudness"], _LOUDNESS_BOUND)
        if gain_db is not None:
            loudness = loudness * (gain_db * math.log(10) / 20 / _LOUDNESS_BOUND)
        level = rms * (presence * loudness).exp()

        views = torch.empty_like(x, memory_format=torch.contiguous_format)
        for number, chunk in enumerate(chunks):
            spectrum, size = spectrum_of(number), 2 * (hop + 1)
            white = noise(white_start + chunk.start * size, spectrum.shape[2] * size)
            pairs = zip(
                white.view(len(x), 1, -1, hop + 1, 2).unbind(-1),
                (spectrum.real, spectrum.imag),
                strict=True,
            )
            factor, amount = gain[:, :, chunk] @ bands, hiss[:, :, chunk] * tint
            spectrum = torch.complex(*((part * factor).addcmul_(z, amount) for z, part in pairs))
            pieces = torch.fft.irfft(spectrum, norm="ortho") * window
            samples = (pieces[..., 1:, :hop] + pieces[..., :-1, hop:]).flatten(2)
            first = chunk.start * hop
            views[..., first : first + samples.shape[2]] = (
                samples[..., : max(length - first, 0)] * level
            )
        return views, epsilon

    def _move(
        self, envelope: Tensor, parts: dict[str, Tensor], scale: dict[str, Tensor], strength: float
    ) -> tuple[Tensor, Tensor]:
        """Perturb the log spectral `envelope`, (B, 1, bands, frames), in the flow's latent space.

        `parts` holds standard normal noise for each named effect, and `scale` the effects' standard
        deviations. Return the new envelope, and the noise ε that was added to its latent.
        """
        colour, swell = (upsample_like(scale[x] * parts[x], envelope) for x in ("colour", "swell"))
        dynamics = soft_bound(self.step(strength) * scale["dynamics"] * parts["dynamics"], 1)
        ranged = envelope + dynamics * (envelope.logsumexp(2, keepdim=True) - math.log(_BANDS))
        # The flow works on values near ±1, and a log envelope spans four times that.
        flat, delta = (y.flatten(0, 2)[:, None] for y in (ranged / 4 + 1, colour + swell))
        # The flow's activations are several times a long clip's size, so run one band at a time.
        step = 1 if flat.shape[-1] > _CHUNK_FRAMES else len(flat)
        pairs = zip(flat.split(step), delta.split(step), strict=True)
        moved, epsilon = map(
            torch.cat, zip(*(self.perturb(*x, strength) for x in pairs), strict=True)
        )
        return 4 * (moved.reshape(envelope.shape) - 1), epsilon

    def _framing(self, length: int) -> tuple[int, int]:
        """Return the STFT's hop in samples, and how many frames cover a clip of `length` samples.

        The frames overlap by half. Their number is rounded up to be even, as the flow requires.
        """
        hop = round(_HOP_SECONDS * self.rate)
        frames = -(-length // hop) + 1
        return hop, frames + frames % 2

    def _bands(self, bins: int, like: Tensor) -> Tensor:
        """Build a mel-like triangular filter bank (bands, bins) that sums to one at each bin."""
        hertz = torch.linspace(0, self.rate / 2, bins, device=like.device, dtype=like.dtype)
        place = ((hertz / 500).log1p() / math.log1p(self.top / 500)).clamp(max=1) * (_BANDS - 1)
        return (1 - (place - torch.arange(_BANDS, device=like.device)[:, None]).abs()).relu()

    def _layout(self, length: int) -> NoiseLayout:
        """Return the name and shape of each piece of the noise for a clip of `length` samples."""
        hop, frames = self._framing(length)
        return {
            "loudness": (1, 1),
            "hiss": (1, 1, 1),
            "dynamics": (1, 1, 1),
            "tint": (1, 4, 1),
            "colour": (1, 8, 1),
            "swell": (1, 1, frames // _KNOT_FRAMES + 1),
            "white": (1, frames, hop + 1, 2),
        }


def _spectrum(x: Tensor, rms: Tensor, window: Tensor, frames: slice) -> Tensor:
    """Compute the given STFT `frames` of `x`, scaled to unit RMS: (B, C, frames, bins)."""
    hop = len(window) // 2
    first, last = (frames.start - 1) * hop, frames.stop * hop
    part = x[..., max(first, 0) : last] / rms.clamp(min=torch.finfo(x.dtype).tiny)
    before = max(-first, 0)
    padded = F.pad(part, (before, last - first - before - part.shape[-1]))
    return torch.fft.rfft(padded.unfold(-1, 2 * hop, hop) * window, norm="ortho")
