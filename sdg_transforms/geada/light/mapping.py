"""The light generator's mapping network, from a random code to a style."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from sdg_transforms.geada.light import prior
from sdg_transforms.geada.light.style import Style


class StyleMapping(nn.Module):
    """Turn standard normal vectors (N, code_size) into a `Style`: generator weights for N images.

    A vector first sets how much blur, grain and so on its image gets (`prior.AMOUNTS`). These
    amounts set the size of each change to the weights (`prior.EFFECTS`). Fitting trains only
    `rescale`, which multiplies each size by ½ to 2, depending on the amounts. The buffers copy the
    constants of `prior`, so that saved weights keep their meaning if those change.
    """

    ramp_slope: Tensor
    ramp_start: Tensor
    ramp_power: Tensor
    sizes: Tensor
    effect_of: Tensor
    is_fixed: Tensor
    directions: Tensor
    base: Tensor
    drawing: Tensor
    negative_signs: Tensor
    negative_shift: Tensor

    def __init__(self) -> None:
        super().__init__()
        names, effects = list(prior.AMOUNTS), list(prior.EFFECTS.values())
        probability, power = torch.tensor(list(prior.AMOUNTS.values()), device="cpu").T
        owners = [n for n, effect in enumerate(effects) for _ in effect.directions]
        drawing = {"always": prior.DRAWING} | prior.DRAWING_CHANGES
        buffers = {
            # An amount is uniform from 1 − 1/probability to 1, and is then cut off at 0.
            "ramp_slope": 0.5 / probability,
            "ramp_start": 1 - 0.5 / probability,
            "ramp_power": power,
            "sizes": [[effect.size.get(name, 0.0) for effect in effects] for name in names],
            "effect_of": owners,
            "is_fixed": [not effects[n].random for n in owners],
            "directions": torch.stack([x for effect in effects for x in effect.directions]),
            "base": prior.BASE,
            "drawing": torch.stack([drawing.get(name, 0 * prior.BASE) for name in names]),
            "negative_signs": prior.NEGATIVE_SIGNS,
            "negative_shift": prior.NEGATIVE_SHIFT,
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.as_tensor(values).clone())
        self.rescale = nn.Parameter(torch.zeros(len(names), len(effects)))
        #: A code has a number for each amount, two that choose a negative and a drawing, and one
        #: for each direction of each effect.
        self.code_size = len(names) + 2 + len(owners)

    @cached_property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """The weights of a frozen mapping on the CPU, in the order that the kernel takes."""
        ramps = torch.stack([self.ramp_start, self.ramp_slope, self.ramp_power])
        fixed = torch.stack([self.base, self.negative_signs, self.negative_shift])
        owners = torch.stack([self.effect_of, self.is_fixed.long()])
        tensors = ramps, self.sizes, self.rescale, self.directions, fixed, self.drawing, owners
        return tuple(x.detach().contiguous().numpy() for x in tensors)

    def forward(self, code: Tensor, drawings: float, inversion: float, scales: Tensor) -> Style:
        """Turn standard normal vectors `code` (N, code_size) into generator weights for N images.

        `drawings` is the probability of a line drawing, and `inversion` that of a negative, among
        the images that are not drawings. `scales` has a factor for each effect.
        """
        count = len(self.sizes)
        # The code's first numbers become uniform from −1 to 1.
        uniform = (code[:, : count + 2] * math.sqrt(0.5)).erf()
        amounts = torch.addcmul(self.ramp_start, self.ramp_slope, uniform[:, :count])
        amounts, normals = amounts.relu_() ** self.ramp_power, code[:, count + 2 :]
        sizes = scales * (amounts @ self.sizes) * (amounts @ self.rescale).tanh().exp2()
        weights = sizes.index_select(1, self.effect_of) * normals.masked_fill(self.is_fixed, 1)
        numbers = torch.addmm(self.base, weights, self.directions)
        if inversion:
            negative = torch.addcmul(self.negative_shift, self.negative_signs, numbers)
            numbers = negative.where(uniform[:, -2:-1] <= 2 * inversion - 1, numbers)
        if drawings:
            numbers = (amounts @ self.drawing).where(uniform[:, -1:] <= 2 * drawings - 1, numbers)
        return Style.unpack(numbers)


def effect_scales(effects: Mapping[str, float], strength: float) -> list[float]:
    """Return the factor on each of `prior.EFFECTS` for factors on their groups, and a `strength`.

    An effect that is not random has a goal, such as grey, so it never grows beyond its size.
    """
    scales = []
    for name, effect in prior.EFFECTS.items():
        own = [x for group, x in effects.items() if set(name.split()) & set(prior.GROUPS[group])]
        factor = math.prod(own, start=1.0)
        scales.append(factor * math.sqrt(max(strength, 1)) if effect.random else min(factor, 1))
    return scales
