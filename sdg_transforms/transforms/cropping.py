"""Applying crop boxes to images and their annotations, one box for each sample."""

import math
from typing import Any

import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms.nn.ops.precision import no_autocast
from sdg_transforms.nn.xcrop.boxes import pixel_box
from sdg_transforms.samples.containers import container_of, declared_role
from sdg_transforms.samples.roles import Role
from sdg_transforms.samples.values import from_float, to_float


def crop_samples(
    inpt: Any, boxes: Tensor, size: list[int], interpolation: InterpolationMode, antialias: bool
) -> Any:
    """Crop and resize `inpt`, whose leading axes match those of `boxes`, (..., 4)."""
    if boxes.ndim == 1:
        return _crop(inpt, boxes.tolist(), size, interpolation, antialias)
    if declared_role(inpt) is Role.COORDINATES:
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
    return container_of(inpt).from_tensor(crops.reshape(*inpt.shape[:-2], *size), inpt)


def _crop(
    inpt: Any, box: list[float], size: list[int], interpolation: InterpolationMode, antialias: bool
) -> Any:
    container = container_of(inpt)
    region = pixel_box(box, *tvf.get_size(inpt))
    if declared_role(inpt) in (Role.MASK, Role.COORDINATES):
        return tvf.resized_crop(inpt, *region, size, interpolation, antialias).clone()
    if (own := container.resized_crop(inpt, region, size, interpolation, antialias)) is not None:
        return own
    pixels = tvf.crop(container.to_tensor(inpt), *region)
    return container.from_tensor(_resized(pixels, size, interpolation, antialias), inpt)


def _resized(
    pixels: Tensor, size: list[int], interpolation: InterpolationMode, antialias: bool
) -> Tensor:
    if list(pixels.shape[-2:]) == size:
        return pixels.clone()
    if pixels.dtype == torch.uint8 and size != [1, 1]:  # torch 2.6 fails on a single pixel.
        if pixels.stride(-1) == 1:  # Left as a view, it would be transposed first, at more cost.
            pixels = pixels.contiguous()
        return tvf.resize(pixels, size, interpolation, antialias=antialias)
    # Antialiasing has no half-precision or uint16 kernel on the CPU.
    exact = pixels if pixels.dtype == torch.float64 else to_float(pixels)
    with no_autocast(pixels.device):
        resized = tvf.resize(exact, size, interpolation, antialias=antialias)
    if resized.numel():
        # Filters overshoot. The crop's own range bounds them, whether it is normalised or not.
        values = exact.detach()
        resized = resized.clamp(values.amin((-2, -1), True), values.amax((-2, -1), True))
    return from_float(resized, pixels.dtype)
