"""Restyle a large sample in horizontal strips, so that it needs little extra memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sdg_transforms._core.imaging import resize, upsample_like
from sdg_transforms.inputs.ranges import Scaling

#: A sample with more than `_WHOLE_VALUES` values is processed in strips of about `_STRIP_VALUES`.
_WHOLE_VALUES, _STRIP_VALUES = 2**21, 2**19


class Rows(NamedTuple):
    top: int
    bottom: int
    height: int

    @classmethod
    def all_of(cls, image: Tensor) -> "Rows":
        return cls(0, image.shape[-2], image.shape[-2])


#: A function that returns the given rows of the samples, as floats (N, frames, C, h, W) in [0, 1].
Read = Callable[[Rows], Tensor]
#: A function that restyles a strip of images, given the rows that it covers.
Render = Callable[[Tensor, Rows], Tensor]


class Styler(ABC):
    """One draw of styles for floats (N, frames or slices, 1 or 3, H, W) in [0, 1]."""

    #: The rows of context that a strip needs on each side.
    margin = 0
    #: Compiled code that does the work, if any. That needs little memory, and also takes uint8.
    kernel: Any = None

    @abstractmethod
    def __call__(self, images: Tensor) -> Tensor:
        """Restyle whole samples."""

    @abstractmethod
    def for_strips(self, read: Read, height: int, step: int) -> Render | None:
        """Measure the samples, `step` rows at a time. Return None if strips cannot be restyled."""


@dataclass
class ThumbnailStyler(Styler):
    """Run a network that reads RGB thumbnails of `size`, and then restyles at full size.

    `prepare` takes the thumbnails, (N·frames, 3, h, w). Without a `size`, it takes whole images.
    """

    size: tuple[int, int] | None
    prepare: Callable[[Tensor], Render]
    margin: int = 0

    def __call__(self, images: Tensor) -> Tensor:
        thumbnails = resize(_rgb(images), self.size or images.shape[-2:])
        return self._renderer(thumbnails)(images, Rows.all_of(images))

    def for_strips(self, read: Read, height: int, step: int) -> Render | None:
        if self.size is None:
            return None
        strips = (read(Rows(x, min(x + step, height), height)) for x in range(0, height, step))
        narrow = torch.cat([resize(_rgb(x), (x.shape[3], self.size[1])) for x in strips], dim=2)
        return self._renderer(resize(narrow, self.size))

    def _renderer(self, thumbnails: Tensor) -> Render:
        render = self.prepare(thumbnails)

        def with_frames(strip: Tensor, rows: Rows) -> Tensor:
            views = render(_rgb(strip), rows).unflatten(0, strip.shape[:2])
            # For grey, take one channel: those of opposite polarity could cancel in a mean.
            return views if strip.shape[2] == 3 else views[:, :, 1:2]

        return with_frames


def _rgb(images: Tensor) -> Tensor:
    return images.expand(-1, -1, 3, -1, -1).flatten(0, 1)


def restyle(styler: Styler, samples: Tensor, scaling: Scaling, bands: int) -> Tensor:
    """Restyle `samples`, (N, frames, C, H, W), in strips if large, and each of `bands` alone."""
    _, frames, _, height, width = samples.shape

    def read(rows: Rows) -> Tensor:
        return split_bands(scaling.clamped(samples[..., rows.top : rows.bottom, :]), bands)

    row = frames * width * 3 * bands  # Grey costs a network as much as RGB.
    step = max(_STRIP_VALUES // row, 2 * styler.margin, 1)
    large = row * height > _WHOLE_VALUES and not styler.kernel
    if not (render := styler.for_strips(read, height, step) if large else None):
        return scaling.restored(join_bands(styler(read(Rows.all_of(samples))), bands), samples)
    result = torch.empty_like(samples)
    for top in range(0, height, step):
        rows = Rows(max(top - styler.margin, 0), min(top + step + styler.margin, height), height)
        own, inner = slice(top, top + step), slice(top - rows.top, top - rows.top + step)
        views = join_bands(render(read(rows), rows), bands)[..., inner, :]
        result[..., own, :] = scaling.restored(views, samples[..., own, :])
    return result


def split_bands(x: Tensor, bands: int) -> Tensor:
    """Reshape (N, frames, bands, H, W) to (N·bands, frames, 1, H, W), if there are several."""
    return x if bands == 1 else x.transpose(1, 2).flatten(0, 1)[:, :, None]


def join_bands(x: Tensor, bands: int) -> Tensor:
    return x if bands == 1 else x[:, :, 0].unflatten(0, (-1, bands)).transpose(1, 2)


def upsample_rows(field: Tensor, strip: Tensor, rows: Rows) -> Tensor:
    """Compute one horizontal strip of the small map `field`, enlarged bilinearly to image size."""
    if rows.bottom - rows.top == rows.height:
        return upsample_like(field, strip)
    last = field.shape[-2] - 1
    centres = torch.arange(rows.top, rows.bottom, device=field.device) + 0.5
    places = (centres * (last + 1) / rows.height - 0.5).clamp(0, last)
    above = places.long()
    below = (above + 1).clamp(max=last)
    lines = field[..., above, :].lerp(field[..., below, :], (places - above)[:, None].to(field))
    return upsample_like(lines, strip)
