"""One flat vector of noise for each sample, read as named parts."""

import math
from collections.abc import Mapping, Sequence

from torch import Tensor

#: Each part's name and shape, in their order in the vector.
NoiseLayout = Mapping[str, Sequence[int]]


def layout_size(layout: NoiseLayout) -> int:
    return sum(map(math.prod, layout.values()))


def unpack(noise: Tensor, layout: NoiseLayout) -> dict[str, Tensor]:
    """Split each sample's flat noise vector, (B, size), into named tensors that share its memory.

    `layout` maps each name to a shape, in the vector's order. Each result is (B, *shape).
    """
    count = noise.shape[0]
    pieces = noise.split_with_sizes([math.prod(shape) for shape in layout.values()], dim=1)
    return {
        name: piece.view(count, *shape)
        for (name, shape), piece in zip(layout.items(), pieces, strict=True)
    }
