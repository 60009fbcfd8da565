"""Simulate another scanner's tone curve, bias field, noise and focus, as the `scans` weights do.

`noise` holds the standard normal numbers of `ACQUISITION_LAYOUT`, and `amount` is from 0 to 1.
"""

import math

import torch
from torch import Tensor

from sdg_transforms._core.imaging import (
    binomial_blur,
    box_blur,
    pooled,
    spatial_mean,
    upsample_like,
)
from sdg_transforms._core.noise import NoiseLayout, seeded_noise
from sdg_transforms._core.numbers import between
from sdg_transforms.checkpoint.ranges import Scanner
from sdg_transforms.inputs.strips import Rows

ACQUISITION_LAYOUT: NoiseLayout = {
    "scanner": (5, 1, 1),
    "edges": (1, 1, 1),
    "wave": (1, 3, 3),
    "bias": (1, 4, 4),
    "cast": (3, 1, 1),
}
#: The tone curve adds a sine wave with 0.5 to 1.5 periods over [0, 1].
_FREQUENCIES = math.pi, 3 * math.pi
#: The probability that a view is blurred. Otherwise it is sharpened.
_BLURRED = 0.6
#: The side of the windows in which a view's edges are compared with its image's.
_WINDOW = 9


def retoned(view: Tensor, noise: dict[str, Tensor], scanner: Scanner, amount: float) -> Tensor:
    """Apply a random, spatially varying tone curve and a bias field (smooth shading) to `view`."""
    depth, frequency = torch.special.ndtr(noise["scanner"][:, :2]).split(1, dim=1)
    frequency = between(_FREQUENCIES, frequency)
    phase = upsample_like(noise["wave"], view) + math.tau * noise["cast"][:, :1]
    wave = (frequency * view).add_(phase).sin() * (amount * scanner.fold * depth / frequency)
    view = 1 - (1 - (view + wave).abs()).abs()  # Reflected, since a clamp would blank the ends.
    logits = upsample_like(scanner.bias * noise["bias"], view) + scanner.cast * noise["cast"]
    lit = view * (amount * logits).exp()
    return lit / (lit + 1 - view)


def with_edges_of(
    view: Tensor,
    image: Tensor,
    noise: dict[str, Tensor],
    scanner: Scanner,
    amount: float,
    slices: int,
) -> Tensor:
    """Restore the edges of `image` wherever its styled version, `view`, has flattened them."""
    edges, wanted = _edges(view), _edges(image)
    ratio = _roughness(edges, slices) / _roughness(wanted, slices)
    shared, own = (pooled(box_blur(x * wanted, _WINDOW), slices) for x in (edges, wanted))
    slope = shared / (own + 1e-9)
    lacking = (scanner.least_edges * ratio - slope.abs()).relu_().copysign(slope)
    view = view.addcmul(box_blur(lacking, 3), image - box_blur(image, _WINDOW), value=amount)
    gain = (amount * scanner.contrast * noise["edges"].clamp(-2, 2)).exp() / ratio
    return spatial_mean(view, slices).lerp(view, gain.clamp(max=1) ** scanner.faintness)


def _edges(x: Tensor) -> Tensor:
    return x - box_blur(x, 5)


def _roughness(edges: Tensor, slices: int) -> Tensor:
    return spatial_mean(edges.abs(), slices).mean(1, True) + 1e-6


class NoiseAndFocus:
    """Add white noise to styled images, and then blur or sharpen them, one strip at a time."""

    def __init__(
        self, small: Tensor, noise: dict[str, Tensor], scanner: Scanner, amount: float, slices: int
    ) -> None:
        level, focus, seed = torch.special.ndtr(noise["scanner"][:, 2:]).split(1, dim=1)
        self._level = amount * scanner.noise * level.square() * _roughness(_edges(small), slices)
        blur = scanner.blur * (1 - focus / _BLURRED).relu()
        self._focus = amount * (blur - scanner.sharpen * (focus - _BLURRED).relu() / (1 - _BLURRED))
        self._seeds = (seed.flatten() * 2**40).long()

    def __call__(self, strip: Tensor, rows: Rows) -> Tensor:
        height, width = strip.shape[-2:]
        white = seeded_noise(self._seeds, height * width, strip.device, rows.top * width)
        noisy = strip.addcmul(white.view(-1, 1, height, width), self._level)
        return noisy.lerp(binomial_blur(binomial_blur(noisy)), self._focus).clamp_(0, 1)
