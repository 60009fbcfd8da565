"""A RealNVP flow on the frequency responses of microphones."""

import math

import torch
from torch import Tensor, nn

from sdg_transforms._core.numbers import soft_bound

#: A response is `BANDS` log amplitudes, evenly spaced in octaves from `LOWEST` to `HIGHEST` Hz.
BANDS, LOWEST, HIGHEST = 48, 50.0, 20_000.0
#: Each band's initial standard deviation in log amplitude, which equals 5 dB.
_PRIOR = 0.6


def band_of(hertz: Tensor) -> Tensor:
    """Convert frequencies to fractional indices into a microphone response's log-spaced bands."""
    return (BANDS - 1) * (hertz.clamp(LOWEST, HIGHEST) / LOWEST).log() / math.log(HIGHEST / LOWEST)


class ResponseFlow(nn.Module):
    """A normalising flow from microphones' frequency responses to standard normal latents.

    A response is (B, BANDS) log amplitudes. It is whitened, and then passes through coupling layers
    between its even and odd bands. `inverse` turns noise into new responses. Before training, these
    are random equalisers with independent bands.
    """

    mean: Tensor
    #: The Cholesky factor of the responses' covariance.
    factor: Tensor

    def __init__(self, layers: int = 2, width: int = 8, max_log_scale: float = 1.0) -> None:
        super().__init__()
        self.max_log_scale = max_log_scale
        self.register_buffer("mean", torch.zeros(BANDS))
        self.register_buffer("factor", _PRIOR * torch.eye(BANDS))
        self.couplings = nn.ModuleList()
        for _ in range(layers):
            last = nn.Linear(width, BANDS)
            for weight in last.parameters():
                nn.init.zeros_(weight)
            self.couplings.append(nn.Sequential(nn.Linear(BANDS // 2, width), nn.Tanh(), last))

    def forward(self, responses: Tensor) -> tuple[Tensor, Tensor]:
        """Encode frequency responses (B, BANDS). Return their latents, and log densities (B,)."""
        white = torch.linalg.solve_triangular(self.factor, (responses - self.mean).T, upper=False).T
        kept, moved = white[:, 0::2], white[:, 1::2]
        log_determinant = -self.factor.diagonal().log().sum()
        for coupling in self.couplings:
            shift, log_scale = self._affine(coupling, kept)
            kept, moved = shift.addcmul(moved, log_scale.exp()), kept
            log_determinant = log_determinant + log_scale.sum(1)
        z = torch.stack([kept, moved], dim=2).flatten(1)
        return z, log_determinant - (z.square() + math.log(math.tau)).sum(1) / 2

    def inverse(self, z: Tensor) -> Tensor:
        moved, kept = z[:, 0::2], z[:, 1::2]
        for coupling in reversed(self.couplings):
            shift, log_scale = self._affine(coupling, kept)
            moved, kept = kept, (moved - shift) / log_scale.exp()
        return torch.stack([moved, kept], dim=2).flatten(1) @ self.factor.T + self.mean

    def _affine(self, coupling: nn.Module, condition: Tensor) -> tuple[Tensor, Tensor]:
        shift, log_scale = coupling(condition).chunk(2, dim=1)
        return shift, soft_bound(log_scale, self.max_log_scale)
