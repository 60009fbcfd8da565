"""Augmentations that need no weights, which both benchmarks and stored recipes use.

Batches are images (B, C, H, W) in [0, 1], or clips (B, C, T). Each item is randomised separately.
"""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor


def uniform(batch: Tensor) -> Tensor:
    """Sample one number from U(0, 1) for each item of `batch`, shaped to broadcast over it."""
    return torch.rand(len(batch), *[1] * (batch.ndim - 1), device=batch.device)


def random_convolution(batch: Tensor) -> Tensor:
    """Apply RandConv (Xu et al. 2021): a random kernel of size 1, 3, 5 or 7, and a random blend."""
    centred, channels = 2 * batch - 1, batch.shape[1]
    filtered = torch.empty_like(centred)
    sizes = 1 + 2 * torch.randint(4, (len(batch),))
    for size in sizes.unique().tolist():
        chosen = centred[sizes == size]
        weight = torch.randn(channels * len(chosen), channels, size, size).to(batch)
        weight = weight / (channels * size**2) ** 0.5
        flat = F.conv2d(chosen.flatten(0, 1), weight, padding=size // 2, groups=len(chosen))
        filtered[sizes == size] = flat.reshape(chosen.shape)
    return (centred.lerp(filtered, uniform(batch)) + 1) / 2


def gain_and_noise(batch: Tensor, decibels: float = 20.0) -> Tensor:
    """Add white noise 10 to 50 dB below each channel's RMS, and apply a gain within ±`decibels`."""
    level = batch.square().mean(-1, keepdim=True).sqrt() * 10 ** (-0.5 - 2 * uniform(batch))
    gain = 10 ** (decibels / 20 * (2 * uniform(batch) - 1))
    return gain * (batch + level * torch.randn(batch.shape, device=batch.device))


def random_network(batch: Tensor) -> Tensor:
    """Apply GIN (Ouyang et al. 2022): four random convolutions of each image's z-scores."""
    count, channels = batch.shape[:2]
    deviation, mean = torch.std_mean(batch, (1, 2, 3), keepdim=True)
    centred = (batch - mean) / (deviation + 1e-6)
    x = centred.flatten(0, 1)
    for index, (inputs, outputs) in enumerate(itertools.pairwise((channels, 2, 2, 2, channels))):
        weight = torch.randn(count, outputs, inputs, 3, 3).to(batch)
        pointwise = torch.rand(count, 1, 1, 1, 1).to(batch) < 0.5
        weight = torch.where(pointwise, F.pad(weight[..., 1:2, 1:2], [1] * 4), weight).flatten(0, 1)
        bias = torch.randn(count * outputs).to(batch)
        x = F.conv2d(F.leaky_relu(x) if index else x, weight, bias, padding=1, groups=count)
    x = centred.lerp(x.view(batch.shape), uniform(batch))
    old, new = (torch.linalg.vector_norm(y, dim=(1, 2, 3), keepdim=True) for y in (centred, x))
    return x * (deviation * old / (new + 1e-5)) + mean
