"""Apply crop boxes to images and their annotations, one box for each sample."""

import math
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._core.messages import unknown
from sdg_transforms.nn.ops.devices import no_autocast
from sdg_transforms.nn.ops.resizing import within_reach
from sdg_transforms.nn.xcrop.boxes import pixel_box
from sdg_transforms.samples.containers import container_of, declared_role
from sdg_transforms.samples.kinds.base import Tensors
from sdg_transforms.samples.kinds.image_axes import Axes
from sdg_transforms.samples.masks import has_channels_last, planes
from sdg_transforms.samples.roles import Role
from sdg_transforms.samples.values import saturated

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
    image: Any,
    axes: Axes,
    boxes: Tensor,
    size: list[int],
    interpolation: InterpolationMode,
    antialias: bool,
) -> Any:
    """Crop each sample of `image` to its own box, resize it to `size`, and keep the input's type.

    `axes` is the layout of `image`. `boxes`, (..., 4), has the image's batch axes, and holds top,
    left, height and width as fractions of the image's sides.
    """
    container = container_of(image)
    if isinstance(image, Image.Image) and boxes.ndim == 1:
        region = pixel_box(boxes.tolist(), *axes.plane)
        return tvf.resized_crop(image, *region, size, interpolation, antialias)
    resize = partial(_resized, size=size, interpolation=interpolation, antialias=antialias)
    pixels = container.to_tensor(image)
    if axes.channel_axis == -3:  # Its axes are in order already.
        return container.from_tensor(_each_cropped(pixels, boxes, size, resize), image)
    crops = _each_cropped(axes.arrange(pixels), boxes, size, resize)
    return container.from_tensor(axes.restore(crops), image)


def crop_mask(mask: Any, image: Axes, boxes: Tensor, size: list[int]) -> Any:
    """Crop a mask to `boxes`, and resize it to `size` by nearest neighbour.

    `image` is the axis layout of the image that it labels. `boxes`, (..., 4), holds each sample's
    top, left, height and width as fractions of the image's sides.
    """
    container = container_of(mask)
    if isinstance(mask, Image.Image) and boxes.ndim == 1:
        region = pixel_box(boxes.tolist(), mask.height, mask.width)
        return tvf.resized_crop(mask, *region, size, InterpolationMode.NEAREST, False)
    slices = image.slice_axis or -3
    values = planes(mask, image.grid)
    values = values.movedim(slices, -3) if image.slice_axis else values
    crops = _each_cropped(values, boxes, size, partial(_nearest, size=size))
    crops = crops.movedim(-3, slices) if image.slice_axis else crops
    if has_channels_last(mask, image.grid):
        crops = crops.movedim(-len(image.grid) - 1, -1)
    return container.from_tensor(crops, mask)


def crop_annotation(annotation: Any, boxes: Tensor, size: list[int]) -> Any:
    """Crop a `tv_tensors` mask, bounding boxes or keypoints, and resize the result to `size`.

    `boxes`, (..., 4), holds each crop's top, left, height and width as fractions of the image's
    sides. Only a mask can take a batch of crops.
    """
    if declared_role(annotation) is Role.MASK:
        crops = _each_cropped(
            annotation.as_subclass(Tensor), boxes, size, partial(_nearest, size=size)
        )
        return container_of(annotation).from_tensor(crops, annotation)
    if boxes.ndim > 1:
        raise ValueError(
            "Each image of a batch gets its own crop, and boxes or keypoints do not say which "
            "image they belong to. Crop each sample before batching."
        )
    region = pixel_box(boxes.tolist(), *annotation.canvas_size)
    return tvf.resized_crop(annotation, *region, size).clone()


def _each_cropped(values: Tensor, boxes: Tensor, size: list[int], resize: Tensors) -> Tensor:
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
        reduced = exact
        if antialias and not exact.is_cpu:
            reduced = within_reach(exact.flatten(0, -4) if exact.ndim > 3 else exact[None], size)
            reduced = reduced.reshape(*exact.shape[:-2], *reduced.shape[-2:])
        resized = tvf.resize(reduced, size, interpolation, antialias=antialias)
    if resized.numel() and interpolation is InterpolationMode.BILINEAR:
        # Bilinear overshoots only by rounding. Stop that from turning white into 1.0000002.
        peak = resized.detach().amax()
        resized = resized.clamp_max_(peak.where(peak > 1.00001, 1))
    elif resized.numel():
        # Other filters can overshoot. Clamp to the crop's own range, which may be normalised.
        values = exact.detach()
        resized = resized.clamp(values.amin((-2, -1), True), values.amax((-2, -1), True))
    return saturated(resized, pixels.dtype)
