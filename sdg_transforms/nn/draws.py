"""One flat vector of noise for each sample, read as named parts."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

#: Each part's name and shape, in their order in the vector.
Layout = Mapping[str, Sequence[int]]


def layout_size(layout: Layout) -> int:
    return sum(map(math.prod, layout.values()))


def unpack(noise: Tensor, layout: Layout) -> dict[str, Tensor]:
    """(B, size) → views of it, each (B, *shape)."""
    count = noise.shape[0]
    pieces = noise.split_with_sizes([math.prod(shape) for shape in layout.values()], dim=1)
    return {
        name: piece.view(count, *shape)
        for (name, shape), piece in zip(layout.items(), pieces, strict=True)
    }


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
