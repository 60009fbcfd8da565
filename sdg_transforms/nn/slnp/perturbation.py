"""One SLNP level as published: x′ = f⁻¹(f(x) + g·α·ε), with ε = b·tanh(S(f(x))/b) + δ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.nn.ops.bounds import soft_bound
from sdg_transforms.nn.ops.noise_table import seeded_noise
from sdg_transforms.nn.ops.strips import Rows
from sdg_transforms.nn.ops.triples import RGBStyler
from sdg_transforms.nn.ops.waveforms import normalise_rms, resample
from sdg_transforms.nn.slnp.image_flow import ImageFlow
from sdg_transforms.nn.slnp.waveform_flow import WaveformFlow


class Perturbation(nn.Module):
    """The base class of an SLNP level: a flow f, and a network S that shifts its latent.

    The fit calibrates the scalar gain g, so that the MMD between the inputs and their augmented
    views equals the level's threshold.
    """

    def __init__(
        self, flow: ImageFlow | WaveformFlow, shift: nn.Module, alpha: float, bound: float
    ) -> None:
        super().__init__()
        self.flow = flow
        self.shift = shift
        self.alpha = alpha
        self.bound = bound
        self.log_gain = nn.Parameter(torch.zeros(()))

    def noise_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """Return the shape of the noise δ for one sample of the given shape."""
        return shape

    def draw(self, like: Tensor) -> Tensor:
        """Generate standard normal noise δ for each sample of the batch `like`."""
        return like.new_empty(len(like), *self.noise_shape(like.shape[1:])).normal_()

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """Return augmented views and the latent noise ε. `blend` (B,) mixes x (0) with x′ (1)."""
        raise NotImplementedError

    def _seeded(self, batch: Tensor, seeds: Tensor) -> Tensor:
        shape = self.noise_shape(batch.shape[1:])
        return seeded_noise(seeds, math.prod(shape), batch.device).unflatten(1, tuple(shape))

    def perturb(self, x: Tensor, noise: Tensor, strength: float = 1.0) -> tuple[Tensor, Tensor]:
        """Apply equation 2, x′ = f⁻¹(f(x) + g·α·ε). Return x′ and ε, both shaped like x."""
        z = self.flow(x)
        epsilon = self.latent_noise(z, noise)
        return self.flow.inverse(z + self.step(strength) * epsilon), epsilon

    def latent_noise(self, z: Tensor, noise: Tensor) -> Tensor:
        """Compute equation 1, ε = S(z) + δ, with S bounded. All are (B, 3, H, W) or (B, 1, T)."""
        return soft_bound(self.shift(z), self.bound) + noise

    def step(self, strength: float) -> Tensor:
        return strength * self.alpha * self.log_gain.exp()

    def entropy(self) -> Tensor:
        """Return the mean log of the learned factors on the noise δ, or 0 if there are none."""
        return torch.zeros_like(self.log_gain)


class ImagePerturbation(Perturbation):
    """A level for images (B, 3, H, W) in [0, 1], with white noise for δ."""

    def __init__(
        self,
        layers: int = 4,
        width: int = 8,
        max_log_scale: float = 1.0,
        alpha: float = 0.1,
        bound: float = 1.0,
        soft_clamp: bool = True,
    ) -> None:
        shift = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, 3, 3, padding=1, padding_mode="replicate"),
        )
        super().__init__(ImageFlow(layers, width, max_log_scale, soft_clamp), shift, alpha, bound)

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        moved, epsilon = self.perturb(2 * x - 1, noise, strength)
        return x.lerp(((moved + 1) / 2).clamp(0, 1), blend[:, None, None, None]), epsilon

    def styler(
        self, shape: Sequence[int], seeds: Tensor, blend: Tensor, strength: float, slices: int
    ) -> RGBStyler:
        """Return an `RGBStyler` that applies this level to a batch of `shape`, (B, 3, H, W).

        `seeds` and `blend` have one value for each image.
        """
        return _FullSizeStyler(self, shape, seeds, blend, strength)


@dataclass
class _FullSizeStyler(RGBStyler):
    """Runs the published level, which needs the whole image at full size and cannot use strips."""

    level: ImagePerturbation
    shape: Sequence[int]
    seeds: Tensor
    blend: Tensor
    strength: float

    def thumbnail_size(self) -> tuple[int, int]:
        return self.shape[-2], self.shape[-1]

    def prepare(self, thumbnail: Tensor) -> None:
        self._noise = self.level._seeded(thumbnail, self.seeds)

    def render(self, strip: Tensor, rows: Rows) -> Tensor:
        return self.level(strip, self._noise, self.blend, self.strength)[0]


class WaveformPerturbation(Perturbation):
    """A level for waveforms (B, C, T) of any length, with white noise that the channels share.

    With `relative_level` the flow sees each clip at unit RMS, so the perturbation follows the
    clip's loudness and silence stays silent.
    """

    relative_level = True  # A pickle of the first release lacks it.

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
        shift = nn.Sequential(
            nn.Conv1d(1, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv1d(width, 1, 3, padding=1),
        )
        flow = WaveformFlow(layers, width, max_log_scale, soft_clamp, alternate)
        super().__init__(flow, shift, alpha, bound)
        self.relative_level = relative_level

    def noise_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return 1, shape[-1] + shape[-1] % 2

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        _, channels, length = x.shape
        normalised, rms = normalise_rms(x) if self.relative_level else (x, x.new_ones(()))
        padded = F.pad(normalised, (0, length % 2)).flatten(0, 1)[:, None]
        moved, epsilon = self.perturb(padded, noise.repeat_interleave(channels, dim=0), strength)
        return x.lerp(moved[..., :length].reshape(x.shape) * rms, blend[:, None, None]), epsilon

    def augment(
        self,
        samples: Tensor,
        seeds: Tensor,
        blend: Tensor,
        strength: float,
        rate_ratio: float,
        gain_db: float | None = None,
    ) -> Tensor:
        """Augment clips whose rate is `rate_ratio` times the fitted one. `seeds` determine δ.

        The flow runs at its fitted rate. Only the change is resampled back, so no frequencies are
        lost. This level does not change loudness, so it ignores `gain_db`.
        """
        length = samples.shape[-1]
        fitted = resample(samples, max(round(length / rate_ratio), 1))
        views, _ = self(fitted, self._seeded(fitted, seeds), blend, strength)
        return views if fitted is samples else samples + resample(views - fitted, length)
