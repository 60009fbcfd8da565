"""One SLNP level: x′ = f⁻¹(f(x) + g·α·ε), with ε = b·tanh(S(f(x))/b) + δ."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.nn.flow import ImageFlow, soft_bound
from sdg_transforms.nn.waveflow import WaveformFlow


class Perturbation(nn.Module):
    """What every modality shares. A subclass supplies the flow f, the network S and the noise δ.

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

    def draw(self, like: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Noise δ for each sample of the batch `like`. Its negative is an equally likely draw."""
        raise NotImplementedError

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """The views as a user gets them, and their ε.

        `noise` holds V·B draws and `blend` as many weights of x′ against x: V rounds over the B
        samples of `x`, which is encoded once.
        """
        raise NotImplementedError

    def perturb(self, x: Tensor, noise: Tensor, strength: float = 1.0) -> tuple[Tensor, Tensor]:
        """x′ and ε of the equation, before any blend or clamp."""
        z = self.flow(x)
        epsilon = soft_bound(self.shift(z), self.bound) + noise.unflatten(0, (-1, len(x)))
        step = strength * self.alpha * self.log_gain.exp()
        return self.flow.inverse((z + step * epsilon).flatten(0, 1)), epsilon.flatten(0, 1)


class ImagePerturbation(Perturbation):
    """A level for images (B, 3, H, W) in [0, 1].

    With `multiscale`, δ is each sample's own mix of white noise, two smooth fields and a constant.
    """

    def __init__(
        self,
        layers: int = 4,
        width: int = 8,
        max_log_scale: float = 1.0,
        alpha: float = 0.1,
        bound: float = 1.0,
        multiscale: bool = True,
    ) -> None:
        shift = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, 3, 3, padding=1, padding_mode="replicate"),
        )
        super().__init__(ImageFlow(layers, width, max_log_scale), shift, alpha, bound)
        self.multiscale = multiscale

    def draw(self, like: Tensor, generator: torch.Generator | None = None) -> Tensor:
        if not self.multiscale:
            return _normal(like, like.shape[1:], generator)
        # The coarse parts come first, so that one seed gives one look at every image size.
        shares = (1.5 * _normal(like, (4, 1, 1, 1), generator)).softmax(1).sqrt()
        constant, *fields = (_normal(like, (3, side, side), generator) for side in (1, 4, 12))
        smooth = [F.interpolate(field, like.shape[-2:], mode="bilinear") for field in fields]
        white = _normal(like, like.shape[1:], generator)
        return _mix([white, constant, *smooth], shares)

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        moved, epsilon = self.perturb(2 * x - 1, noise, strength)
        moved = ((moved + 1) / 2).clamp(0, 1)
        return _blend(x, moved, blend), epsilon


class WaveformPerturbation(Perturbation):
    """A level for waveforms (B, C, T) of any length and loudness.

    The flow sees each clip at unit RMS, so the perturbation follows the clip's level and silence
    stays silent. The log of that level is one more latent coordinate: the first entry of δ moves
    it, with deviation `level_spread`·g. With `multiscale`, the rest of δ is each clip's own mix
    of white and low-frequency noise, at its own amplitude. Channels share δ.
    """

    def __init__(
        self,
        layers: int = 4,
        width: int = 8,
        max_log_scale: float = 1.0,
        alpha: float = 0.05,
        bound: float = 1.0,
        multiscale: bool = True,
        level_spread: float = 1.0,
    ) -> None:
        shift = nn.Sequential(
            nn.Conv1d(1, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv1d(width, 1, 3, padding=1),
        )
        super().__init__(WaveformFlow(layers, width, max_log_scale), shift, alpha, bound)
        self.multiscale = multiscale
        self.level_spread = level_spread

    def draw(self, like: Tensor, generator: torch.Generator | None = None) -> Tensor:
        length = like.shape[-1] + like.shape[-1] % 2
        level = _normal(like, (1, 1), generator)
        if not self.multiscale:
            return torch.cat([level, _normal(like, (1, length), generator)], dim=-1)
        amplitude = (_normal(like, (1, 1), generator) - 1).clamp(max=1).exp()
        shares = (1.5 * _normal(like, (3, 1, 1), generator)).softmax(1).sqrt()
        parts = [
            F.interpolate(_normal(like, (1, length // hop + 2), generator), length, mode="linear")
            for hop in (4, 16)
        ]
        noise = _mix([_normal(like, (1, length), generator), *parts], shares)
        return torch.cat([level, amplitude * noise], dim=-1)

    def loudness(self, noise: Tensor, strength: float = 1.0) -> Tensor:
        """The factor (B, 1, 1) by which each draw scales its clip: within ±26 dB."""
        spread = strength * self.level_spread * self.log_gain.exp()
        return soft_bound(spread * noise[..., :1], 3.0).exp()

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        _, channels, length = x.shape
        tiny = torch.finfo(x.dtype).tiny
        # Dividing by the peak first keeps the squares of very quiet and very loud clips in range.
        peak = x.detach().abs().amax((1, 2), keepdim=True).clamp(min=tiny)
        rms = peak * (x.detach() / peak).square().mean((1, 2), keepdim=True).sqrt()
        unit = F.pad(x / rms.clamp(min=tiny), (0, length % 2)).flatten(0, 1)[:, None]
        shared = noise[..., 1:].repeat_interleave(channels, dim=0)
        moved, epsilon = self.perturb(unit, shared, strength)
        moved = moved[..., :length].reshape(-1, *x.shape) * rms
        return _blend(x, moved.flatten(0, 1), blend) * self.loudness(noise, strength), epsilon


def _normal(like: Tensor, shape: Sequence[int], generator: torch.Generator | None) -> Tensor:
    return torch.randn(len(like), *shape, generator=generator, device=like.device, dtype=like.dtype)


def _mix(parts: list[Tensor], shares: Tensor) -> Tensor:
    total = parts[0] * shares[:, 0]
    for index, part in enumerate(parts[1:], 1):
        total.addcmul_(part, shares[:, index])
    return total


def _blend(x: Tensor, moved: Tensor, weights: Tensor) -> Tensor:
    weights = weights.view(-1, len(x), *[1] * (x.ndim - 1))
    return torch.lerp(x, moved.unflatten(0, (-1, len(x))), weights).flatten(0, 1)
