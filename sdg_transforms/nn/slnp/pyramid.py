"""The multi-scale SLNP level for images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sdg_transforms.nn.ops.bounds import soft_bound
from sdg_transforms.nn.ops.noise_layout import NoiseLayout, layout_size, unpack
from sdg_transforms.nn.ops.noise_table import NoiseReader, seeded_reader, tensor_reader
from sdg_transforms.nn.ops.resizing import resize, size_within, upsample_like
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.ops.strips import Rows, upsample_rows
from sdg_transforms.nn.ops.triples import RGBStyler
from sdg_transforms.nn.slnp.packed import perturb_packed
from sdg_transforms.nn.slnp.perturbation import ImagePerturbation
from sdg_transforms.nn.slnp.scales import Scales
from sdg_transforms.nn.slnp.stacked import SampleLevels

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
        return (layout_size(self._layout(shape)),)

    def entropy(self) -> Tensor:
        return self.scales.log_factors().mean()

    def forward(
        self, x: Tensor, noise: Tensor, blend: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        styler = _PyramidStyler(self, x.shape, tensor_reader(noise), blend, strength, 1)
        return styler(x), styler.epsilon

    def styler(
        self,
        shape: Sequence[int],
        seeds: Tensor,
        blend: Tensor,
        strength: float,
        slices: int,
        stacked: SampleLevels | None = None,
    ) -> RGBStyler:
        """Return an `RGBStyler` that augments a batch of `shape`, (B, 3, H, W), with this network.

        `seeds` (B,) determine each image's noise. `blend` (B,) mixes each original (0) with its
        perturbed copy (1). Each run of `slices` images is a volume, and shares its mean colour.
        `stacked` replaces this network's weights with those of each image's own strength level.
        """
        noise = seeded_reader(seeds, blend.device)
        return _PyramidStyler(self, shape, noise, blend, strength, slices, stacked)

    def _side(self, shape: Sequence[int], divisor: int) -> tuple[int, int]:
        height, width = size_within(shape, self.size)
        return -(-height // divisor), -(-width // divisor)

    def _layout(self, shape: Sequence[int]) -> NoiseLayout:
        """Return the name and shape of each piece of the noise vector for an image of `shape`.

        The pieces of fixed size come first, so that a seed looks alike at any image size.
        """
        return {
            "amounts": (3, 1, 1, 1),
            "contrast": (1, 1, 1),
            "middle": (1, 1, 1),
            "fine": (1, 1, 1),
            "mixing": (1, 3, 3),
            "constant": (3, 1, 1),
            "smooth": (3, 4, 4),
            "coarse": (3, *self._side(shape, 4)),
            "white": shape[-3:],
        }


@dataclass
class _PyramidStyler(RGBStyler):
    """Apply a `PyramidPerturbation`: perturb a thumbnail, then add full-size detail and grain."""

    level: PyramidPerturbation
    shape: Sequence[int]
    noise: NoiseReader
    blend: Tensor
    strength: float
    slices: int
    stacked: SampleLevels | None = None

    def thumbnail_size(self) -> tuple[int, int]:
        return self.level._side(self.shape, 2)

    def prepare(self, thumbnail: Tensor) -> None:
        layout = {name: x for name, x in self.level._layout(self.shape).items() if name != "white"}
        self._white_start = layout_size(layout)
        noise = unpack(self.noise(0, self._white_start), layout)
        weights = self.stacked or self.level
        scale, step = weights.scales(), weights.step(self.strength)
        low = resize(thumbnail, self.level._side(self.shape, 4))
        # Most views get little of each additive noise, and a few get much.
        smooth, coarse, white = noise["amounts"].square().clamp(max=4).unbind(1)
        delta = (
            scale["constant"] * noise["constant"]
            + upsample_like(scale["smooth"] * smooth * noise["smooth"], low)
            + scale["coarse"] * coarse * noise["coarse"]
        )
        perturb = self.stacked.perturb if self.stacked else partial(perturb_packed, self.level)
        moved, self.epsilon = perturb(2 * low - 1, delta, self.strength)
        # The middle frequency band carries shapes, so its gain never falls below one half.
        contrast, middle, fine = (
            soft_bound(step * scale[name] * noise[name], bound)
            for name, bound in {"contrast": 1.2, "middle": 0.6, "fine": 1.2}.items()
        )
        middle, fine = middle.exp(), middle.exp() * (1 + fine)
        identity = torch.eye(3, device=thumbnail.device, dtype=thumbnail.dtype)
        basis = (contrast.exp() * (identity + step * scale["mixing"] * noise["mixing"]))[:, 0]
        # The view is mean + basis·(coarser + fine·x − mean), and only x's part needs full size.
        mean = spatial_mean(low, self.slices)
        coarser = upsample_like((moved + 1) / 2 - middle * low - mean, thumbnail)
        coarser = coarser.addcmul(middle - fine, thumbnail).flatten(2)
        self._coarser = torch.baddbmm(mean.flatten(2), basis, coarser).view(thumbnail.shape)
        self._detail_basis, self._grain_gain = fine[:, 0] * basis, step * scale["white"] * white

    def render(self, strip: Tensor, rows: Rows) -> Tensor:
        width, size = strip.shape[-1], strip.shape[-2:].numel()
        if strip.shape[-2] == rows.height:
            grain = self.noise(self._white_start, 3 * size)
        else:
            starts = (self._white_start + (n * rows.height + rows.top) * width for n in range(3))
            grain = torch.cat([self.noise(start, size) for start in starts], dim=1)
        views = grain.view(strip.shape) * self._grain_gain
        views = views.add_(upsample_rows(self._coarser, strip, rows)).flatten(2)
        views = views.baddbmm_(self._detail_basis, strip.flatten(2)).view(strip.shape)
        return strip.lerp(views.clamp_(0, 1), self.blend[:, None, None, None])
