"""Simulate another scanner's tone curve, bias field, noise and focus.

This is not in the paper. It moves no pixels, and flattens no range of tones to a constant.
"""

import math

import torch
from torch import Tensor

from sdg_transforms.nn.ops.filters import binomial_blur, box_blur
from sdg_transforms.nn.ops.noise_layout import NoiseLayout
from sdg_transforms.nn.ops.noise_table import seeded_noise
from sdg_transforms.nn.ops.resizing import upsample_like
from sdg_transforms.nn.ops.slices import pooled, spatial_mean
from sdg_transforms.nn.ops.strips import Rows
from sdg_transforms.nn.stylemod.ranges import Scanner, between

ACQUISITION_LAYOUT: NoiseLayout = {
    "scanner": (5, 1, 1),
    "edges": (1, 1, 1),
    "wave": (1, 3, 3),
    "bias": (1, 4, 4),
    "cast": (3, 1, 1),
}
#: The rows of context that blurring or sharpening needs on each side of a strip.
MARGIN = 2
#: The tone curve adds a sine wave with 0.5 to 1.5 periods over [0, 1].
_FREQUENCIES = math.pi, 3 * math.pi
#: The probability that a view is blurred. Otherwise it is sharpened.
_BLURRED = 0.6
#: The side of the windows in which a view's edges are compared with its image's.
_WINDOW = 9


def retoned(view: Tensor, noise: dict[str, Tensor], scanner: Scanner, amount: float) -> Tensor:
    """Apply a random, spatially varying tone curve and a bias field (smooth shading) to `view`.

    `view` is styled images (B, 3, h, w) in [0, 1]. `noise` holds the standard normal numbers named
    in `ACQUISITION_LAYOUT`, `scanner` sets the ranges, and `amount` scales the change from 0 to 1.
    """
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
    """Restore the edges of `image` wherever its styled version, `view`, has flattened them.

    Also limit the styled image's contrast, so that faint structures stay faint and the model in
    training still has to learn to find them.

    `noise` holds the standard normal numbers named in `ACQUISITION_LAYOUT`, and `amount` is the
    strength, from 0 to 1. Every `slices` consecutive images are one volume, and share their
    statistics.
    """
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
    """Add white noise to styled images, and then blur or sharpen them, one strip at a time.

    The noise's level follows the edge strength of `small`, the styled images' thumbnail. `noise`
    holds the standard normal numbers named in `ACQUISITION_LAYOUT`, and `amount` scales the change
    from 0 to 1. Every `slices` consecutive images are one volume, and share their noise level.
    """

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
