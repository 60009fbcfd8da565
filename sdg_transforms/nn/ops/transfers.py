"""Move small tensors to a device, asynchronously where that is safe."""

import torch
from torch import Tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Move `tensor` to `device`. Only copies to CUDA are asynchronous: on MPS that is unsafe."""
    if device.type == "cuda" and tensor.is_cpu and not torch.compiler.is_compiling():
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
