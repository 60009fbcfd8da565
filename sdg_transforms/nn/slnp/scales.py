"""Learned scales for the parts of a multi-scale level's noise δ."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


class Scales(nn.Module):
    """Learn the standard deviation of each named component of a noise, such as "contrast".

    Each starts at its value in `prior`, and stays between 1/e and e times that value.
    """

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
