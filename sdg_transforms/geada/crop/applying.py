"""Apply crop boxes to images and their annotations, one box for each sample.

`boxes`, (..., 4), has the image's batch axes, and holds top, left, height and width as fractions.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.devices import no_autocast, send
from sdg_transforms._core.messages import unknown
from sdg_transforms._core.numbers import saturated
from sdg_transforms.geada.crop.boxes import pixel_box
from sdg_transforms.inputs.containers import from_tensor, to_tensor
from sdg_transforms.inputs.images import ImageBatch

_PIL_CODES = {0: "nearest-exact", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def interpolation_mode(value: InterpolationMode | str | int) -> InterpolationMode:
    if isinstance(value, InterpolationMode):
        return value
    name = _PIL_CODES.get(value) if isinstance(value, int) else value
    modes = {mode.value: mode for mode in InterpolationMode}
    if not isinstance(name, str) or name not in modes:
        raise ValueError(unknown("interpolation", str(value), modes))
    return modes[name]


def crop_image(
    batch: ImageBatch,
    boxes: Tensor,
    size: list[int],
    interpolation: InterpolationMode,
    antialias: bool,
) -> Any:
    """Crop each sample to its own box, resize it to `size`, and keep the input's type."""
    image, samples = batch.image, batch.samples
    if isinstance(image, Image.Image) and image.mode[0] != "I":  # Pillow garbles some 16-bit modes.
        region = pixel_box(boxes.flatten().tolist(), *batch.grid)
        return tvf.resized_crop(image, *region, size, interpolation, antialias)
    if boxes.numel() != 4 * len(samples):
        raise ValueError("The images of one call share their crops, so they need one batch shape.")
    if interpolation is InterpolationMode.BILINEAR and (
        torch.compiler.is_compiling() or not samples.is_cpu
    ):
        return batch.restore(
            _at_once(samples, send(boxes.view(-1, 4), samples.device), size, antialias)
        )
    resize = partial(_resized, size=size, interpolation=interpolation, antialias=antialias)
    return batch.restore(_each_cropped(samples, boxes.view(-1, 4), size, resize))


def crop_mask(mask: Any, boxes: Tensor, size: list[int], image: ImageBatch | None = None) -> Any:
    """Crop the mask of an `image`, in any container and layout, by nearest neighbour."""
    if isinstance(mask, Image.Image) and mask.mode[0] != "I":
        region = pixel_box(boxes.flatten().tolist(), mask.height, mask.width)
        return tvf.resized_crop(mask, *region, size, InterpolationMode.NEAREST, False)
    values, (grid, slices) = (
        to_tensor(mask).detach(),
        (image.grid, image.slice_axis) if image else ((), None),
    )
    last = image and values.shape[-len(grid) :] != grid == values.shape[-len(grid) - 1 : -1]
    values = values.movedim(-1, -len(grid) - 1) if last else values
    crops = _each_cropped(
        values.movedim(slices, -3) if slices else values, boxes, size, partial(_nearest, size=size)
    )
    crops = crops.movedim(-3, slices) if slices else crops
    return from_tensor(crops.movedim(-len(grid) - 1, -1) if last else crops, mask)


def crop_coordinates(points: Any, boxes: Tensor, size: list[int]) -> Any:
    """Crop `tv_tensors` boxes or keypoints."""
    if boxes.ndim > 1:
        raise ValueError(
            "Each image of a batch gets its own crop, and boxes or keypoints do not say which "
            "image they belong to. Crop each sample before batching."
        )
    return tvf.resized_crop(points, *pixel_box(boxes.tolist(), *points.canvas_size), size).clone()


