"""Seeding that leaves the caller's random state as it was."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(*keys: object) -> Iterator[None]:
    """Seed torch (CPU), NumPy and Python from `keys`, and restore their states on exit.

    Each stage of a fit has its own keys, so resuming a fit does not change its random numbers.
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
    """Act as `seeded`, also seed `device`, and enable gradients whatever the caller's mode."""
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
