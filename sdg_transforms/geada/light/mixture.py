"""Fold an image's tones, give it two styles, and blend them under a smooth field.

One style keeps the order of the tones, and treats all parts of an image alike. Another scanner does
neither. A fold turns the brightest or darkest tones back, and the field gives each part its own mix
of the two styles, as in GIN-IPA (Ouyang et al. 2022). The styles share their fold: with one each, a
border can have opposite signs in the two, and vanish in their blend.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

from sdg_transforms.checkpoint.config import Mixture

#: A fold acts on this many of the features: red, green, blue and the blurred copy.
_TONES = 4


class Blend(NamedTuple):
    """How each of N views is folded and blended. All but `knots` are (N, 1, 1)."""

    #: Whether the view is a blend. If not, it has its first style alone, and no fold.
    chosen: Tensor
    #: (N, 1, grid, grid): the field of the second style's weight, before it is clamped to [0, 1].
    knots: Tensor
    #: 1 to fold the bright tones, and −1 for the dark ones.
    side: Tensor
    #: Where the fold begins, in standard deviations from the mean towards that side.
    knee: Tensor
    #: How much the tone curve's slope of 1 drops beyond the knee.
    drop: Tensor

    @staticmethod
    def code_size(mixture: Mixture) -> int:
        return 5 + mixture.grid**2

    @classmethod
    def of(cls, code: Tensor, mixture: Mixture) -> Self:
        """Make the blends that the standard normal numbers `code`, (N, code_size), stand for."""
        uniform = 0.5 + 0.5 * (code[:, :5] * math.sqrt(0.5)).erf()
        blended, folded, side, knee, slope = uniform.T[..., None, None]
        chosen = blended < mixture.blends
        knots = chosen * (0.5 + mixture.sharpness * code[:, 5:].unflatten(1, (mixture.grid, -1)))
        # The slope beyond the knee is never near 0, which would erase every border there.
        drop = (chosen & (folded < mixture.folds)) * (1 + mixture.fold_slope * (0.5 + slope))
        return cls(chosen, knots[:, None], (side - 0.5).sign(), 1.5 * knee - 0.3, drop)

    def fold(self, features: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
        """Fold `features` (N, FEATURES, pixels), given the whole images' `mean` and `deviation`."""
        tones, others = features.tensor_split([_TONES], dim=1)
        beyond = (self.side * (tones - mean[:, :_TONES]) - self.knee * deviation[:, :1]).relu()
        return torch.cat([tones - self.side * self.drop * beyond, others], dim=1)
