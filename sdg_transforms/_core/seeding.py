"""Seeding that leaves the caller's random state as it was."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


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
    """Make a stage of training reproducible, inside a `with` block.

    It seeds torch (the CPU and `device`), NumPy and Python from `keys`, and restores their states
    on exit. It also enables gradients, even under the caller's `no_grad` or `inference_mode`.
    """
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
