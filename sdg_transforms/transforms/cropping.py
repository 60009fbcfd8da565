"""Applying crop boxes to images and their annotations, one box for each sample."""

import math
from typing import Any

import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms.data.images import to_float
from sdg_transforms.transforms.image_batch import from_float, no_autocast, wrap_like
from sdg_transforms.transforms.image_inputs import is_annotation, is_plain


def pixel_box(box: list[float], height: int, width: int) -> list[int]:
    """A box in shares of the image as whole pixels: top, left, height, width."""
    rows, columns = max(round(box[2] * height), 1), max(round(box[3] * width), 1)
    top = min(round(box[0] * height), height - rows)
    return [top, min(round(box[1] * width), width - columns), rows, columns]


def crop_samples(
    inpt: Any, boxes: Tensor, size: list[int], interpolation: InterpolationMode, antialias: bool
) -> Any:
    """Crop and resize `inpt`, whose leading axes match those of `boxes`, (..., 4)."""
    if boxes.ndim == 1:
        return _crop(inpt, boxes.tolist(), size, interpolation, antialias)
    if is_annotation(inpt) and not isinstance(inpt, tv_tensors.Mask):
        raise ValueError(
            "Each image of a batch gets its own crop, and boxes or keypoints do not say which "
            "image they belong to. Crop each sample before batching."
        )
    leading = boxes.shape[:-1]
    if not isinstance(inpt, Tensor) or inpt.shape[:-2][: len(leading)] != leading:
        raise ValueError(
            f"The crops are for a batch of shape {tuple(leading)}, and another image or mask of "
            "the call does not start with those axes. Give each image its own mask."
        )
    samples = inpt.as_subclass(Tensor).reshape(math.prod(leading), *inpt.shape[len(leading) :])
    kind = tv_tensors.Mask if isinstance(inpt, tv_tensors.Mask) else Tensor
    crops = samples.new_empty(*samples.shape[:-2], *size)
    for row, box in enumerate(boxes.reshape(-1, 4).tolist()):
        crop = _crop(samples[row].as_subclass(kind), box, size, interpolation, antialias)
        crops[row] = crop.as_subclass(Tensor)
    return wrap_like(crops.reshape(*inpt.shape[:-2], *size), inpt)


def _crop(
    inpt: Any, box: list[float], size: list[int], interpolation: InterpolationMode, antialias: bool
) -> Any:
    region = pixel_box(box, *tvf.get_size(inpt))
    if not isinstance(inpt, Tensor) or is_annotation(inpt):
        result = tvf.resized_crop(inpt, *region, size, interpolation, antialias)
        return result.clone() if isinstance(result, Tensor) else result
    pixels = tvf.crop(inpt if is_plain(inpt) else inpt.as_subclass(Tensor), *region)
    if list(pixels.shape[-2:]) == size:
        return wrap_like(pixels.clone(), inpt)
    if pixels.dtype == torch.uint8 and size != [1, 1]:  # torch 2.6 fails on a single pixel.
        if pixels.stride(-1) == 1:  # Left as a view, it would be transposed first, at more cost.
            pixels = pixels.contiguous()
        return wrap_like(tvf.resize(pixels, size, interpolation, antialias=antialias), inpt)
    # Antialiasing has no half-precision or uint16 kernel on the CPU.
    exact = pixels if pixels.dtype == torch.float64 else to_float(pixels)
    with no_autocast(pixels.device):
        resized = tvf.resize(exact, size, interpolation, antialias=antialias)
    if resized.numel():
        # Filters overshoot. The crop's own range bounds them, whether it is normalised or not.
        values = exact.detach()
        resized = resized.clamp(values.amin((-2, -1), True), values.amax((-2, -1), True))
    return wrap_like(from_float(resized, pixels.dtype), inpt)
