"""The RealNVP flow for waveforms."""

import torch
from torch import Tensor, nn

from sdg_transforms.nn.ops.bounds import soft_bound


class TemporalCoupling(nn.Module):
    """An invertible 1×1 gain, then (a, b) → (b·eˢ + t, a), with s and t read off a.

    a and b are the even and the odd samples. They swap places, so stacked layers alternate roles.
    """

    def __init__(self, width: int, max_log_scale: float) -> None:
        super().__init__()
        self.max_log_scale = max_log_scale
        self.log_gain = nn.Parameter(torch.zeros(()))
        self.net = nn.Sequential(
            nn.Conv1d(1, width, 3, padding=1), nn.ReLU(inplace=True), nn.Conv1d(width, 2, 1)
        )

    def _affine(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        shift, log_scale = self.net(condition).chunk(2, dim=1)
        return shift, soft_bound(log_scale, self.max_log_scale)

    def forward(self, condition: Tensor, moved: Tensor) -> tuple[Tensor, Tensor]:
        condition = condition * self.log_gain.exp()
        shift, log_scale = self._affine(condition)
        return torch.addcmul(shift, moved, (log_scale + self.log_gain).exp()), condition

    def inverse(self, moved: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        shift, log_scale = self._affine(condition)
        return condition / self.log_gain.exp(), (moved - shift) / (log_scale + self.log_gain).exp()


class WaveformFlow(nn.Module):
    """Even/odd couplings, then a global scale e^θ, on (B, 1, T) with T even."""

    def __init__(self, layers: int = 4, width: int = 8, max_log_scale: float = 1.0) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(
            TemporalCoupling(width, max_log_scale) for _ in range(layers)
        )
        self.theta = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        halves = _split(x)
        for coupling in self.couplings:
            halves = coupling(*halves)
        return torch.stack(halves, dim=-1).flatten(-2) * self.theta.exp()

    def inverse(self, z: Tensor) -> Tensor:
        halves = _split(z / self.theta.exp())
        for coupling in self.couplings[::-1]:
            assert isinstance(coupling, TemporalCoupling)
            halves = coupling.inverse(*halves)
        return torch.stack(halves, dim=-1).flatten(-2)


def _split(x: Tensor) -> tuple[Tensor, Tensor]:
    if x.shape[-1] % 2:
        raise ValueError(f"The flow needs an even length, not {x.shape[-1]}: pad by one sample.")
    return x[..., 0::2], x[..., 1::2]
