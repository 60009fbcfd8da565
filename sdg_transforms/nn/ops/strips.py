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
    """Compute one horizontal strip of the small map `field`, enlarged bilinearly to image size.

    `strip` holds the given `rows` of the image. The result has its height and width, and the rest
    of the enlarged map is never computed.
    """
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
    """The interface for restyling one batch of images, whole or in horizontal strips.

    A batch is (N, frames, C, H, W), where the frames are a video's frames or a volume's slices. An
    instance holds the random parameters for that batch. Call it to stylize whole samples. To save
    memory on a large sample, call `measure` once, and then `render` on each strip.

    Inputs and results are floats in [0, 1]. The caller may overwrite the results.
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
        """Gather and keep the whole-image statistics that `render` needs to stylize a strip.

        `samples` is (N, frames, C, H, W), in its own dtype and range. `to_float` converts it to
        floats in [0, 1]. To save memory, it is applied to at most `step` rows at a time.
        """

    @abstractmethod
    def render(self, strip: Tensor, rows: Rows, frame: int) -> Tensor:
        """Stylize one horizontal strip of the samples, (N, frames, C, h, W). Call `measure` first.

        `rows` says where the strip lies in the image, and `frame` is the index of its first frame.
        """
