"""Run a network that takes RGB images on samples with any number of channels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from sdg_transforms.nn.ops.resizing import resize
from sdg_transforms.nn.ops.strips import Rows, Styler


def rgb_shape(samples: Tensor) -> tuple[int, int, int, int]:
    """Return the shape (B, 3, H, W) of `samples`, (N, frames, C, H, W), regrouped as RGB images.

    `ByTriples` makes one RGB image of every three channels of a frame, so B = N·frames·⌈C/3⌉.
    """
    count, frames, channels, height, width = samples.shape
    return count * -(-channels // 3) * frames, 3, height, width


def for_each_image(rows: Tensor, shape: Sequence[int]) -> Tensor:
    """Repeat each sample's random parameters for every RGB image that the sample is split into.

    `rows` is (N, ...), and `shape` is the (B, 3, H, W) from `rgb_shape`. The result is (B, ...).
    """
    images = shape[0] // rows.shape[0]
    return rows.repeat_interleave(images, dim=0) if images > 1 else rows


class RGBStyler(ABC):
    """The interface for restyling one batch of RGB images (B, 3, H, W), whole or in strips.

    `prepare` reads a thumbnail of the images once. `render` then stylizes any horizontal strip of
    them at full size. Calling the object does both, on whole images.
    """

    #: The rows of context that a strip needs on each side.
    margin = 0

    def __call__(self, images: Tensor) -> Tensor:
        self.prepare(resize(images, self.thumbnail_size()))
        return self.render(images, Rows.all_of(images))

    @abstractmethod
    def thumbnail_size(self) -> tuple[int, int]:
        """Return the (height, width) of the thumbnail that `prepare` needs.

        If that is the images' own size, they are always stylized whole, and never in strips.
        """

    @abstractmethod
    def prepare(self, thumbnail: Tensor) -> None:
        """Compute and keep what `render` needs to know about the whole images.

        `thumbnail` is the batch resized to `thumbnail_size()`.
        """

    @abstractmethod
    def render(self, strip: Tensor, rows: Rows) -> Tensor:
        """Stylize `strip`, (B, 3, h, W), the given `rows` of the images. Call `prepare` first."""


class ByTriples(Styler):
    """Stylize samples that have any number of channels, with a styler `rgb` that takes only RGB.

    `shape` is the samples' (N, frames, C, H, W). Every three channels of a frame are treated as one
    RGB image, and channels are repeated to fill the last three.
    """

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
