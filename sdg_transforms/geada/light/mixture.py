"""Fold an image's tones, give it two styles, and blend them under a smooth field.

One style keeps the order of the tones, and treats all parts of an image alike. Another scanner does
neither. A fold turns the brightest or darkest tones back, and the field gives each part its own mix
of the two styles, as in GIN-IPA (Ouyang et al. 2022). The styles share their fold: with one each, a
border can have opposite signs in the two, and vanish in their blend.
"""

import math
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sdg_transforms.checkpoint.config import Mixture
from sdg_transforms.geada.light.mapping import effect_scales
from sdg_transforms.geada.light.prior import EFFECTS, GROUPS

#: A `Mixture`'s `blends`, `folds`, `fold_slope`, `grid` and `sharpness`.
Blending = tuple[float, float, float, int, float]
#: The mixture of a generator that never blends.
SINGLE = Mixture(blends=0)

#: A fold acts on this many of the features: red, green, blue and the blurred copy.
_TONES = 4
#: Under this standard deviation, an image's field is flattened in proportion. The two styles differ
#: in brightness by a fixed amount, which would drown the structures of a dim image.
_FULL_CONTRAST = 0.15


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

    @staticmethod
    def code_size(grid: int) -> int:
        return 5 + grid**2

    @classmethod
    def of(cls, code: Tensor, blending: Blending) -> Self:
        """Make the blends that the standard normal numbers `code`, (N, code_size), stand for."""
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
