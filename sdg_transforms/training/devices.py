"""Seed each stage of a fit, on the CPU and on the training device."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sdg_transforms._core.seeding import seeded


@contextmanager
def seeded_stage(device: torch.device, *keys: object) -> Iterator[None]:
    """Seed the random generators for a block, and enable gradients whatever the caller's mode."""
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
