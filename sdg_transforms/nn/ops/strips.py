"""Working on an image in horizontal strips, so that a large one needs little more memory."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from sdg_transforms.nn.ops.resizing import mix, resize, upsample_like


class Rows(NamedTuple):
    """Rows `top` to `bottom` of an image that is `height` high."""

    top: int
    bottom: int
    height: int

    @classmethod
    def all_of(cls, image: Tensor) -> "Rows":
        return cls(0, image.shape[-2], image.shape[-2])


#: From a strip of the input (B, 3, rows, W), and its place, to that strip of the view.
Renderer = Callable[[Tensor, Rows], Tensor]


def upsample_rows(field: Tensor, strip: Tensor, rows: Rows) -> Tensor:
    """What `strip` covers of `field`, enlarged bilinearly to the whole image."""
    if rows.bottom - rows.top == rows.height:
        return upsample_like(field, strip)
    last = field.shape[-2] - 1
    centres = torch.arange(rows.top, rows.bottom, device=field.device) + 0.5
    places = (centres * (last + 1) / rows.height - 0.5).clamp(0, last)
    above = places.long()
    below = (above + 1).clamp(max=last)
    lines = mix(field[..., above, :], field[..., below, :], (places - above)[:, None].to(field))
    return upsample_like(lines, strip)


class Plan(NamedTuple):
    """An augmentation that is decided on a small copy of the image."""

    #: That copy's height and width.
    size: tuple[int, int]
    prepare: Callable[[Tensor], Renderer]
    #: The rows of context that a strip needs on each side.
    margin: int = 0

    def run(self, images: Tensor) -> Tensor:
        """On whole images (B, 3, H, W)."""
        return self.prepare(resize(images, self.size))(images, Rows.all_of(images))
