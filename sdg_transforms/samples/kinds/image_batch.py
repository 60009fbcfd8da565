"""An image input as a batch of floats in [0, 1], and back."""

import math
from typing import Any

import torch
from torch import Tensor
from torchvision import tv_tensors

from sdg_transforms._core.limits import check_pixels
from sdg_transforms.samples.containers import container_of
from sdg_transforms.samples.kinds.base import Batch, InputOptions, Tensors
from sdg_transforms.samples.values import from_float, out_of_range, to_float


class ImageBatch(Batch):
    """`samples` is (N, frames, C, H, W). A video's frames are one sample."""

    def __init__(self, image: Any, options: InputOptions) -> None:
        count = math.prod(sample_shape(image))
        self._image, self._container = image, container_of(image)
        pixels = self._container.to_tensor(image)
        frames = pixels.shape[-4] if isinstance(image, tv_tensors.Video) else 1
        self.samples = pixels.reshape(count, frames, *pixels.shape[-3:])
        self._shape = pixels.shape
        self._normalisation = None
        if options.mean is not None and options.std is not None:
            if not pixels.is_floating_point() or not isinstance(image, Tensor):
                raise ValueError(
                    "mean= and std= say that the input is normalised, but it is a PIL or integer "
                    "image. Put this transform after Normalize, or set both to None."
                )
            if max(len(options.mean), len(options.std)) > pixels.shape[-3]:
                raise ValueError("The image has one channel, so mean= and std= need one value.")
            self._normalisation = [
                torch.tensor(values).to(pixels.device, non_blocking=True)[:, None, None]
                for values in (options.mean, options.std)
            ]

    def check(self) -> None:
        if not self.samples.is_floating_point() or not self.samples.numel():
            return
        if span := out_of_range(self.to_float(self.samples.detach())):
            undone = " once mean= and std= are undone" if self._normalisation else ""
            raise ValueError(
                f"Float images must lie in [0, 1]{undone}, and this one spans {span}. Divide 0–255 "
                "values by 255. Put this transform before Normalize, or give it the same mean= "
                "and std=."
            )

    def map(self, augment: Tensors, samples: Tensor) -> Tensor:
        floats = self.to_float(samples)
        floats = floats.clamp(0, 1) if samples.is_floating_point() else floats
        result = augment(floats.expand(-1, -1, 3, -1, -1))
        # Grey takes one channel and not the luminance, in which channels could cancel.
        result = result if floats.shape[2] == 3 else result[:, :, 1:2]
        if self._normalisation:
            mean, std = self._normalisation
            result = (result - mean) / std
        return from_float(result, samples.dtype)

    def to_float(self, pixels: Tensor) -> Tensor:
        """Some of the samples as float32 in [0, 1], give or take an overshoot."""
        if self._normalisation:
            mean, std = self._normalisation
            return pixels.float() * std + mean
        return to_float(pixels)

    def restore(self, samples: Tensor) -> Any:
        return self._container.from_tensor(samples.reshape(self._shape), self._image)


def sample_shape(image: Any) -> tuple[int, ...]:
    """The leading axes that count samples."""
    if fault := image_fault(image):
        raise fault
    shape = container_of(image).shape(image)
    check_pixels(*shape[-2:])
    return shape[: -4 if isinstance(image, tv_tensors.Video) else -3]


def image_fault(value: Any) -> Exception | None:
    """Why `value` is no image, if it is none."""
    container = container_of(value)
    shape, dtype = container.shape(value), container.dtype(value)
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
    if not dtype.is_floating_point and dtype not in (torch.uint8, torch.uint16):
        return TypeError(f"An image must be uint8, uint16 or float, not {dtype}. Convert it.")
    if 0 in shape[-2:]:
        return ValueError(f"The image has no pixels: its shape is {shape}.")
    return None
