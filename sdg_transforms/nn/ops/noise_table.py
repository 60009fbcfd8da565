"""Standard normal noise from seeds, read out of one fixed table.

Released outputs depend on the table. Reading it is also ten times faster than sampling, and gives
the same noise on every device.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from sdg_transforms.nn.ops.devices import send

_STARTS = 2**20
#: Noise is made of runs of this length, each from its own place in the table.
_RUN = 2**12


#: A function from (start, length) to that part of each sample's noise, (B, length).
NoiseReader = Callable[[int, int], Tensor]


def seeded_reader(seeds: Tensor, device: torch.device) -> NoiseReader:
    """Return a function from (start, length) to standard normal noise (B, length).

    Each of the integer `seeds`, (B,), defines one endless noise sequence. The function computes
    only the requested span of it.
    """
    return lambda start, length: seeded_noise(seeds, length, device, start)


def tensor_reader(noise: Tensor) -> NoiseReader:
    return lambda start, length: noise[:, start : start + length]


def seeded_noise(seeds: Tensor, length: int, device: torch.device, start: int = 0) -> Tensor:
    """Return reproducible standard normal noise (B, length), a row for each integer of `seeds`.

    A seed defines one endless sequence, which is read from index `start`. So a large image's noise
    can be made piece by piece.
    """
    first, skipped = divmod(start, _RUN)
    run = min(skipped + length, _RUN)
    place, stride, curve = (seeds[:, None] // _STARTS**digit % _STARTS for digit in range(3))
    steps = torch.arange(first, first - (-(skipped + length) // run), device=seeds.device)
    starts = (place + steps * (stride + steps * curve % _STARTS)) % _STARTS
    windows = noise_table(device).unfold(0, run, 1)
    runs = windows[send(starts, device)]
    return runs.flatten(1)[:, skipped : skipped + length]


@torch.compiler.assume_constant_result
def noise_table(device: torch.device) -> Tensor:
    """Return the fixed table of about a million standard normal values behind `seeded_noise`."""
    return _sampled_table(device)


@cache
def _sampled_table(device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        generator = torch.Generator().manual_seed(0)
        table = torch.randn(_STARTS + _RUN, generator=generator, dtype=torch.float32, device="cpu")
        return send(table, device)
