"""Run an image level's flow on thumbnails, with each convolution as one matrix product.

On a CPU, this saves a third to a half of a call on a batch, because torch's convolutions spend
longer on setup than on arithmetic at this size. Maps are packed as (C, H·W·B).
"""

from typing import Any

import torch
from torch import Tensor

from sdg_transforms.nn.ops.bounds import soft_bound


def perturb_packed(level: Any, x: Tensor, noise: Tensor, strength: float) -> tuple[Tensor, Tensor]:
    """Add `noise` to thumbnails `x`, both (B, 3, h, w), in the latent space of `level`'s flow.

    `level` is a `PyramidPerturbation`. This equals `level.perturb(x, noise, strength)`, but is
    faster on a CPU. Return the perturbed thumbnails, and the latent noise ε.
    """
    count, _, height, width = x.shape
    neighbours = _neighbours(height, width, x.device)

    def convolve(layer: Any, maps: Tensor) -> Tensor:
        weight = layer.weight.flatten(1)
        if layer.kernel_size == (3, 3):
            maps = maps.view(-1, height * width, count).index_select(1, neighbours)
        return torch.addmm(layer.bias[:, None], weight, maps.view(weight.shape[1], -1))

    def run(net: Any, maps: Tensor) -> Tensor:
        first, _, last = net
        return convolve(last, convolve(first, maps).relu_())

    def affine(coupling: Any, condition: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shift_a, shift_b, log_scale = run(coupling.net, condition).unbind()
        return shift_a, shift_b, soft_bound(log_scale, coupling.max_log_scale).exp()

    (a, b, c), noise = (y.permute(1, 2, 3, 0).reshape(3, -1).contiguous() for y in (x, noise))
    for coupling in level.flow.couplings:
        shift_a, shift_b, gain = affine(coupling, c)
        a, b, c = c, shift_a.addcmul(a, gain), shift_b.addcmul(b, gain)
    scale = 1 + level.flow.theta.view(3, 1).tanh()
    z = torch.stack([a, b, c]) * scale
    epsilon = soft_bound(run(level.shift, z), level.bound) + noise
    c, a, b = (z.addcmul(level.step(strength), epsilon) / scale).unbind()
    for coupling in reversed(level.flow.couplings):
        shift_a, shift_b, gain = affine(coupling, c)
        c, a, b = (a - shift_a) / gain, (b - shift_b) / gain, c
    moved, epsilon = (
        y.view(3, height, width, count).permute(3, 0, 1, 2).contiguous()
        for y in (torch.stack([c, a, b]), epsilon)
    )
    return moved, epsilon


def _neighbours(height: int, width: int, device: torch.device) -> Tensor:
    """List the flat index of each pixel's 3×3 neighbours, with replicate padding: (9·H·W,)."""
    offsets = torch.arange(-1, 2, device=device)[:, None]
    rows, columns = (
        (offsets + torch.arange(side, device=device)).clamp(0, side - 1) for side in (height, width)
    )
    return (width * rows[:, None, :, None] + columns[None, :, None, :]).flatten()
