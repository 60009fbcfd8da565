"""The multi-scale SLNP level for images."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from sdg_transforms.nn.ops.bounds import soft_bound
from sdg_transforms.nn.ops.noise_layout import NoiseLayout, layout_size, unpack
from sdg_transforms.nn.ops.noise_table import NoiseReader, seeded_reader, tensor_reader
from sdg_transforms.nn.ops.packed import Shape, convolution, pack, unpacked
from sdg_transforms.nn.ops.resizing import mix, resize, size_within, upsample_like
from sdg_transforms.nn.ops.slices import spatial_mean
from sdg_transforms.nn.ops.strips import Plan, Renderer, Rows, upsample_rows
from sdg_transforms.nn.slnp.perturbation import ImagePerturbation
from sdg_transforms.nn.slnp.scales import Scales
from sdg_transforms.nn.slnp.stacked import SampleLevels

#: The deviation of each part of δ before the fit, in units of g·α.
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
    """A level whose flow first factors out detail, as RealNVP's multi-scale architecture does.

    The couplings see a thumbnail at a quarter of the image's side, or of `size` if that is less.
    The latent also holds the gain of the two finer bands, the contrast and the colour basis, so
    δ multiplies as well as adds. The fit learns how much of δ each part gets.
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
        half = resize(x, self._side(x.shape, 2))
        render, epsilon = self._prepare(
            half, x.shape, tensor_reader(noise), blend, strength, 1, self
        )
        return render(x, Rows.all_of(x)), epsilon

    def plan(
        self,
        shape: Sequence[int],
        seeds: Tensor,
        blend: Tensor,
        strength: float,
        slices: int,
        level: SampleLevels | None = None,
    ) -> Plan:
        """`level` takes the place of this level's own weights."""
        frames = shape[0] // len(seeds)
        noise, blend = (
            seeded_reader(seeds, blend.device, frames),
            blend.repeat_interleave(frames) if frames > 1 else blend,
        )
        return Plan(
            self._side(shape, 2),
            lambda half: self._prepare(half, shape, noise, blend, strength, slices, level or self)[
                0
            ],
        )

    def _prepare(
        self,
        half: Tensor,
        shape: Sequence[int],
        noise: NoiseReader,
        blend: Tensor,
        strength: float,
        slices: int,
        level: "PyramidPerturbation | SampleLevels",
    ) -> tuple[Renderer, Tensor]:
        """Decide the view on `half`, a small copy of the image, which has `shape`."""
        layout = {name: x for name, x in self._layout(shape).items() if name != "white"}
        white_start = layout_size(layout)
        draw = unpack(noise(0, white_start), layout)
        scale = level.scales()
        step = level.step(strength)
        low = resize(half, self._side(shape, 4))
        # Most views get little of each additive noise, and a few get much.
        smooth, coarse, white = draw["amounts"].square().clamp(max=4).unbind(1)
        delta = (
            scale["constant"] * draw["constant"]
            + upsample_like(scale["smooth"] * smooth * draw["smooth"], low)
            + scale["coarse"] * coarse * draw["coarse"]
        )
        moved, epsilon = level.perturb_fast(2 * low - 1, delta, strength)
        # The middle band holds the shapes, so it never falls under half.
        contrast, middle, fine = (
            soft_bound(step * scale[name] * draw[name], bound)
            for name, bound in {"contrast": 1.2, "middle": 0.6, "fine": 1.2}.items()
        )
        middle, fine = middle.exp(), middle.exp() * (1 + fine)
        identity = torch.eye(3, device=half.device, dtype=half.dtype)
        basis = (contrast.exp() * (identity + step * scale["mixing"] * draw["mixing"]))[:, 0]
        # The view is mean + basis·(coarser + fine·x − mean), and only x's part needs full size.
        mean = spatial_mean(low, slices)
        coarser = upsample_like((moved + 1) / 2 - middle * low - mean, half).addcmul(
            middle - fine, half
        )
        coarser = torch.baddbmm(mean.flatten(2), basis, coarser.flatten(2)).view(half.shape)

        def render(x: Tensor, rows: Rows) -> Tensor:
            width, size = x.shape[-1], x.shape[-2:].numel()
            if x.shape[-2] == rows.height:
                grain = noise(white_start, 3 * size)
            else:
                starts = (white_start + (n * rows.height + rows.top) * width for n in range(3))
                grain = torch.cat([noise(start, size) for start in starts], dim=1)
            views = grain.view(x.shape) * (step * scale["white"] * white)
            views = views.add_(upsample_rows(coarser, x, rows)).flatten(2)
            views = views.baddbmm_(fine[:, 0] * basis, x.flatten(2)).view(x.shape)
            return mix(x, views.clamp_(0, 1), blend[:, None, None, None])

        return render, epsilon

    def perturb_fast(
        self, x: Tensor, noise: Tensor, strength: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """`perturb` on packed thumbnails, where a batch costs a few matrix products."""
        rows, shape = pack(x)
        couplings: list[Any] = list(self.flow.couplings)
        nets = [_packed(coupling.net, shape) for coupling in couplings]
        bound, scale = couplings[0].max_log_scale, 1 + self.flow.theta.view(3, 1).tanh()
        a, b, c = rows.unbind()
        for net in nets:
            shift_a, shift_b, log_scale = net(c).unbind()
            gain = soft_bound(log_scale, bound).exp()
            a, b, c = c, shift_a.addcmul(a, gain), shift_b.addcmul(b, gain)
        z = torch.stack([a, b, c]) * scale
        epsilon = soft_bound(_packed(self.shift, shape)(z), self.bound) + pack(noise)[0]
        c, a, b = (z.addcmul(self.step(strength), epsilon) / scale).unbind()
        for net in reversed(nets):
            shift_a, shift_b, log_scale = net(c).unbind()
            gain = soft_bound(log_scale, bound).exp()
            c, a, b = (a - shift_a) / gain, (b - shift_b) / gain, c
        return unpacked(torch.stack([c, a, b]), shape), unpacked(epsilon, shape)

    def _side(self, shape: Sequence[int], divisor: int) -> tuple[int, int]:
        height, width = size_within(shape, self.size)
        return -(-height // divisor), -(-width // divisor)

    def _layout(self, shape: Sequence[int]) -> NoiseLayout:
        """The coarse parts come first, so that one seed gives one style at every image size."""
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


def _packed(net: Any, shape: Shape) -> Callable[[Tensor], Tensor]:
    """A convolution, a ReLU and a convolution."""
    first, _, last = net
    inner, outer = convolution(first, shape)[0], convolution(last, shape)[0]
    return lambda rows: outer(inner(rows).relu_())
