"""Read standard normal noise out of one fixed table, and split flat noise into named parts.

Reading the table is ten times faster than sampling, and gives the same noise on every device.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import torch
from torch import Tensor

from sdg_transforms._core.devices import send

#: Noise is made of runs of `RUN` values, each from one of `STARTS` places in the table.
STARTS, RUN = 2**20, 2**12
#: A function from (start, length) to that part of each sample's noise, (B, length).
NoiseReader = Callable[[int, int], Tensor]
#: Each part's name and shape, in their order in the vector; and the parts themselves, (B, *shape).
NoiseLayout = Mapping[str, Sequence[int]]
Noise = dict[str, Tensor]


def layout_size(layout: NoiseLayout) -> int:
    return sum(map(math.prod, layout.values()))


def unpack(noise: Tensor, layout: NoiseLayout) -> Noise:
    """Split each sample's flat noise vector, (B, size), into named parts that share its memory."""
    pieces = noise.split_with_sizes([math.prod(shape) for shape in layout.values()], dim=1)
    return {name: x.view(len(x), *layout[name]) for name, x in zip(layout, pieces, strict=True)}


def seeded_noise(seeds: Tensor, length: int, device: torch.device, start: int = 0) -> Tensor:
    """Return reproducible standard normal noise (B, length), a row for each integer of `seeds`.

    A seed defines one endless sequence, which is read from index `start`. So a large image's noise
    can be made piece by piece.
    """
    first, skipped = divmod(start, RUN)
    run = min(skipped + length, RUN)
    place, stride, curve = (seeds[:, None] // STARTS**digit % STARTS for digit in range(3))
    steps = torch.arange(first, first - (-(skipped + length) // run), device=seeds.device)
    starts = (place + steps * (stride + steps * curve % STARTS)) % STARTS
    runs = noise_table(device).unfold(0, run, 1)[send(starts, device)]
    return runs.flatten(1)[:, skipped : skipped + length]


@torch.compiler.assume_constant_result
def noise_table(device: torch.device) -> Tensor:
    return _sampled_table(device)


@cache
def _sampled_table(device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        generator = torch.Generator().manual_seed(0)
        table = torch.randn(STARTS + RUN, generator=generator, dtype=torch.float32, device="cpu")
        return send(table, device)
