"""The styles that the light generator makes before any fit.

A style is `BASE` plus a sum of `EFFECTS`. An effect moves the style along its directions, by a size
that is a weighted sum of the view's random `AMOUNTS`. A fit rescales the sizes alone.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

#: The network's inputs at each pixel: red, green, blue, blurred green, edges, grain and shading.
FEATURES = 7
#: Its hidden layer has this many clipped units, and then three linear ones, which act as a skip.
CLIPPED = 3
HIDDEN = CLIPPED + 3
SHADING_GRID = 9
#: Each amount's (probability, power): it is U(0, 1)^power with that probability, and otherwise 0.
AMOUNTS = {
    "always": (1.0, 0.0),
    "wild": (0.5, 0.5),
    "colour": (1.0, 1.0),
    "tone": (1.0, 1.0),
    "grey": (0.15, 0.1),
    "blur": (0.3, 1.0),
    "sharpen": (0.25, 1.0),
    "grain": (1.0, 3.0),
    "shading": (1.0, 1.0),
    "clutter": (0.25, 1.0),
}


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
        parts = numbers.split_with_sizes(_SIZES, dim=1)
        return cls(*(x.view(-1, *shape) for x, shape in zip(parts, _SHAPES, strict=True)))


_LAYERS = (HIDDEN, FEATURES), (HIDDEN, 1), (3, HIDDEN)
_SHAPES = *_LAYERS, (1, 1), (3, 1), (1, 1), (1, 1), (1, 1), (1, SHADING_GRID, SHADING_GRID)
_SIZES = [math.prod(shape) for shape in _SHAPES]
STYLE_SIZE = sum(_SIZES)


class Effect(NamedTuple):
    #: The weight of each amount in the effect's size.
    size: dict[str, float]
    directions: list[Tensor]
    #: Whether each direction is also multiplied by its own standard normal number.
    random: bool = True


def direction(**parts: object) -> Tensor:
    """Build a vector (STYLE_SIZE,) in the space of the generator's weights: a flattened `Style`."""
    numbers = torch.zeros(1, STYLE_SIZE, dtype=torch.float32, device="cpu")
    for name, values in parts.items():
        getattr(Style.unpack(numbers), name)[0] = torch.tensor(values, device="cpu")
    return numbers[0]


def _first(rows: np.ndarray, features: np.ndarray) -> Tensor:
    return direction(first=np.outer(rows, features))


def _second(colours: np.ndarray, units: np.ndarray) -> Tensor:
    return direction(second=np.outer(colours, units))


