"""The paper's RealNVP flows for images and waveforms: `forward` encodes, and `inverse` decodes."""

from typing import Any

import torch
from torch import Tensor, nn

from sdg_transforms._core.tensors import soft_bound


class _Coupling(nn.Module):
    """The base of coupling layers, whose `net` predicts shifts t and, last, one log-scale s."""

    def __init__(self, first: nn.Module, last: nn.Module, bound: float, soft: bool) -> None:
        super().__init__()
        self.net = nn.Sequential(first, nn.ReLU(inplace=True), last)
        self.bound, self.soft = bound, soft

    def _affine(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        t, s = self.net(condition).tensor_split([-1], dim=1)
        return t, soft_bound(s, self.bound) if self.soft else s.clamp(-self.bound, self.bound)


class ChannelCoupling(_Coupling):
    """Map an image's channels [a, b, c] to [c, a·eˢ + t₁, b·eˢ + t₂], where c predicts s and t."""

    def __init__(self, width: int, max_log_scale: float, soft_clamp: bool = True) -> None:
        first = nn.Conv2d(1, width, 3, padding=1, padding_mode="replicate")
        super().__init__(first, nn.Conv2d(width, 3, 1), max_log_scale, soft_clamp)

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
        couplings = (ChannelCoupling(width, max_log_scale, soft_clamp) for _ in range(layers))
        self.couplings: Any = nn.Sequential(*couplings)
        self.theta = nn.Parameter(torch.zeros(3, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.couplings(x) * (1 + self.theta.tanh())

    def inverse(self, z: Tensor) -> Tensor:
        z = z / (1 + self.theta.tanh())
        for coupling in list(self.couplings)[::-1]:
            z = coupling.inverse(z)
        return z


class TemporalCoupling(_Coupling):
    """Apply a gain to a waveform's halves (a, b), and map them to (b·eˢ + t, a), given a."""

    def __init__(self, width: int, max_log_scale: float, soft_clamp: bool = True) -> None:
        first = nn.Conv1d(1, width, 3, padding=1)
        super().__init__(first, nn.Conv1d(width, 2, 1), max_log_scale, soft_clamp)
        self.log_gain = nn.Parameter(torch.zeros(()))

    def forward(self, condition: Tensor, moved: Tensor) -> tuple[Tensor, Tensor]:
        condition = condition * self.log_gain.exp()
        shift, log_scale = self._affine(condition)
        return torch.addcmul(shift, moved, (log_scale + self.log_gain).exp()), condition

    def inverse(self, moved: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        shift, log_scale = self._affine(condition)
        return condition / self.log_gain.exp(), (moved - shift) / (log_scale + self.log_gain).exp()


class WaveformFlow(nn.Module):
    """An invertible network (RealNVP) from waveforms (B, 1, T), T even, to latents of that shape.

    Coupling layers transform the odd samples given the even ones, and the reverse, in turn. A
    learned scale e^θ follows. Without `alternate`, all transform the odd ones, as in the paper.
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
        couplings = (TemporalCoupling(width, max_log_scale, soft_clamp) for _ in range(layers))
        self.couplings: Any = nn.ModuleList(couplings)
        self.theta, self.alternate = nn.Parameter(torch.zeros(())), alternate

    def forward(self, x: Tensor) -> Tensor:
        halves = _split(x)
        for coupling in self.couplings:
            halves = coupling(*halves)[:: 1 if self.alternate else -1]
        return torch.stack(halves, dim=-1).flatten(-2) * self.theta.exp()

    def inverse(self, z: Tensor) -> Tensor:
        halves = _split(z / self.theta.exp())
        for coupling in list(self.couplings)[::-1]:
            halves = coupling.inverse(*halves[:: 1 if self.alternate else -1])
        return torch.stack(halves, dim=-1).flatten(-2)


def _split(x: Tensor) -> tuple[Tensor, Tensor]:
    if x.shape[-1] % 2:
        raise ValueError(f"The flow needs an even length, not {x.shape[-1]}: pad by one sample.")
    return x[..., 0::2], x[..., 1::2]
