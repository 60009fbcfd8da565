"""The interface through which a network styles an image whole, or in horizontal strips."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from sdg_transforms.nn.ops.resizing import upsample_like


class Rows(NamedTuple):
    """The range of rows from `top` up to `bottom`, in an image of `height` rows."""

    top: int
    bottom: int
    height: int

    @classmethod
    def all_of(cls, image: Tensor) -> "Rows":
        return cls(0, image.shape[-2], image.shape[-2])


def upsample_rows(field: Tensor, strip: Tensor, rows: Rows) -> Tensor:
    """Upsample `field` bilinearly to a whole image, but only for the `rows` that `strip` holds."""
    if rows.bottom - rows.top == rows.height:
        return upsample_like(field, strip)
    last = field.shape[-2] - 1
    centres = torch.arange(rows.top, rows.bottom, device=field.device) + 0.5
    places = (centres * (last + 1) / rows.height - 0.5).clamp(0, last)
    above = places.long()
    below = (above + 1).clamp(max=last)
    lines = field[..., above, :].lerp(field[..., below, :], (places - above)[:, None].to(field))
    return upsample_like(lines, strip)


class Styler(ABC):
    """Stylizes floats (N, frames, C, H, W) with one call's random parameters.

    Call it to stylize whole samples. For a large sample, call `measure` once, and then `render` on
    each strip. Inputs and results lie in [0, 1]. The caller may overwrite the results.
    """

    #: Whether it can work in strips at all, and whether a strip may hold only some of the frames.
    takes_strips = True
    splits_frames = False
    #: The rows of context that a strip needs on each side.
    margin = 0

    @abstractmethod
    def __call__(self, images: Tensor) -> Tensor: ...

    @abstractmethod
    def measure(self, samples: Tensor, to_float: Callable[[Tensor], Tensor], step: int) -> None:
        """Gather whole-image statistics, converting at most `step` rows to floats at a time."""

    @abstractmethod
    def render(self, strip: Tensor, rows: Rows, frame: int) -> Tensor:
        """Stylize `strip`, which holds the given `rows` of the frames from `frame` onwards."""
