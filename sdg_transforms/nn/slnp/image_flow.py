"""The RealNVP flow for images: `forward` encodes, and `inverse` undoes it exactly."""

import torch
from torch import Tensor, nn

from sdg_transforms.nn.ops.bounds import bounded


class ChannelCoupling(nn.Module):
    """An invertible layer that scales and shifts two of an image's channels, given the third.

    It maps the channels [a, b, c] to [c, a·eˢ + t₁, b·eˢ + t₂], where a small network predicts s
    and t from c. Since c moves to the front, stacked layers rotate the roles.
    """

    soft_clamp = True  # A pickle of the first release lacks it.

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
