"""Standard normal noise from seeds, read out of one fixed table.

Copying takes a tenth of the time of drawing. It is one operation for a whole batch, and gives the
same noise on every device.
"""

from functools import cache

import torch
from torch import Tensor

_STARTS = 2**20
#: Noise is made of runs of this length, each from its own place in the table.
_RUN = 2**12


def seeded_noise(seeds: Tensor, length: int, device: torch.device) -> Tensor:
    """(B,) seeds on the CPU → (B, length). A greater length continues the same noise."""
    run = min(length, _RUN)
    place, stride, curve = (seeds[:, None] // _STARTS**digit % _STARTS for digit in range(3))
    steps = torch.arange(-(-length // run))
    starts = (place + steps * (stride + steps * curve % _STARTS)) % _STARTS
    windows = _table(device).unfold(0, run, 1)
    runs = windows[starts.to(device, non_blocking=True)]
    return runs.flatten(1)[:, :length]


@cache
def _table(device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        generator = torch.Generator().manual_seed(0)
        table = torch.randn(_STARTS + _RUN, generator=generator, dtype=torch.float32, device="cpu")
        return table.to(device, non_blocking=True)
