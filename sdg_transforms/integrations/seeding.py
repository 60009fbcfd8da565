"""Letting another library's random state decide a transform's draws."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.utils.data import get_worker_info


@contextmanager
def drawing_from(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator for the block alone.

    A DataLoader worker's own seed is mixed in. Workers inherit copies of a library's generator,
    and would otherwise repeat each other, and every epoch.
    """
    worker, generator = get_worker_info(), torch.default_generator
    state = generator.get_state()
    generator.manual_seed(seed + (worker.seed % 2**32 if worker else 0))
    try:
        yield
    finally:
        generator.set_state(state)
