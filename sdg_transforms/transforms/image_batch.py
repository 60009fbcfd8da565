"""Moving an image input to and from floats in [0, 1]."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import PIL.Image
import torch
from torch import Tensor
from torchvision import tv_tensors

from sdg_transforms.data.images import from_pil, out_of_range, to_float, to_pil
from sdg_transforms.transforms.image_inputs import is_plain, sample_shape


def no_autocast(device: torch.device) -> AbstractContextManager[Any]:
    active = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if active else nullcontext()


def from_float(unit: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        return unit.to(dtype)
    return unit.clamp(0, 1).mul_(torch.iinfo(dtype).max).round_().to(dtype)


class ImageBatch:
    """One image input, seen as `samples` of shape (N, frames, C, H, W) in its own dtype."""

    def __init__(self, image: Any, mean: list[float] | None, std: list[float] | None) -> None:
        count = math.prod(sample_shape(image))
        frames = image.shape[-4] if isinstance(image, tv_tensors.Video) else 1
        pixels = image.as_subclass(Tensor) if isinstance(image, Tensor) else from_pil(image)
        self.image = image
        self.samples = pixels.reshape(count, frames, *pixels.shape[-3:])
        self.normalisation = None
        if mean is not None and std is not None:
            if not pixels.is_floating_point() or not isinstance(image, Tensor):
                raise ValueError(
                    "mean= and std= say that the input is normalised, but it is a PIL or integer "
                    "image. Put this transform after Normalize, or set both to None."
                )
            if max(len(mean), len(std)) > pixels.shape[-3]:
                raise ValueError("The image has one channel, so mean= and std= need one value.")
            self.normalisation = [
                torch.tensor(values).to(pixels.device, non_blocking=True)[:, None, None]
                for values in (mean, std)
            ]

    def check(self) -> None:
        """Refuse floats that are no image in [0, 1]. This reads values, so it waits for a GPU."""
        if not self.samples.is_floating_point() or not self.samples.numel():
            return
        if span := out_of_range(self.unit(self.samples.detach())):
            undone = " once mean= and std= are undone" if self.normalisation else ""
            raise ValueError(
                f"Float images must lie in [0, 1]{undone}, and this one spans {span}. Divide 0–255 "
                "values by 255. Put this transform before Normalize, or give it the same mean= "
                "and std=."
            )

    def unit(self, pixels: Tensor) -> Tensor:
        """Some of the samples as float32 in [0, 1], give or take an overshoot."""
        if self.normalisation:
            mean, std = self.normalisation
            return pixels.float() * std + mean
        return to_float(pixels)

    def native(self, unit: Tensor) -> Tensor:
        """The inverse of `unit`."""
        if self.normalisation:
            mean, std = self.normalisation
            unit = (unit - mean) / std
        return from_float(unit, self.samples.dtype)

    def wrapped(self, samples: Tensor) -> Any:
        """New `samples` as an input of the same type and shape."""
        if isinstance(self.image, PIL.Image.Image):
            return to_pil(samples[0, 0], like=self.image)
        return wrap_like(samples.reshape(self.image.shape), self.image)


def wrap_like(tensor: Tensor, like: Tensor) -> Tensor:
    """`tensor` with the type and memory format of `like`."""
    last = like.ndim == 4 and not like.is_contiguous() and like.stride(1) == 1
    tensor = tensor.contiguous(memory_format=torch.channels_last) if last else tensor.contiguous()
    return tensor if is_plain(like) else tv_tensors.wrap(tensor, like=like)
