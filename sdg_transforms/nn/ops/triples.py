"""Run a network that takes RGB images on samples with any number of channels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from sdg_transforms.nn.ops.resizing import resize
from sdg_transforms.nn.ops.strips import Rows, Styler


def rgb_shape(samples: Tensor) -> tuple[int, int, int, int]:
    """Return the shape of the RGB batch that `ByTriples` makes of (N, frames, C, H, W)."""
    count, frames, channels, height, width = samples.shape
    return count * -(-channels // 3) * frames, 3, height, width


def for_each_image(rows: Tensor, shape: Sequence[int]) -> Tensor:
    """Repeat per-sample parameters `rows` for each RGB image in a batch of `rgb_shape` `shape`."""
    images = shape[0] // rows.shape[0]
    return rows.repeat_interleave(images, dim=0) if images > 1 else rows


class RGBStyler(ABC):
    """Stylize RGB images (B, 3, H, W): `prepare` on a thumbnail, then `render` at full size."""

    #: The rows of context that a strip needs on each side.
    margin = 0

    def __call__(self, images: Tensor) -> Tensor:
        self.prepare(resize(images, self.thumbnail_size()))
        return self.render(images, Rows.all_of(images))

    @abstractmethod
    def thumbnail_size(self) -> tuple[int, int]:
        """Return the (height, width) that `prepare` needs. The full size disables strips."""

    @abstractmethod
    def prepare(self, thumbnail: Tensor) -> None:
        """Compute from `thumbnail` whatever `render` needs to know about the whole image."""

    @abstractmethod
    def render(self, strip: Tensor, rows: Rows) -> Tensor:
        """Stylize `strip`, which holds the given `rows` of the images."""


class ByTriples(Styler):
    """Run an `RGBStyler` on samples of `shape`, (N, frames, C, H, W), three channels at a time."""

    def __init__(self, rgb: RGBStyler, shape: Sequence[int]) -> None:
        self._rgb, self.margin = rgb, rgb.margin
        self.takes_strips = rgb.thumbnail_size() != tuple(shape[-2:])

    def __call__(self, images: Tensor) -> Tensor:
        return _from_triples(self._rgb(_as_triples(images)), images.shape)

    def measure(self, samples: Tensor, to_float: Callable[[Tensor], Tensor], step: int) -> None:
        size = self._rgb.thumbnail_size()
        strips = (_as_triples(to_float(part)) for part in samples.split(step, dim=3))
        narrow = torch.cat([resize(x, (x.shape[2], size[1])) for x in strips], dim=2)
        self._rgb.prepare(resize(narrow, size))

    def render(self, strip: Tensor, rows: Rows, frame: int) -> Tensor:
        return _from_triples(self._rgb.render(_as_triples(strip), rows), strip.shape)


def _as_triples(x: Tensor) -> Tensor:
    """Reshape (N, frames, C, H, W) to RGB images (B, 3, H, W), repeating channels to fill up."""
    channels = x.shape[2]
    if channels in (1, 3):
        return x.expand(-1, -1, 3, -1, -1).flatten(0, 1)
    filled = torch.cat([x, x[:, :, : -channels % 3]], dim=2)
    return filled.unflatten(2, (-1, 3)).transpose(1, 2).flatten(0, 2)


def _from_triples(views: Tensor, shape: Sequence[int]) -> Tensor:
    count, frames, channels = shape[:3]
    stacked = views.unflatten(0, (count, -1, frames)).transpose(1, 2).flatten(2, 3)
    # For grey, take one channel. Channels of opposite polarity could cancel in the luminance.
    return stacked[:, :, 1:2] if channels == 1 else stacked[:, :, :channels]
