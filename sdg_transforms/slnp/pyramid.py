"""The multi-scale SLNP level for images."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.imaging import resize, size_within, spatial_mean, upsample_like
from sdg_transforms._core.randomness import NoiseReader, layout_size, seeded_noise, unpack
from sdg_transforms._core.tensors import soft_bound
from sdg_transforms.inputs.strips import Render, Rows, Styler, ThumbnailStyler, upsample_rows
from sdg_transforms.slnp.perturbation import ImagePerturbation, Scales, Views

#: The initial standard deviation of each part of the noise δ, in units of the step g·α.
_LATENT = {"constant": 1.0, "smooth": 0.7, "coarse": 0.5}
_PIXELS = {"mixing": 1.5, "contrast": 3.0, "middle": 3.0, "fine": 6.0, "white": 0.3}
#: The bounds on the log gains. The middle frequencies carry shapes, so theirs stays above one half.
_GAINS = {"contrast": 1.2, "middle": 0.6, "fine": 1.2}


class PyramidPerturbation(ImagePerturbation):
    """Augment images at one strength level of SLNP, treating coarse and fine detail separately.

    Fine detail is split off first, as in RealNVP's multi-scale flow. The invertible flow then
    perturbs a thumbnail, whose sides are a quarter of the image's, with at most about (`size`/4)²
    pixels. The random noise also sets the gains of two finer frequency bands, the contrast and a
    colour matrix, so it multiplies as well as adds. Fitting learns the scale of each effect.
    """

    def __init__(self, size: int = 96, **options: Any) -> None:
        super().__init__(**options)
        self.size, self.scales = size, Scales(_LATENT | _PIXELS)

    def noise_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return (layout_size(self._layout(shape)) + math.prod(shape[-3:]),)

    def entropy(self) -> Tensor:
        return self.scales.log_factors().mean()

    def forward(self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0) -> Views:
        small = resize(x, self._side(x.shape, 2))
        render, epsilon = self._prepare(small, x.shape, partial(noise.narrow, 1), blend, strength)
        return render(x, Rows.all_of(x)), epsilon

    def styler(
        self, size: Sequence[int], seeds: Tensor, blend: Tensor, strength: float, slices: int
    ) -> Styler:
        read = partial(seeded_noise, seeds, blend.device)
        prepare = partial(self._prepare, size=size, read=read, blend=blend, strength=strength)
        return ThumbnailStyler(self._side(size, 2), lambda x: prepare(x, slices=slices)[0])

    def _prepare(
        self,
        small: Tensor,
        size: Sequence[int],
        read: NoiseReader,
        blend: Tensor,
        strength: float,
        slices: int = 1,
    ) -> tuple[Render, Tensor]:
        """Perturb the thumbnails `small`. Return a function that adds full-size detail, and ε."""
        layout, scale, step = self._layout(size), self.scales(), self.step(strength)
        noise = unpack(read(0, layout_size(layout)), layout)
        low = resize(small, self._side(size, 4))
        # Most views get little of each additive noise, and a few get much.
        smooth, coarse, white = noise["amounts"].square().clamp(max=4).unbind(1)
        delta = scale["constant"] * noise["constant"] + scale["coarse"] * coarse * noise["coarse"]
        delta = delta + upsample_like(scale["smooth"] * smooth * noise["smooth"], low)
        moved, epsilon = self.perturb(2 * low - 1, delta, strength)

        gains = (soft_bound(step * scale[x] * noise[x], bound) for x, bound in _GAINS.items())
        contrast, middle, fine = gains
        middle, fine = middle.exp(), middle.exp() * (1 + fine)
        identity = torch.eye(3, device=small.device, dtype=small.dtype)
        basis = (contrast.exp() * (identity + step * scale["mixing"] * noise["mixing"]))[:, 0]
        # The view is mean + basis·(coarser + fine·x − mean), and only x's part needs full size.
        mean = spatial_mean(low, slices)
        coarser = upsample_like((moved + 1) / 2 - middle * low - mean, small)
        coarser = coarser.addcmul(middle - fine, small)
        coarser = torch.baddbmm(mean.flatten(2), basis, coarser.flatten(2)).view(small.shape)

        def render(strip: Tensor, rows: Rows) -> Tensor:
            first, length = layout_size(layout) + rows.top * size[-1], strip.shape[-2:].numel()
            planes = [read(first + n * rows.height * size[-1], length) for n in range(3)]
            grain = torch.cat(planes, dim=1).view(strip.shape) * (step * scale["white"] * white)
            views = grain + upsample_rows(coarser, strip, rows)
            views = views.flatten(2).baddbmm(fine[:, 0] * basis, strip.flatten(2)).view(strip.shape)
            return strip.lerp(views.clamp(0, 1), blend[:, None, None, None])

        return render, epsilon

    def _side(self, shape: Sequence[int], divisor: int) -> tuple[int, int]:
        height, width = size_within(shape, self.size)
        return -(-height // divisor), -(-width // divisor)

    def _layout(self, shape: Sequence[int]) -> dict[str, tuple[int, ...]]:
        """Name the pieces of the noise that come before the white grain."""
        return {
            "amounts": (3, 1, 1, 1),
            **dict.fromkeys(_GAINS, (1, 1, 1)),
            "mixing": (1, 3, 3),
            "constant": (3, 1, 1),
            "smooth": (3, 4, 4),
            "coarse": (3, *self._side(shape, 4)),
        }
