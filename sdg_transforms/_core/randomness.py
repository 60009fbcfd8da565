"""Seed random numbers without changing the caller's, and read normal noise from a fixed table.

Reading the table is ten times faster than sampling, and gives the same noise on every device.
"""

import hashlib
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from sdg_transforms._core.tensors import send

#: Noise is made of runs of `RUN` values, each from one of `STARTS` places in the table.
STARTS, RUN = 2**20, 2**12
#: A function from (start, length) to that part of each sample's noise, (B, length).
NoiseReader = Callable[[int, int], Tensor]
#: Each part's name and shape, in their order in the vector; and the parts themselves, (B, *shape).
NoiseLayout = Mapping[str, Sequence[int]]
Noise = dict[str, Tensor]
_TABLES: dict[torch.device, Tensor] = {}


@contextmanager
def seeded(*keys: object) -> Iterator[None]:
    """Seed torch (CPU), NumPy and Python inside a `with` block, and restore their states after it.

    The seed is a hash of `keys`, such as a run's seed and a stage's name. Each stage of fitting has
    its own keys, so resuming an interrupted fit does not change its random numbers.
    """
    seed = int.from_bytes(hashlib.sha256(repr(keys).encode()).digest()[:4])
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def seeded_stage(device: torch.device, *keys: object) -> Iterator[None]:
    """Make a stage of training reproducible, inside a `with` block."""
    devices = [] if device.type == "cpu" else [device]
    with (
        seeded(*keys),
        torch.random.fork_rng(devices, enabled=bool(devices), device_type=device.type),
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        if devices:
            state = torch.Generator(device).manual_seed(torch.initial_seed()).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield


_SAMPLERS = {
    *(torch.rand, torch.randn, torch.randint, torch.randperm),
    *(torch.bernoulli, torch.multinomial, torch.normal),
    *(Tensor.bernoulli, Tensor.multinomial),
    *(Tensor.bernoulli_, Tensor.exponential_, Tensor.normal_, Tensor.random_, Tensor.uniform_),
}


class PrivateGenerator(TorchFunctionMode):
    """A context in which this thread alone samples from `seed`, and not the global generator."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _SAMPLERS and kwargs.get("generator") is None:
            kwargs = kwargs | {"generator": self._generator}
        return func(*args, **kwargs)


def layout_size(layout: NoiseLayout) -> int:
    return sum(map(math.prod, layout.values()))


def unpack(noise: Tensor, layout: NoiseLayout) -> Noise:
    """Split each sample's flat noise vector, (B, size), into named parts that share its memory."""
    pieces = noise.split_with_sizes([math.prod(shape) for shape in layout.values()], dim=1)
    return {name: x.view(len(x), *layout[name]) for name, x in zip(layout, pieces, strict=True)}


def seeded_noise(seeds: Tensor, device: torch.device, start: int, length: int) -> Tensor:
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
    if device not in _TABLES:
        with torch.inference_mode(False):
            generator = torch.Generator().manual_seed(0)
            table = torch.randn(STARTS + RUN, generator=generator, dtype=torch.float, device="cpu")
            _TABLES[device] = send(table, device)
    return _TABLES[device]
