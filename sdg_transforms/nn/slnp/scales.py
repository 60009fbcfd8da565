"""How much of δ each part of a multi-scale latent gets."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


class Scales(nn.Module):
    """The deviation of each part of a noise: its prior, times a learned factor from 1/e to e."""

    def __init__(self, prior: Mapping[str, float]) -> None:
        super().__init__()
        self.prior = dict(prior)
        self.weight = nn.Parameter(torch.zeros(len(prior)))

    def log_factors(self) -> Tensor:
        # These few numbers have further to go than a network's weights, in as many steps.
        return (8 * self.weight).tanh()

    def forward(self) -> dict[str, Tensor]:
        factors = zip(self.prior.items(), self.log_factors().exp().unbind(), strict=True)
        return {name: prior * factor for (name, prior), factor in factors}
