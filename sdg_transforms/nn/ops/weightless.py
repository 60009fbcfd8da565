"""Augmentations that need no weights, which both recipes and benchmarks use.

Batches are images (B, C, H, W) in [0, 1], or clips (B, C, T). Each item is randomised separately.
"""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.strips import Rows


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


def random_network(batch: Tensor, thumbnail: Tensor | None = None) -> Tensor:
    """Apply GIN (global intensity non-linear augmentation, Ouyang et al. 2022) to (B, C, H, W).

    Each image goes through its own four random convolutions. The output is blended with the image,
    and scaled to its norm. As in the paper, this is done on z-scores. If `batch` is a horizontal
    strip of a large image, pass that image's `thumbnail`, which then supplies the statistics.
    """
    (count, channels), layers = batch.shape[:2], []
    for inputs, outputs in itertools.pairwise((channels, 2, 2, 2, channels)):
        weight = torch.randn(count, outputs, inputs, 3, 3).to(batch)
        pointwise = torch.rand(count, 1, 1, 1, 1).to(batch) < 0.5
        weight = torch.where(pointwise, F.pad(weight[..., 1:2, 1:2], [1] * 4), weight)
        layers.append((weight.flatten(0, 1), torch.randn(count * outputs).to(batch)))
    blend, measured = uniform(batch), batch if thumbnail is None else thumbnail
    deviation, mean = torch.std_mean(measured, (1, 2, 3), keepdim=True)
    centred = (measured - mean) / (deviation + 1e-6)
    x = _convolved(centred, layers, blend)
    old, new = (torch.linalg.vector_norm(y, dim=(1, 2, 3), keepdim=True) for y in (centred, x))
    if thumbnail is not None:
        x = _convolved((batch - mean) / (deviation + 1e-6), layers, blend)
    return x * (deviation * old / (new + 1e-5)) + mean


def _convolved(centred: Tensor, layers: list[tuple[Tensor, Tensor]], blend: Tensor) -> Tensor:
    x = centred.flatten(0, 1)
    for index, (weight, bias) in enumerate(layers):
        x = F.conv2d(F.leaky_relu(x) if index else x, weight, bias, padding=1, groups=len(centred))
    return centred.lerp(x.view(centred.shape), blend)


def two_random_networks(
    batch: Tensor, thumbnail: Tensor | None = None, rows: Rows | None = None
) -> Tensor:
    """Restyle images (B, C, H, W) with two random networks, and mix them by a smooth random mask.

    This is GIN (`random_network`) with IPA, the spatial blending of Ouyang et al. (2022). If
    `batch` is a horizontal strip of a large image, pass that image's `thumbnail` and the strip's
    `rows`.
    """
    view, rows = random_network(batch, thumbnail), rows or Rows.all_of(batch)
    field = F.interpolate(
        torch.rand(len(batch), 1, 4, 4).to(batch), (rows.height, 4), mode="bicubic"
    )
    field = F.interpolate(field[:, :, rows.top : rows.bottom], batch.shape[-2:], mode="bicubic")
    return view.lerp(random_network(batch, thumbnail), field.clamp(0, 1))


def gain_and_noise(batch: Tensor, decibels: float = 20.0) -> Tensor:
    """Add white noise 10 to 50 dB below each channel's RMS, and apply a gain within ±`decibels`."""
    level = batch.square().mean(-1, keepdim=True).sqrt() * 10 ** (-0.5 - 2 * uniform(batch))
    gain = 10 ** (decibels / 20 * (2 * uniform(batch) - 1))
    return gain * (batch + level * torch.randn(batch.shape, device=batch.device))
