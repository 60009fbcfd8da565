"""The paper's RealNVP flows for images and waveforms: `forward` encodes, and `inverse` undoes it."""

import torch
from torch import Tensor, nn

from sdg_transforms._core.numbers import bounded


class ChannelCoupling(nn.Module):
    """An invertible layer that scales and shifts two of an image's channels, given the third.

    It maps the channels [a, b, c] to [c, a·eˢ + t₁, b·eˢ + t₂], where a small network predicts s
    and t from c. Since c moves to the front, stacked layers rotate the roles.
    """

    def __init__(self, width: int, max_log_scale: float, soft_clamp: bool = True) -> None:
        super().__init__()
        self.soft_clamp = soft_clamp
        self.max_log_scale = max_log_scale
        self.net = nn.Sequential(
            nn.Conv2d(1, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, 3, 1),
        )

    def _affine(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        shift, log_scale = self.net(condition).split([2, 1], dim=1)
        return shift, bounded(log_scale, self.max_log_scale, self.soft_clamp)

    def forward(self, x: Tensor) -> Tensor:
        moved, condition = x.split([2, 1], dim=1)
        shift, log_scale = self._affine(condition)
        return torch.cat([condition, torch.addcmul(shift, moved, log_scale.exp())], dim=1)

    def inverse(self, y: Tensor) -> Tensor:
        condition, moved = y.split([1, 2], dim=1)
        shift, log_scale = self._affine(condition)
        return torch.cat([(moved - shift) * (-log_scale).exp(), condition], dim=1)


class ImageFlow(nn.Module):
    """An invertible network (RealNVP) from images (B, 3, H, W) to latents of the same shape.

    It applies affine coupling layers, and then a learned scale of 1 + tanh θ for each channel.
    """

    def __init__(
        self, layers: int = 4, width: int = 8, max_log_scale: float = 1.0, soft_clamp: bool = True
    ) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(
            ChannelCoupling(width, max_log_scale, soft_clamp) for _ in range(layers)
        )
        self.theta = nn.Parameter(torch.zeros(3, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        for coupling in self.couplings:
            x = coupling(x)
        return x * (1 + self.theta.tanh())

    def inverse(self, z: Tensor) -> Tensor:
        z = z / (1 + self.theta.tanh())
        for coupling in self.couplings[::-1]:
            assert isinstance(coupling, ChannelCoupling)
            z = coupling.inverse(z)
        return z


class TemporalCoupling(nn.Module):
    """An invertible layer that scales and shifts half of a waveform's samples, given the rest.

    The halves a and b are the even and the odd samples. Both get a learned gain, and then (a, b)
    becomes (b·eˢ + t, a), where a small network predicts s and t from a. Since the halves swap
    places, stacked layers alternate their roles.
    """

    def __init__(self, width: int, max_log_scale: float, soft_clamp: bool = True) -> None:
        super().__init__()
        self.soft_clamp = soft_clamp
        self.max_log_scale = max_log_scale
        self.log_gain = nn.Parameter(torch.zeros(()))
        self.net = nn.Sequential(
            nn.Conv1d(1, width, 3, padding=1), nn.ReLU(inplace=True), nn.Conv1d(width, 2, 1)
        )

    def _affine(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        shift, log_scale = self.net(condition).chunk(2, dim=1)
        return shift, bounded(log_scale, self.max_log_scale, self.soft_clamp)

    def forward(self, condition: Tensor, moved: Tensor) -> tuple[Tensor, Tensor]:
        condition = condition * self.log_gain.exp()
        shift, log_scale = self._affine(condition)
        return torch.addcmul(shift, moved, (log_scale + self.log_gain).exp()), condition

    def inverse(self, moved: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        shift, log_scale = self._affine(condition)
        return condition / self.log_gain.exp(), (moved - shift) / (log_scale + self.log_gain).exp()


class WaveformFlow(nn.Module):
    """An invertible network (RealNVP) from waveforms (B, 1, T) to latents of the same shape.

    T must be even. Coupling layers transform the odd samples given the even ones, and the reverse,
    in turn. A learned scale e^θ follows. Without `alternate`, every layer transforms the odd
    samples, as in the SLNP paper.
    """

    def __init__(
        self,
        layers: int = 4,
        width: int = 8,
        max_log_scale: float = 1.0,
        soft_clamp: bool = True,
        alternate: bool = True,
    ) -> None:
        super().__init__()
        self.alternate = alternate
        self.couplings = nn.ModuleList(
            TemporalCoupling(width, max_log_scale, soft_clamp) for _ in range(layers)
        )
        self.theta = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        halves = _split(x)
        for coupling in self.couplings:
            halves = coupling(*halves)[:: 1 if self.alternate else -1]
        return torch.stack(halves, dim=-1).flatten(-2) * self.theta.exp()

    def inverse(self, z: Tensor) -> Tensor:
        halves = _split(z / self.theta.exp())
        for coupling in self.couplings[::-1]:
            assert isinstance(coupling, TemporalCoupling)
            halves = coupling.inverse(*halves[:: 1 if self.alternate else -1])
        return torch.stack(halves, dim=-1).flatten(-2)


def _split(x: Tensor) -> tuple[Tensor, Tensor]:
    if x.shape[-1] % 2:
        raise ValueError(f"The flow needs an even length, not {x.shape[-1]}: pad by one sample.")
    return x[..., 0::2], x[..., 1::2]
