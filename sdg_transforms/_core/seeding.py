"""Seed random numbers, and leave the caller's random state as it was."""

import hashlib
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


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
    """A context in which this thread samples as if `torch.manual_seed(seed)` had been called.

    torch's global generator is neither read nor changed, and other threads are not affected.
    """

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
