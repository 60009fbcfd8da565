"""Where a fit runs, and how it is seeded there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sdg_transforms._core.seeding import seeded


def pick_device(name: str | torch.device | None) -> torch.device:
    """The named device, or else CUDA, MPS or the CPU, whichever is present first."""
    if name is None or name == "auto":
        cuda, mps = torch.cuda.is_available(), torch.backends.mps.is_available()
        name = "cuda" if cuda else "mps" if mps else "cpu"
    try:
        # Under a launcher, a bare "cuda" would open a context on the first GPU in every process.
        own = (
            f"cuda:{os.environ['LOCAL_RANK']}"
            if str(name) == "cuda" and "LOCAL_RANK" in os.environ
            else name
        )
        torch.zeros(1, device=own).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(
            f"Cannot use the device {str(name)!r} here: torch does not know the name, or finds no "
            "such device. Leave it out to get the best of cuda, mps and cpu that is present."
        ) from error
    return torch.device(name)


@contextmanager
def seeded_stage(device: torch.device, *keys: object) -> Iterator[None]:
    """A seeded part of a fit, which trains whatever the caller's grad mode is."""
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
