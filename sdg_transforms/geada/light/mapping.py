"""The light generator's mapping: from a random code to a style, or to a blend of two.

One style keeps the order of the tones, and treats all parts of an image alike. Another scanner does
neither. A fold turns the brightest or darkest tones back, and a smooth field gives each part its
own mix of two styles, as in GIN-IPA (Ouyang et al. 2022). The styles share their fold: with one
each, a border can have opposite signs in the two, and vanish in their blend.
"""

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from sdg_transforms.checkpoint.config import Mixture
from sdg_transforms.geada.light import prior
from sdg_transforms.geada.light.prior import EFFECTS, GROUPS, Style

#: A `Mixture`'s `blends`, `folds`, `fold_slope`, `grid` and `sharpness`.
Blending = tuple[float, float, float, int, float]
#: The mixture of a generator that never blends.
SINGLE = Mixture(blends=0)

#: A fold acts on this many of the features: red, green, blue and the blurred copy.
_TONES = 4
#: Under this standard deviation, an image's field is flattened in proportion. The two styles differ
#: in brightness by a fixed amount, which would drown the structures of a dim image.
_FULL_CONTRAST = 0.15


class StyleMapping(nn.Module):
    """Turn standard normal vectors (N, code_size) into a `Style`: generator weights for N images.

    A vector first sets how much blur, grain and so on its image gets (`prior.AMOUNTS`). These
    amounts set the size of each change to the weights (`prior.EFFECTS`). Fitting trains only
    `rescale`, which multiplies each size by ½ to 2, depending on the amounts. The buffers copy the
    constants of `prior`, so that saved weights keep their meaning if those change.
    """

    def __init__(self) -> None:
        super().__init__()
        names, effects = list(prior.AMOUNTS), list(prior.EFFECTS.values())
        probability, power = torch.tensor(list(prior.AMOUNTS.values()), device="cpu").T
        owners = [n for n, effect in enumerate(effects) for _ in effect.directions]
        drawing = {"always": prior.DRAWING} | prior.DRAWING_CHANGES
        # An amount is uniform from 1 − 1/probability to 1, and is then cut off at 0.
        self.ramp_slope = _buffer(0.5 / probability)
        self.ramp_start = _buffer(1 - 0.5 / probability)
        self.ramp_power = _buffer(power)
        self.sizes = _buffer([[effect.size.get(name, 0.0) for effect in effects] for name in names])
        self.effect_of = _buffer(owners)
        self.is_fixed = _buffer([not effects[n].random for n in owners])
        self.directions = _buffer(torch.stack([x for effect in effects for x in effect.directions]))
        self.base = _buffer(prior.BASE)
        self.drawing = _buffer(torch.stack([drawing.get(name, 0 * prior.BASE) for name in names]))
        self.negative_signs = _buffer(prior.NEGATIVE_SIGNS)
        self.negative_shift = _buffer(prior.NEGATIVE_SHIFT)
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
        """Make the styles of `code`, given `LightGenerator`'s probabilities and effects' scales."""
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


def _buffer(values: object) -> Tensor:
    return nn.Buffer(torch.as_tensor(values).clone())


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


class Blend(NamedTuple):
    """How each of N views is folded and blended. All but `knots` are (N, 1, 1)."""

    #: Whether the view is a blend. If not, it has its first style alone, and no fold.
    chosen: Tensor
    #: (N, 1, grid, grid): how far the second style's weight lies from one half.
    knots: Tensor
    #: 1 to fold the bright tones, and −1 for the dark ones.
    side: Tensor
    #: Where the fold begins, in standard deviations from the mean towards that side.
    knee: Tensor
    #: How much the tone curve's slope of 1 drops beyond the knee.
    drop: Tensor

    @classmethod
    def of(cls, code: Tensor, blending: Blending) -> Self:
        """Make the blends that the standard normal numbers `code`, (N, 5 + grid²), set."""
        blends, folds, mean_slope, grid, sharpness = blending
        uniform = 0.5 + 0.5 * (code[:, :5] * math.sqrt(0.5)).erf()
        blended, folded, side, knee, slope = uniform.T[..., None, None]
        chosen = blended < blends
        knots = sharpness * code[:, 5:].unflatten(1, (grid, -1))
        # The slope beyond the knee is never near 0, which would erase every border there.
        drop = (chosen & (folded < folds)) * (1 + mean_slope * (0.5 + slope))
        return cls(chosen, knots[:, None], (side - 0.5).sign(), 1.5 * knee - 0.3, drop)

    def weights(self, deviation: Tensor) -> Tensor:
        """Return the knots of the second style's weight, given the whole images' `deviation`."""
        contrast = (deviation[:, :1, None] / _FULL_CONTRAST).clamp(max=1)
        return self.chosen[:, None] * (0.5 + contrast * self.knots)

    def fold(self, features: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
        """Fold `features` (N, FEATURES, pixels), given the whole images' `mean` and `deviation`."""
        tones, others = features.tensor_split([_TONES], dim=1)
        beyond = (self.side * (tones - mean[:, :_TONES]) - self.knee * deviation[:, :1]).relu()
        return torch.cat([tones - self.side * self.drop * beyond, others], dim=1)


@lru_cache(maxsize=8)
def turned_down(
    mixture: Mixture, strength: float, *options: tuple[str, float]
) -> tuple[Blending, np.ndarray]:
    """Return the blending, and the scales of single and of blended styles, under `effects`."""
    effects, scales = dict.fromkeys(GROUPS, 1.0) | dict(options), []
    # Wilder styles often give a border opposite signs, which a blend would cancel.
    for tone, wildness in ((mixture.single_tone, strength), (mixture.blend_tone, 1.0)):
        own = {"tone": tone, "colour": mixture.colour, "texture": mixture.texture}
        scales.append(effect_scales({x: y * own.get(x, 1) for x, y in effects.items()}, wildness))
    folds, sharpness = mixture.folds * effects["tone"], mixture.sharpness * effects["shading"]
    blending = mixture.blends, folds, mixture.fold_slope, mixture.grid, sharpness
    for row in scales:  # A cast moves each channel's brightness, and so the whole image's.
        row[list(EFFECTS).index("colour cast")] *= effects["tone"]
    return blending, np.array(scales, np.float32)
