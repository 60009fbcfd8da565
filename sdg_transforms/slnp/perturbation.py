"""One SLNP level, with our bound b: x′ = f⁻¹(f(x) + g·α·ε), with ε = b·tanh(S(f(x))/b) + δ."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.randomness import seeded_noise
from sdg_transforms._core.tensors import soft_bound
from sdg_transforms._core.waveforms import normalise_rms, resample
from sdg_transforms.inputs.strips import Rows, Styler, ThumbnailStyler
from sdg_transforms.slnp.flows import ImageFlow, WaveformFlow

Flow = ImageFlow | WaveformFlow
#: Augmented copies of a batch, and the noise ε that was added to its latents.
Views = tuple[Tensor, Tensor]


class Recording(NamedTuple):
    """What one call asks of a level for audio."""

    strength: float
    #: The clips' sample rate, as a multiple of the one used in fitting.
    rate_ratio: float = 1.0
    #: The largest change in loudness, and the factors of the option `effects`.
    gain_db: float | None = None
    effects: Mapping[str, float] | None = None


class Perturbation(nn.Module):
    """The base of SLNP's levels, which add noise to the latent of an invertible network f.

    `level(x, noise, blend, strength)` returns `Views`. `noise` is standard normal, as from `draw`,
    and `blend`, (B,), mixes each original (0) with its fully perturbed copy (1). Fitting calibrates
    the gain g, so that the MMD between inputs and copies meets the level's target.
    """

    def __init__(self, flow: Flow, shift: nn.Module, alpha: float, bound: float) -> None:
        super().__init__()
        self.flow, self.shift, self.alpha, self.bound = flow, shift, alpha, bound
        self.log_gain = nn.Parameter(torch.zeros(()))

    def noise_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """Return the shape of the random noise that augments one unbatched sample of `shape`."""
        return shape

    def draw(self, like: Tensor) -> Tensor:
        """Generate standard normal noise δ for each sample of the batch `like`."""
        return like.new_empty(len(like), *self.noise_shape(like.shape[1:])).normal_()

    def _seeded(self, batch: Tensor, seeds: Tensor) -> Tensor:
        shape = self.noise_shape(batch.shape[1:])
        return seeded_noise(seeds, batch.device, 0, math.prod(shape)).unflatten(1, tuple(shape))

    def perturb(self, x: Tensor, noise: Tensor, strength: float = 1.0) -> Views:
        """Add `noise` δ and a learned shift S to the latent of `x`. Return x′ and ε."""
        z = self.flow(x)
        epsilon = soft_bound(self.shift(z), self.bound) + noise  # Equation 1.
        return self.flow.inverse(z + self.step(strength) * epsilon), epsilon  # Equation 2.

    def step(self, strength: float) -> Tensor:
        return strength * self.alpha * self.log_gain.exp()

    def entropy(self) -> Tensor:
        """Return the noise's entropy, up to a constant, which fitting rewards for variety."""
        return torch.zeros_like(self.log_gain)


class ImagePerturbation(Perturbation):
    """Augment images (B, 3, H, W) in [0, 1] at one level of SLNP, with the paper's white noise."""

    def __init__(
        self,
        layers: int = 4,
        width: int = 8,
        max_log_scale: float = 1.0,
        alpha: float = 0.1,
        bound: float = 1.0,
        soft_clamp: bool = True,
    ) -> None:
        convolution = partial(nn.Conv2d, kernel_size=3, padding=1, padding_mode="replicate")
        shift = nn.Sequential(convolution(3, width), nn.ReLU(inplace=True), convolution(width, 3))
        super().__init__(ImageFlow(layers, width, max_log_scale, soft_clamp), shift, alpha, bound)

    def forward(self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0) -> Views:
        moved, epsilon = self.perturb(2 * x - 1, noise, strength)
        return x.lerp(((moved + 1) / 2).clamp(0, 1), blend[:, None, None, None]), epsilon

    def styler(
        self, size: Sequence[int], seeds: Tensor, blend: Tensor, strength: float, slices: int
    ) -> Styler:
        """Prepare to augment images of `size`, (H, W), with a seed and a blend for each frame."""

        def render(images: Tensor, rows: Rows) -> Tensor:
            return self(images, self._seeded(images, seeds), blend, strength)[0]

        return ThumbnailStyler(None, lambda _: render)


class WaveformPerturbation(Perturbation):
    """Augment waveforms (B, C, T) at one level of SLNP, with the same white noise in all channels.

    With `relative_level`, the change follows each clip's loudness, and silence stays silent.
    """

    def __init__(
        self,
        layers: int = 4,
        width: int = 8,
        max_log_scale: float = 1.0,
        alpha: float = 0.05,
        bound: float = 1.0,
        soft_clamp: bool = True,
        alternate: bool = True,
        relative_level: bool = True,
    ) -> None:
        first, last = nn.Conv1d(1, width, 3, padding=1), nn.Conv1d(width, 1, 3, padding=1)
        shift = nn.Sequential(first, nn.ReLU(inplace=True), last)
        flow = WaveformFlow(layers, width, max_log_scale, soft_clamp, alternate)
        super().__init__(flow, shift, alpha, bound)
        self.relative_level = relative_level

    def noise_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return 1, shape[-1] + shape[-1] % 2

    def forward(self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0) -> Views:
        _, channels, length = x.shape
        normalised, rms = normalise_rms(x) if self.relative_level else (x, x.new_ones(()))
        padded = F.pad(normalised, (0, length % 2)).flatten(0, 1)[:, None]
        moved, epsilon = self.perturb(padded, noise.repeat_interleave(channels, dim=0), strength)
        return x.lerp(moved[..., :length].reshape(x.shape) * rms, blend[:, None, None]), epsilon

    def augment(
        self, samples: Tensor, seeds: Tensor, blend: Tensor, recording: Recording
    ) -> Tensor:
        """Augment clips at any rate. Only the change is resampled, so no frequencies are lost."""
        length = samples.shape[-1]
        fitted = resample(samples, max(round(length / recording.rate_ratio), 1))
        views, _ = self(fitted, self._seeded(fitted, seeds), blend, recording.strength)
        return views if fitted is samples else samples + resample(views - fitted, length)


class Scales(nn.Module):
    """Learn the standard deviation of each named part of a noise, within a factor e of `prior`."""

    def __init__(self, prior: Mapping[str, float]) -> None:
        super().__init__()
        self.prior = dict(prior)
        self.weight = nn.Parameter(torch.zeros(len(prior)))

    def log_factors(self) -> Tensor:
        # The 8 speeds up learning: these must move further than network weights in the same steps.
        return (8 * self.weight).tanh()

    def forward(self) -> dict[str, Tensor]:
        factors = zip(self.prior.items(), self.log_factors().exp().unbind(), strict=True)
        return {name: prior * factor for (name, prior), factor in factors}


def sample_blend(least: float, count: int) -> Tensor:
    return torch.empty(count, dtype=torch.float32).uniform_(least, 1)