# One-hot vectors for the input features, and useful combinations of them.
R, G, B, BLURRED, EDGE, GRAIN, SHADING = np.eye(FEATURES)
GREY, RED, BLUE, DETAIL = (R + G + B) / 3, R - G, B - G, G - BLURRED
# The hidden units: the clipped ones, and the skip to each colour channel or to all three.
UNITS, CHANNELS = np.split(np.eye(HIDDEN), [CLIPPED])
ALL = CHANNELS.sum(0)
_RGB, _WHITE = np.eye(3), np.ones(3)
_OWN_GREY = _first(ALL, GREY)
_OWN_COLOUR = _first(CHANNELS[0] - ALL / 3, RED) + _first(CHANNELS[2] - ALL / 3, BLUE)
_FOLLOW = direction(follow_contrast=1.0, follow_brightness=1.0)
_MID_GREY = direction(log_contrast=np.log(0.22), brightness=0.5)
_POINTS = torch.eye(9, device="cpu").view(9, 1, 3, 3)
_COARSE = F.interpolate(_POINTS, SHADING_GRID, mode="bilinear", align_corners=True).numpy()
_FINE = np.eye(SHADING_GRID**2).reshape(-1, SHADING_GRID, SHADING_GRID)
#: The style that changes nothing.
BASE = _OWN_GREY + _OWN_COLOUR + _FOLLOW + direction(second=CHANNELS, standardise=1.0)
EFFECTS = {
    "move to mid-grey": Effect({"wild": 1}, [_MID_GREY - _FOLLOW], random=False),
    "fade the original": Effect({"wild": 0.6}, [-_OWN_GREY - _OWN_COLOUR], random=False),
    "desaturate": Effect({"grey": 1}, [-_OWN_COLOUR], random=False),
    "blur": Effect({"blur": 1, "wild": -0.1}, [_first(ALL, -DETAIL)], random=False),
    "sharpen": Effect({"sharpen": 1.5}, [_first(ALL, DETAIL)], random=False),
    "grain": Effect({"grain": 0.15}, [_first(ALL, GRAIN)], random=False),
    "shade": Effect({"shading": 0.4}, [_first(ALL, SHADING)], random=False),
    "shading field": Effect({"always": 1}, [direction(shading=x) for x in _COARSE]),
    "clutter field": Effect({"clutter": 1}, [direction(shading=x) for x in _FINE]),
    "coloured shading": Effect({"clutter": 0.15}, [_first(x, SHADING) for x in CHANNELS]),
    "saturation": Effect({"always": 0.3}, [_OWN_COLOUR]),
    "recolour": Effect(
        {"colour": 0.3, "wild": 0.3}, [_first(x, y) for x in CHANNELS for y in (RED, BLUE)]
    ),
    "tint": Effect({"wild": 0.15}, [_first(x, GREY) for x in CHANNELS]),
    "filter": Effect({"wild": 0.7}, [_first(ALL, DETAIL)]),
    # Each clipped unit is a step in the tone curve. Most steps rise, since a curve that falls again
    # gives two tissues one tone, and so erases the border between them.
    "steps": Effect({"always": 1.2}, [_first(UNITS.sum(0), GREY)], random=False),
    "step steepness": Effect({"always": 0.4}, [_first(x, GREY) for x in UNITS]),
    "step position": Effect({"always": 1.5}, [direction(bias=x[:, None]) for x in UNITS]),
    "steps on colour": Effect({"always": 0.4}, [_first(x, y) for x in UNITS for y in (RED, BLUE)]),
    "steps on detail": Effect({"wild": 0.3}, [_first(x, DETAIL) for x in UNITS]),
    "steps on shading": Effect({"clutter": 0.3}, [_first(x, SHADING) for x in UNITS]),
    "rising curve": Effect(
        {"tone": 0.13, "wild": 0.45}, [_second(_WHITE, UNITS.sum(0))], random=False
    ),
    "tone curve": Effect({"tone": 0.17, "wild": 0.35}, [_second(_WHITE, x) for x in UNITS]),
    "colour curves": Effect(
        {"tone": 0.09, "wild": 0.23}, [_second(x, y) for x in _RGB for y in UNITS]
    ),
    "contrast": Effect({"always": 0.3}, [direction(log_contrast=1.0)]),
    "brightness": Effect({"always": 0.065, "wild": 0.065}, [direction(brightness=1.0)]),
    "colour cast": Effect(
        {"colour": 0.08, "wild": 0.05}, [direction(brightness=x[:, None]) for x in _RGB]
    ),
}
#: The effects that each key of the option `effects` turns down, by a word of their names.
GROUPS = {
    "colour": ("colour", "coloured", "desaturate", "saturation", "recolour", "tint"),
    "tone": ("mid-grey", "fade", "curve", "curves", "contrast", "brightness"),
    "texture": ("blur", "sharpen", "grain", "filter", "detail"),
    "shading": ("shade", "shading"),
}

#: A line drawing: one hidden unit thresholds the edges, and its output darkens white paper.
DRAWING = direction(
    first=np.outer(UNITS[0], 1.5 * EDGE),
    bias=-1.6 * UNITS[0][:, None],
    second=np.outer(_WHITE, -0.5 * UNITS[0]),
    brightness=0.5,
)
#: How a drawing varies with each unit of these amounts: fewer lines, and sharper ones.
DRAWING_CHANGES = {
    "colour": direction(bias=-1.2 * UNITS[0][:, None]),
    "tone": direction(first=np.outer(UNITS[0], 1.2 * EDGE)),
}
#: `NEGATIVE_SIGNS * style + NEGATIVE_SHIFT` is the style whose views are 1 − view.
NEGATIVE_SIGNS = 1 - 2 * direction(second=1.0, brightness=1.0, follow_brightness=1.0)
NEGATIVE_SHIFT = direction(brightness=1.0)
