"""One SLNP level as published: x′ = f⁻¹(f(x) + g·α·ε), with ε = b·tanh(S(f(x))/b) + δ."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.nn.flow import ImageFlow, soft_bound
from sdg_transforms.nn.waveflow import WaveformFlow


class Perturbation(nn.Module):
    """What every modality shares. A subclass supplies the flow f and the network S.

    The gain g is the one number that the fit calibrates to put the level on its MMD threshold.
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
        """That of one draw, for one sample of the given shape."""
        return shape

    def draw(self, like: Tensor) -> Tensor:
        """Standard normal noise for each sample of the batch `like`."""
        return like.new_empty(len(like), *self.noise_shape(like.shape[1:])).normal_()

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """The views as a user gets them, and their ε. `blend` weighs each x′ against its x."""
        raise NotImplementedError

    def perturb(self, x: Tensor, noise: Tensor, strength: float = 1.0) -> tuple[Tensor, Tensor]:
        """x′ and ε of the equation, before any blend or clamp."""
        z = self.flow(x)
        epsilon = soft_bound(self.shift(z), self.bound) + noise
        return self.flow.inverse(z + self.step(strength) * epsilon), epsilon

    def step(self, strength: float) -> Tensor:
        return strength * self.alpha * self.log_gain.exp()

    def entropy(self) -> Tensor:
        """What the level's learned scales add to the entropy of δ, for each of them."""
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
    ) -> None:
        shift = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, 3, 3, padding=1, padding_mode="replicate"),
        )
        super().__init__(ImageFlow(layers, width, max_log_scale), shift, alpha, bound)

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        moved, epsilon = self.perturb(2 * x - 1, noise, strength)
        return x.lerp(((moved + 1) / 2).clamp(0, 1), blend[:, None, None, None]), epsilon


class WaveformPerturbation(Perturbation):
    """A level for waveforms (B, C, T) of any length, with white noise that the channels share.

    The flow sees each clip at unit RMS, so the perturbation follows the clip's level and silence
    stays silent.
    """

    def __init__(
        self,
        layers: int = 4,
        width: int = 8,
        max_log_scale: float = 1.0,
        alpha: float = 0.05,
        bound: float = 1.0,
    ) -> None:
        shift = nn.Sequential(
            nn.Conv1d(1, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv1d(width, 1, 3, padding=1),
        )
        super().__init__(WaveformFlow(layers, width, max_log_scale), shift, alpha, bound)

    def noise_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return 1, shape[-1] + shape[-1] % 2

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        _, channels, length = x.shape
        unit, rms = unit_level(x)
        padded = F.pad(unit, (0, length % 2)).flatten(0, 1)[:, None]
        moved, epsilon = self.perturb(padded, noise.repeat_interleave(channels, dim=0), strength)
        return x.lerp(moved[..., :length].reshape(x.shape) * rms, blend[:, None, None]), epsilon


def unit_level(clips: Tensor) -> tuple[Tensor, Tensor]:
    """Clips (B, C, T) at unit RMS, and that RMS (B, 1, 1). Silence stays silent."""
    tiny = torch.finfo(clips.dtype).tiny
    # Dividing by the peak first keeps the squares of very quiet and very loud clips in range.
    peak = clips.detach().abs().amax((1, 2), keepdim=True).clamp(min=tiny)
    rms = peak * (clips.detach() / peak).square().mean((1, 2), keepdim=True).sqrt()
    return clips / rms.clamp(min=tiny), rms
