"""Device helpers: copy without blocking, disable autocast, and cache constant tensors."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Move `tensor` to `device`, without waiting for the copy if it goes from the CPU to CUDA.

    Other copies block, because an asynchronous one is unsafe on MPS.
    """
    if device.type == "cuda" and tensor.is_cpu and not torch.compiler.is_compiling():
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def no_autocast(device: torch.device) -> AbstractContextManager[Any]:
    if torch.compiler.is_compiling():
        return torch.autocast(device.type, enabled=False)
    active = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if active else nullcontext()


def constant(make: Callable[..., T]) -> Callable[..., T]:
    """Cache a function that builds a constant tensor. `torch.compile` bypasses the cache."""
    cached = lru_cache(maxsize=64)(make)

    def made(*arguments: Any) -> T:
        if torch.compiler.is_compiling():
            return make(*arguments)
        with torch.inference_mode(False):
            return cached(*arguments)

    return made
