"""A style: the few numbers that set the light generator's network for one view."""

import math
from typing import NamedTuple, Self

from torch import Tensor

#: The network's inputs at each pixel: red, green, blue, blurred green, edges, grain and shading.
FEATURES = 7
#: Its hidden layer has this many clipped units, and then three linear ones, which act as a skip.
CLIPPED = 3
HIDDEN = CLIPPED + 3
SHADING_GRID = 9


class Style(NamedTuple):
    """The numbers that restyle each of N images in `LightGenerator`."""

    #: The two layers: (N, HIDDEN, FEATURES), (N, HIDDEN, 1) and (N, 3, HIDDEN).
    first: Tensor
    bias: Tensor
    second: Tensor
    #: (N, 1, 1) and (N, 3, 1): the output's log standard deviation, and its mean.
    log_contrast: Tensor
    brightness: Tensor
    #: (N, 1, 1) each: how much of the input's log standard deviation and mean is added to those.
    follow_contrast: Tensor
    follow_brightness: Tensor
    #: (N, 1, 1): 1 to standardise the network's output first, and 0 to take it as it is.
    standardise: Tensor
    #: (N, 1, SHADING_GRID, SHADING_GRID): a smooth field that is stretched over the image.
    shading: Tensor

    @classmethod
    def unpack(cls, numbers: Tensor) -> Self:
        """Split flat style vectors (N, STYLE_SIZE) into a `Style` that shares their memory."""
        parts = numbers.split_with_sizes(_SIZES, dim=1)
        return cls(*(x.view(-1, *shape) for x, shape in zip(parts, _SHAPES, strict=True)))


_SHAPES = [
    (HIDDEN, FEATURES),
    (HIDDEN, 1),
    (3, HIDDEN),
    (1, 1),
    (3, 1),
    (1, 1),
    (1, 1),
    (1, 1),
    (1, SHADING_GRID, SHADING_GRID),
]
_SIZES = [math.prod(shape) for shape in _SHAPES]
STYLE_SIZE = sum(_SIZES)
