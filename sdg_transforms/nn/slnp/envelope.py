"""The multi-scale SLNP level for audio."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.bounds import soft_bound
from sdg_transforms.nn.ops.loudness import normalise_rms
from sdg_transforms.nn.ops.noise_layout import NoiseLayout, layout_size, unpack
from sdg_transforms.nn.ops.resizing import upsample_like
from sdg_transforms.nn.slnp.perturbation import WaveformPerturbation
from sdg_transforms.nn.slnp.scales import Scales

_BANDS = 16
_HOP_SECONDS = 0.016
#: Frames between the knots of δ's swell.
_KNOT_FRAMES = 8
#: The envelope's floor, as a share of the clip's mean power.
_FLOOR = 1e-4
#: The deviation of each part of δ before the fit, in units of g·α.
_PRIOR = {"colour": 1.0, "swell": 1.0, "dynamics": 0.8, "white": 0.08}


class EnvelopePerturbation(WaveformPerturbation):
    """A level whose flow first factors a clip into its log envelope and its fine structure.

    The envelope has 16 bands up to half of `sample_rate`, every 16 ms, and the couplings run along
    each band. δ colours it as a microphone does, swells it over time and scales its dynamic range.
    The fine structure gets noise of a random colour. The fit learns how much of δ each part gets.
    Timing and pitch stay as they are.

    Loudness decides no class, so it is outside the budget: its log has deviation `level_spread`.
    """

    def __init__(self, sample_rate: int = 16000, level_spread: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.rate = sample_rate
        self.top = sample_rate / 2
        self.level_spread = level_spread
        self.scales = Scales(_PRIOR)

    def at_rate(self, sample_rate: int) -> Self:
        """This level for clips at another rate. What lies above the top band follows that band."""
        other = copy.copy(self)
        other.rate = sample_rate
        return other

    def noise_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return (layout_size(self._layout(shape[-1])),)

    def entropy(self) -> Tensor:
        return self.scales.log_factors().mean()

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        length = x.shape[-1]
        draw = unpack(noise, self._layout(length))
        scale = self.scales()
        normalised, rms = normalise_rms(x)
        hop, frames = self._framing(length)
        window = torch.hann_window(2 * hop, device=x.device, dtype=x.dtype).sqrt()
        padded = F.pad(normalised, (hop, frames * hop - length))
        spectrum = torch.fft.rfft(padded.unfold(-1, 2 * hop, hop) * window, norm="ortho")
        bands = self._bands(hop + 1, x)
        power = (spectrum.real.square() + spectrum.imag.square()).mean(1, keepdim=True)
        energy = (power @ bands.T).mT
        widths = bands.sum(1, keepdim=True).clamp(min=1)
        envelope = (energy / widths + _FLOOR).log()

        moved, epsilon = self._move(envelope, draw, scale, strength)
        gain = (blend[:, None, None, None] * soft_bound(moved - envelope, 8) / 2).exp()
        before, after = (y.sum((2, 3), keepdim=True) + 1e-6 for y in (energy, energy * gain**2))
        gain = gain * (before / after).sqrt()
        tint = upsample_like(draw["tint"], envelope[..., :1]).exp().mT @ bands
        amount = self.step(strength) * scale["white"] * (1.5 * draw["hiss"].clamp(max=1.5)).exp()
        # Digital silence is padding, and not part of the recording.
        amount = amount * (energy.sum(2)[..., None] > 0) / 2
        amount = amount * (tint * tint.square().mean(3, True).rsqrt())
        parts = zip(draw["white"].unbind(-1), (spectrum.real, spectrum.imag), strict=True)
        gain = gain.mT @ bands
        spectrum = torch.complex(*((part * gain).addcmul_(hiss, amount) for hiss, part in parts))
        pieces = torch.fft.irfft(spectrum, norm="ortho") * window
        views = (pieces[..., 1:, :hop] + pieces[..., :-1, hop:]).flatten(2)[..., :length]
        loudness = soft_bound(strength * self.level_spread * draw["loudness"], 3).exp()
        return views * (rms * loudness), epsilon

    def augment(
        self, samples: Tensor, seeds: Tensor, blend: Tensor, strength: float, rate_ratio: float
    ) -> Tensor:
        level = self.at_rate(round(self.rate * rate_ratio))
        return level(samples, level._seeded(samples, seeds), blend, strength)[0]

    def _move(
        self, envelope: Tensor, draw: dict[str, Tensor], scale: dict[str, Tensor], strength: float
    ) -> tuple[Tensor, Tensor]:
        """The perturbed envelope (B, 1, bands, frames), and ε."""
        colour, swell = (upsample_like(scale[x] * draw[x], envelope) for x in ("colour", "swell"))
        dynamics = soft_bound(self.step(strength) * scale["dynamics"] * draw["dynamics"], 1)
        ranged = envelope + dynamics * (envelope.logsumexp(2, keepdim=True) - math.log(_BANDS))
        # The flow works on values near ±1, and a log envelope spans four times that.
        flat, delta = (y.flatten(0, 2)[:, None] for y in (ranged / 4 + 1, colour + swell))
        moved, epsilon = self.perturb(flat, delta, strength)
        return 4 * (moved.reshape(envelope.shape) - 1), epsilon

    def _framing(self, length: int) -> tuple[int, int]:
        """The hop, and an even number of half-overlapping frames that cover the clip."""
        hop = round(_HOP_SECONDS * self.rate)
        frames = -(-length // hop) + 1
        return hop, frames + frames % 2

    def _bands(self, bins: int, like: Tensor) -> Tensor:
        """Triangles (bands, bins) on a mel-like scale, which sum to one at each bin."""
        hertz = torch.linspace(0, self.rate / 2, bins, device=like.device, dtype=like.dtype)
        place = ((hertz / 500).log1p() / math.log1p(self.top / 500)).clamp(max=1) * (_BANDS - 1)
        return (1 - (place - torch.arange(_BANDS, device=like.device)[:, None]).abs()).relu()

    def _layout(self, length: int) -> NoiseLayout:
        """The white noise comes last, so that one seed gives one envelope at every rate."""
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
