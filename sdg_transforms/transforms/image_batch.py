"""Finding the images in a sample, and moving them to and from floats in [0, 1]."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor
from torchvision import tv_tensors

from sdg_transforms.data.images import from_pil, out_of_range, to_float, to_pil

_DECLARED = (PIL.Image.Image, tv_tensors.Image, tv_tensors.Video)


def is_plain(value: Any) -> bool:
    return isinstance(value, Tensor) and not isinstance(value, tv_tensors.TVTensor)


def is_declared_image(value: Any) -> bool:
    return isinstance(value, _DECLARED)


def is_annotation(value: Any) -> bool:
    """Whether it is a mask, boxes or keypoints."""
    return isinstance(value, tv_tensors.TVTensor) and not is_declared_image(value)


def find_images(inputs: list[Any]) -> list[bool]:
    """Which inputs are images: the PIL and `tv_tensors` ones, or else one plain tensor.

    That is the first shaped like an image, colour before grey, so a label may stand before it.
    """
    if any(map(is_declared_image, inputs)):
        return list(map(is_declared_image, inputs))
    plain = [index for index, value in enumerate(inputs) if is_plain(value)]
    fitting = [index for index in plain if _fault(inputs[index]) is None]
    if fitting:
        chosen = max(fitting, key=lambda index: inputs[index].shape[-3])
        return [index == chosen for index in range(len(inputs))]
    if any(isinstance(value, np.ndarray) and value.ndim > 1 for value in inputs):
        raise TypeError(
            "Got a NumPy array. Convert it first: put v2.ToImage() before this transform."
        )
    if plain:
        raise _fault(max((inputs[index] for index in plain), key=Tensor.dim)) or AssertionError
    kinds = ", ".join(sorted({type(value).__name__ for value in inputs})) or "nothing"
    raise TypeError(
        f"Found no image in the input ({kinds}). Pass a PIL image or a (C, H, W) tensor."
    )


def _fault(tensor: Tensor) -> Exception | None:
    shape = tuple(tensor.shape)
    if len(shape) < 3:
        return ValueError(
            f"These weights are for images (..., C, H, W), and got a tensor of shape {shape}. Give "
            "a grey image its channel axis with x[None]; a waveform needs audio weights."
        )
    if shape[-3] not in (1, 3):
        if shape[-1] in (1, 3, 4):
            return ValueError(
                f"Shape {shape} looks like (H, W, C), and images are (C, H, W). Use "
                "x.movedim(-1, -3), which is x.permute(2, 0, 1) for one image."
            )
        return ValueError(
            f"An image tensor has 1 or 3 channels, and shape {shape} has {shape[-3]}. Pass RGBA or "
            "CMYK as a PIL image, or take the colour channels; a waveform needs audio weights."
        )
    if not tensor.is_floating_point() and tensor.dtype not in (torch.uint8, torch.uint16):
        return TypeError(
            f"An image must be uint8, uint16 or float, not {tensor.dtype}. Convert it."
        )
    if 0 in shape[-2:]:
        return ValueError(f"The image has no pixels: its shape is {shape}.")
    return None


def sample_shape(image: Any) -> tuple[int, ...]:
    """The leading axes that count samples. A video's frames are one sample."""
    if isinstance(image, PIL.Image.Image):
        return ()
    if not isinstance(image, Tensor):
        raise TypeError(f"Expected a PIL image or a tensor, not {type(image).__name__}.")
    if fault := _fault(image):
        raise fault
    return tuple(image.shape[: -4 if isinstance(image, tv_tensors.Video) else -3])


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
