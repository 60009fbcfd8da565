"""Run all levels of multi-scale image SLNP in one pass, each sample with its own level's weights.

A GPU then launches a quarter as many kernels, and the work is the same whichever levels are chosen.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.nn.ops.bounds import soft_bound
from sdg_transforms.nn.ops.noise_layout import unpack


class LevelTable(nn.Module):
    """The weights of several `PyramidPerturbation`s, as one flat row for each strength level."""

    rows: Tensor

    def __init__(self, levels: Sequence[Any]) -> None:
        super().__init__()
        parts = [_parts(level) for level in levels]
        self.layout = {name: tuple(x.shape) for name, x in parts[0].items()}
        rows = [torch.cat([x.detach().flatten() for x in own.values()]) for own in parts]
        self.register_buffer("rows", torch.stack(rows))
        first = levels[0]
        self.scale_names, self.layers = list(first.scales.prior), len(first.flow.couplings)
        self.bound, self.max_log_scale = first.bound, first.flow.couplings[0].max_log_scale


class SampleLevels:
    """A stand-in for `PyramidPerturbation` that runs each sample at its own strength level.

    `levels` (B,) gives the row of `table` that holds each sample's network weights.
    """

    def __init__(self, table: LevelTable, levels: Tensor) -> None:
        self._table, self._own = table, unpack(table.rows[levels], table.layout)

    def scales(self) -> dict[str, Tensor]:
        return dict(zip(self._table.scale_names, self._own["scales"].split(1, 1), strict=True))

    def step(self, strength: float) -> Tensor:
        return strength * self._own["step"]

    def perturb(self, x: Tensor, noise: Tensor, strength: float = 1.0) -> tuple[Tensor, Tensor]:
        """Add `noise` to thumbnails `x`, both (B, 3, h, w), in the latent space of a flow.

        This is `Perturbation.perturb` with each sample's own weights. Return the perturbed
        thumbnails, and the latent noise ε.
        """
        nets = [self._network(f"coupling {n}") for n in range(self._table.layers)]

        def affine(net: Callable[[Tensor], Tensor], condition: Tensor) -> tuple[Tensor, Tensor]:
            shift, log_scale = net(condition).split([2, 1], dim=1)
            return shift, soft_bound(log_scale, self._table.max_log_scale).exp()

        for net in nets:
            moved, condition = x.split([2, 1], dim=1)
            shift, gain = affine(net, condition)
            x = torch.cat([condition, shift.addcmul(moved, gain)], dim=1)
        z = x * self._own["theta"]
        epsilon = soft_bound(self._network("shift")(z), self._table.bound) + noise
        x = z.addcmul(self.step(strength), epsilon) / self._own["theta"]
        for net in reversed(nets):
            condition, moved = x.split([1, 2], dim=1)
            shift, gain = affine(net, condition)
            x = torch.cat([(moved - shift) / gain, condition], dim=1)
        return x, epsilon

    def _network(self, name: str) -> Callable[[Tensor], Tensor]:
        """Return a function that runs the named subnetwork with each sample's own weights.

        The subnetwork is convolution, ReLU, convolution. Each sample is one convolution group.
        """
        layers = [
            (self._own[f"{name} {n} weight"].flatten(0, 1), self._own[f"{name} {n} bias"].flatten())
            for n in (0, 2)
        ]

        def run(x: Tensor) -> Tensor:
            y = x.reshape(1, -1, *x.shape[2:])
            for number, (weight, bias) in enumerate(layers):
                y = y.relu_() if number else y
                y = F.pad(y, [1] * 4, mode="replicate") if weight.shape[-1] > 1 else y
                y = F.conv2d(y, weight, bias, groups=len(x))
            return y.view(len(x), -1, *x.shape[2:])

        return run


def _parts(level: Any) -> dict[str, Tensor]:
    parts = {
        "scales": torch.stack(list(level.scales().values())).view(-1, 1, 1),
        "step": level.step(1.0).view(1, 1, 1),
        "theta": 1 + level.flow.theta.tanh(),
    }
    nets = {f"coupling {n}": x.net for n, x in enumerate(level.flow.couplings)} | {
        "shift": level.shift
    }
    for name, net in nets.items():
        parts |= {f"{name} {key.replace('.', ' ')}": x for key, x in net.named_parameters()}
    return parts
