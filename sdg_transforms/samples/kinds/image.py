"""How calls, data sets, fits and previews handle images."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.limits import check_pixels
from sdg_transforms.samples import bundled
from sdg_transforms.samples.kinds.base import Format, InputOptions, Item, SampleKind, Tensors
from sdg_transforms.samples.kinds.image_axes import Axes, axes_or_fault
from sdg_transforms.samples.kinds.image_batch import ImageBatch
from sdg_transforms.samples.kinds.image_files import ARRAY_SUFFIXES, IMAGE_SUFFIXES
from sdg_transforms.samples.values import OVERSHOOT, to_float

#: Images with a side of up to this many pixels count as small, such as digits and CIFAR.
SMALL_SIDE = 48
#: Fitted transforms run at any size, so fits use images with a side of at most this.
LARGEST_FITTED_SIDE = 96
PREVIEW_SIDE = 256


class ImageKind(SampleKind):
    name = "image"
    singular, plural = "image", "images"
    suffixes = IMAGE_SUFFIXES
    array_suffixes = ARRAY_SUFFIXES
    keys = ("image", "img", "pixel_values", "images", "imgs")
    format_keys = ("size",)

    def fault(self, value: Any, options: InputOptions) -> Exception | None:
        return found if isinstance(found := axes_or_fault(value, options), Exception) else None

    def likelihood(self, value: Any, options: InputOptions) -> tuple[int, ...]:
        """Return a sort key for telling images from masks.

        RGB ranks highest, then other multi-channel images, and grey or palette images lowest.
        """
        channels = (
            1 if getattr(value, "mode", None) in ("P", "PA") else Axes.of(value, options).channels
        )
        return channels == 3, channels > 1

    def grid(self, value: Any, options: InputOptions) -> tuple[int, ...]:
        return Axes.of(value, options).grid

    def count(self, value: Any, options: InputOptions) -> int:
        return math.prod(Axes.checked(value, options).leading)

    def batch(self, value: Any, options: InputOptions) -> ImageBatch:
        return ImageBatch(value, options)

    def item(self, tensor: Tensor, rate: int | None) -> Item:
        pixels = tensor
        if pixels.ndim == 2:
            pixels = pixels[None]
        elif pixels.ndim == 3 and len(pixels) not in (1, 3) and pixels.shape[2] in (1, 3):
            pixels = pixels.permute(2, 0, 1)
        if pixels.ndim == 3 and len(pixels) not in (0, 1, 3):  # The networks see three channels.
            pixels = pixels.movedim(2, 0) if pixels.shape[2] < len(pixels) else pixels
            pixels = pixels[[0, 1, 0]] if len(pixels) == 2 else pixels[:3]
        if pixels.ndim != 3 or not pixels.numel():
            raise ValueError(f"An image must be (C, H, W), not {tuple(pixels.shape)}.")
        check_pixels(*pixels.shape[1:])
        if pixels.is_floating_point():
            low, high = (bound.item() for bound in pixels.aminmax())
            if math.isnan(low):
                raise ValueError("The image holds NaN. Repair it or leave it out.")
            if low < -OVERSHOOT or high > 1 + OVERSHOOT:
                raise ValueError(
                    f"A fit needs float images in [0, 1], and one spans {low:.3g} to {high:.3g}. "
                    "Take Normalize out of the data set, or divide by 255."
                )
        elif pixels.dtype not in (torch.uint8, torch.uint16):
            raise TypeError(f"An image must be uint8, uint16 or float, not {pixels.dtype}.")
        return Item(pixels)

    def extent(self, item: Item) -> float:
        return min(item.content.shape[-2:])

    def default_format(self, extent: float, rate: int | None) -> dict[str, Any]:
        return {"size": min(max(int(extent), 8), LARGEST_FITTED_SIDE)}

    def formatted(self, item: Item, form: Format, start: float | None = None) -> Tensor:
        assert form.size
        return square(item.content, form.size)

    def features(self, form: Format, device: torch.device) -> Tensors:
        return nn.Identity()

    def clamp(self, batch: Tensor) -> Tensor:
        return batch.clamp(0, 1)

    def examples(self, form: Format) -> dict[str, Item]:
        examples = {"photo (CC0)": Item(tvf.resize(bundled.photo(), [128]))}
        if (form.size or 0) <= SMALL_SIDE:
            digit = tvf.resize(bundled.mnist_sample()[0][0], [32])
            examples["MNIST digit (CC BY-SA 3.0)"] = Item(digit)
        return examples

    def previewed(self, item: Item) -> Tensor:
        """Shrink an image for a preview, to at most `PREVIEW_SIDE` pixels a side, in RGB."""
        scale = min(PREVIEW_SIDE / max(item.content.shape[-2:]), 1)
        size = [max(round(side * scale), 1) for side in item.content.shape[-2:]]
        return as_rgb(tvf.resize(item.content, size))

    def pictures(self, samples: list[Tensor], rate: int | None) -> list[Tensor]:
        return [x if len(x) == 1 else as_rgb(x) for x in samples]


IMAGE = ImageKind()


def classifier_side(extent: float) -> int:
    """Choose a classifier's input size for images whose median shorter side is `extent`."""
    return 32 if extent <= SMALL_SIDE else min(int(extent), LARGEST_FITTED_SIDE)


def square(pixels: Tensor, size: int) -> Tensor:
    """Crop the largest central square, and resize it to RGB floats (3, size, size)."""
    centre = tvf.center_crop(pixels, [min(pixels.shape[-2:])])
    if centre.dtype != torch.uint8:
        centre = to_float(centre)
    return as_rgb(to_float(tvf.resize(centre, [size, size])).clamp(0, 1))


def as_rgb(pixels: Tensor) -> Tensor:
    """Convert (C, H, W) to three channels. More than three are averaged in three groups."""
    if len(pixels) > 3:
        return torch.stack([x.mean(0) for x in to_float(pixels).tensor_split(3)])
    return pixels[[0, 1, 0]] if len(pixels) == 2 else pixels.expand(3, -1, -1)
