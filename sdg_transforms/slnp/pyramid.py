"""The multi-scale SLNP level for images."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.imaging import resize, size_within, spatial_mean, upsample_like
from sdg_transforms._core.noise import (
    NoiseLayout,
    NoiseReader,
    layout_size,
    seeded_reader,
    tensor_reader,
    unpack,
)
from sdg_transforms._core.numbers import soft_bound
from sdg_transforms.inputs.strips import Render, Rows, Styler, ThumbnailStyler, upsample_rows
from sdg_transforms.slnp.perturbation import ImagePerturbation, Scales

#: The initial standard deviation of each part of the noise δ, in units of the step g·α.
_PRIOR = {
    "constant": 1.0,
    "smooth": 0.7,
    "coarse": 0.5,
    "mixing": 1.5,
    "contrast": 3.0,
    "middle": 3.0,
    "fine": 6.0,
    "white": 0.3,
}


class PyramidPerturbation(ImagePerturbation):
    """Augment images at one strength level of SLNP, treating coarse and fine detail separately.

    Fine detail is split off first, as in RealNVP's multi-scale flow. The invertible flow then
    perturbs a thumbnail, whose sides are a quarter of the image's, with at most about (`size`/4)²
    pixels. The random noise also sets the gains of two finer frequency bands, the contrast and a
    colour matrix, so it multiplies as well as adds. Fitting learns the scale of each effect.
    """

    def __init__(self, size: int = 96, **options: Any) -> None:
        super().__init__(**options)
        self.size = size
        self.scales = Scales(_PRIOR)

    def noise_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return (layout_size(self._layout(shape)) + math.prod(shape[-3:]),)

    def entropy(self) -> Tensor:
        return self.scales.log_factors().mean()

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        small = resize(x, self._side(x.shape, 2))
        render, epsilon = self._prepare(x.shape, tensor_reader(noise), blend, strength, 1, small)
        return render(x, Rows.all_of(x)), epsilon

    def styler(
        self, size: Sequence[int], seeds: Tensor, blend: Tensor, strength: float, slices: int
    ) -> Styler:
        prepare = partial(
            self._prepare, size, seeded_reader(seeds, blend.device), blend, strength, slices
        )
        return ThumbnailStyler(self._side(size, 2), lambda small: prepare(small)[0])

    def _prepare(
        self,
        size: Sequence[int],
        read: NoiseReader,
        blend: Tensor,
        strength: float,
        slices: int,
        small: Tensor,
    ) -> tuple[Render, Tensor]:
        """Perturb the thumbnails `small`. Return ε, after a function that adds full-size detail."""
        layout, scale, step = self._layout(size), self.scales(), self.step(strength)
        noise, low = (
            unpack(read(0, layout_size(layout)), layout),
            resize(small, self._side(size, 4)),
        )
        # Most views get little of each additive noise, and a few get much.
        smooth, coarse, white = noise["amounts"].square().clamp(max=4).unbind(1)
        delta = scale["constant"] * noise["constant"] + scale["coarse"] * coarse * noise["coarse"]
        delta = delta + upsample_like(scale["smooth"] * smooth * noise["smooth"], low)
        moved, epsilon = self.perturb(2 * low - 1, delta, strength)

        # The middle frequency band carries shapes, so its gain never falls below one half.
        contrast, middle, fine = (
            soft_bound(step * scale[name] * noise[name], bound)
            for name, bound in {"contrast": 1.2, "middle": 0.6, "fine": 1.2}.items()
        )
        middle, fine = middle.exp(), middle.exp() * (1 + fine)
        identity = torch.eye(3, device=small.device, dtype=small.dtype)
        basis = (contrast.exp() * (identity + step * scale["mixing"] * noise["mixing"]))[:, 0]
        # The view is mean + basis·(coarser + fine·x − mean), and only x's part needs full size.
        mean = spatial_mean(low, slices)
        coarser = upsample_like((moved + 1) / 2 - middle * low - mean, small).addcmul(
            middle - fine, small
        )
        coarser = torch.baddbmm(mean.flatten(2), basis, coarser.flatten(2)).view(small.shape)

        def render(strip: Tensor, rows: Rows) -> Tensor:
            starts = (
                layout_size(layout) + (n * rows.height + rows.top) * size[-1] for n in range(3)
            )
            grain = torch.cat([read(start, strip.shape[-2:].numel()) for start in starts], dim=1)
            views = grain.view(strip.shape) * (step * scale["white"] * white) + upsample_rows(
                coarser, strip, rows
            )
            views = views.flatten(2).baddbmm(fine[:, 0] * basis, strip.flatten(2)).view(strip.shape)
            return strip.lerp(views.clamp(0, 1), blend[:, None, None, None])

        return render, epsilon

    def _side(self, shape: Sequence[int], divisor: int) -> tuple[int, int]:
        height, width = size_within(shape, self.size)
        return -(-height // divisor), -(-width // divisor)

    def _layout(self, shape: Sequence[int]) -> NoiseLayout:
        """Name the pieces of the noise that come before the white grain."""
        return {
            "amounts": (3, 1, 1, 1),
            "contrast": (1, 1, 1),
            "middle": (1, 1, 1),
            "fine": (1, 1, 1),
            "mixing": (1, 3, 3),
            "constant": (3, 1, 1),
            "smooth": (3, 4, 4),
            "coarse": (3, *self._side(shape, 4)),
        }
