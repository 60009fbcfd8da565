"""Keep values in range without losing their gradient."""

import torch
from torch import Tensor


def soft_bound(x: Tensor, bound: float) -> Tensor:
    """Compute bound·tanh(x/bound), which is like a clamp to ±bound but always has a gradient."""
    return x.tanh() if bound == 1 else bound * torch.tanh(x / bound)


def bounded(x: Tensor, bound: float, soft: bool) -> Tensor:
    return soft_bound(x, bound) if soft else x.clamp(-bound, bound)