def _each_cropped(
    values: Tensor, boxes: Tensor, size: list[int], resize: Callable[[Tensor], Tensor]
) -> Tensor:
    def cropped(sample: Tensor, box: list[float]) -> Tensor:
        top, left, height, width = pixel_box(box, *sample.shape[-2:])
        return resize(sample[..., top : top + height, left : left + width])

    if not (leading := boxes.shape[:-1]):
        return cropped(values, boxes.tolist())
    if values.shape[:-2][: len(leading)] != leading:
        raise ValueError(
            f"The crops are for a batch of shape {tuple(leading)}, and another image or mask of "
            "the call does not start with those axes. Give each image its own mask."
        )
    samples = values.reshape(math.prod(leading), *values.shape[len(leading) :])
    crops = samples.new_empty(*samples.shape[:-2], *size)
    for row, box in enumerate(boxes.reshape(-1, 4).tolist()):
        crops[row] = cropped(samples[row], box)
    return crops.reshape(*values.shape[:-2], *size)


def _nearest(mask: Tensor, size: list[int]) -> Tensor:
    """Resize a mask (..., H, W) to `size` by nearest neighbour, keeping every id exact."""
    rows, columns = (
        tvf.resize_mask(torch.arange(old, device=mask.device)[None], [1, new])[0]
        for old, new in zip(mask.shape[-2:], size, strict=True)
    )
    return mask[..., rows[:, None], columns]


def _resized(
    pixels: Tensor, size: list[int], interpolation: InterpolationMode, antialias: bool
) -> Tensor:
    if list(pixels.shape[-2:]) == size:
        return pixels.clone()
    if pixels.dtype == torch.uint8 and pixels.is_cpu and size != [1, 1]:  # torch 2.6 fails on it.
        if pixels.stride(-1) == 1:  # Left as a view, it would be transposed first, at more cost.
            pixels = pixels.contiguous()
        return tvf.resize(pixels, size, interpolation, antialias=antialias)
    # Antialiasing has no half-precision or uint16 kernel on the CPU.
    exact = pixels if pixels.dtype == torch.float64 else pixels.float()
    with no_autocast(pixels.device):
        resized = tvf.resize(exact, size, interpolation, antialias=antialias)
    if interpolation is InterpolationMode.BILINEAR:
        resized = _without_rounding_up(resized)
    elif resized.numel():
        # Other filters can overshoot. Clamp to the crop's own range, which may be normalised.
        values = exact.detach()
        resized = resized.clamp(values.amin((-2, -1), True), values.amax((-2, -1), True))
    return saturated(resized, pixels.dtype)


def _at_once(samples: Tensor, boxes: Tensor, size: list[int], antialias: bool) -> Tensor:
    """Crop (N, frames, C, H, W) by two matrix products, without reading the boxes on the CPU."""
    exact = samples if samples.dtype == torch.float64 else samples.float()
    down, across = (
        _filters(boxes[:, n], boxes[:, n + 2], samples.shape[3 + n], size[n], antialias)[
            :, None, None
        ].to(exact)
        for n in (0, 1)
    )
    with no_autocast(samples.device):
        return saturated(_without_rounding_up(down @ exact @ across.mT), samples.dtype)


def _filters(start: Tensor, length: Tensor, old: int, new: int, antialias: bool) -> Tensor:
    """Build matrices (B, new, old) that crop one axis and resize it bilinearly to `new` pixels.

    `start` and `length`, (B,), give each crop as fractions of the axis's `old` pixels.
    """
    length = (length * old).round().clamp(min=1)[:, None, None]
    start = (start * old).round()[:, None, None].minimum(old - length)
    pixels, centres = (torch.arange(n, device=start.device) + 0.5 for n in (old, new))
    pixels, step = pixels - start, length / new
    distances = (pixels - step * centres[:, None]).abs()
    weights = (1 - (distances / step.clamp(min=1) if antialias else distances)).relu()
    weights = weights * ((pixels > 0) & (pixels < length))
    return weights / weights.sum(2, keepdim=True)


def _without_rounding_up(resized: Tensor) -> Tensor:
    """Stop the rounding errors of a bilinear resize from turning white into 1.0000002."""
    return resized.where((resized <= 1) | (resized > 1.00001), 1)
