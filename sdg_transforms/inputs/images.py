"""Read an image, video or volume as a batch (N, frames, C, H, W), and put it back."""

import math
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from sdg_transforms._core.checks import check_image
from sdg_transforms._core.tensors import comparable, no_autocast
from sdg_transforms.inputs.containers import from_tensor, layout_of, to_tensor
from sdg_transforms.inputs.ranges import InputOptions, Scaling, check_range
from sdg_transforms.inputs.strips import Styler, restyle

#: An array's axis of up to this length is taken for channels.
_FEW = 4
#: If an array's first and last axes are both longer than this, either could be its channels.
_BANDS = 16


class ImageBatch:
    """An image input, whose values are `samples`, (N, frames, C, H, W), in their own dtype.

    A still image has one frame, and a volume's slices count as frames. An invalid image is refused.
    """

    def __init__(self, image: Any, options: InputOptions) -> None:
        self.image, self.options, dims = image, options, options.spatial_dims
        shape, dtype = layout_of(image) or ((), torch.bool)
        #: The fixed values of black and white, or None if the dtype or the sample gives them.
        self.bounds = options.value_range if isinstance(options.value_range, tuple) else None
        if isinstance(image, Image.Image) and dtype == torch.int32:
            self.bounds = self.bounds or (0, 65535)
        self._video = isinstance(image, tv_tensors.Video)
        self._channel_axis = None if len(shape) <= dims else -dims - 1
        is_array = self._channel_axis and isinstance(image, np.ndarray)
        if is_array and (options.channels_last or _has_channels_last(shape, dims)):
            self._channel_axis = -1
            shape = (*shape[: -dims - 1], shape[-1], *shape[-dims - 1 : -1])
        self.channels = shape[-dims - 1] if self._channel_axis else 1
        #: The spatial shape, in the input's order, and the batch's shape.
        self.grid, self.leading = shape[-dims:], shape[: -dims - 1 - self._video]
        self._validate(shape, dtype)
        self.slice_axis = None
        if dims == 3:
            self.slice_axis = options.slice_axis or self.grid.index(min(self.grid)) - 3
        check_image(sorted(self.grid)[-2:], self.channels * math.prod(self.grid))
        pixels = to_tensor(image)
        if self._channel_axis != -dims - 1:
            pixels = pixels.movedim(-1, -dims - 1) if self._channel_axis else pixels[None]
        if self.slice_axis:
            pixels = pixels.movedim(self.slice_axis, -4)
        elif not self._video:
            pixels = pixels.unsqueeze(-4)
        self.samples = pixels.flatten(0, -5) if self.leading else pixels.unsqueeze(0)
        self.slices = self.samples.shape[1] if self.slice_axis else 1
        if (colour := self.channels == 3 and options.colour) and dtype != torch.uint8:
            colour = dims == 2 and (options.value_range != "auto" or _in_rgb_range(self.samples))
        #: Into how many grey samples one is split. Only red, green and blue are ever mixed.
        self.bands = 1 if colour else self.channels

    def _validate(self, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        image, options = self.image, self.options
        is_tensor, volumes = isinstance(image, Tensor), options.spatial_dims == 3
        if volumes and (len(shape) < 3 or isinstance(image, Image.Image | tv_tensors.Video)):
            given = f"{type(image).__name__} {shape}"
            raise ValueError(f"spatial_dims=3 takes volumes (..., C, D, H, W), not a {given}.")
        if len(shape) < 2 + is_tensor:
            fix = "Give a grey tensor its channel axis with x[None]; sound needs audio weights."
            raise ValueError(f"An image is (..., C, H, W), and this has the shape {shape}. {fix}")
        height, width = shape[-2:]
        narrow = width in (1, 3, 4) or 2 * width < self.channels <= 2 * height
        deep = self.leading == (1,) and self.channels > _BANDS and options.value_range == "auto"
        if type(image) is Tensor and self.channels > _FEW and (narrow or deep) and not volumes:
            raise ValueError(
                f"Shape {shape} looks like (H, W, C) or a volume, and images are (C, H, W). Use "
                "x.permute(2, 0, 1) or x.movedim(-1, -3). For a volume, give spatial_dims=3. If it "
                "has that many channels, wrap it in tv_tensors.Image."
            )
        if (len(shape) == 2 or self.channels not in (1, 3)) and height <= 2 and width > 256:
            raise ValueError(f"Shape {shape} looks like sound, and a waveform needs audio weights.")
        usual = dtype.is_floating_point or dtype in (torch.uint8, torch.uint16)
        if dtype == torch.bool or not (usual or self.bounds or options.value_range):
            raise TypeError(
                f"An image must be uint8, uint16 or float, not {dtype}. For other integers, give "
                'value_range=(low, high) or "auto".'
            )
        if 0 in (self.channels, *self.grid):
            raise ValueError(f"The image has no pixels: its shape is {shape}.")
        if options.mean is not None and options.std is not None:
            if not dtype.is_floating_point or isinstance(image, Image.Image):
                raise ValueError(
                    "mean= and std= say that the input is normalised, but it is a PIL or integer "
                    "image. Put this transform after Normalize, or set both to None."
                )
            if {len(options.mean), len(options.std)} - {1, self.channels}:
                fault = f"The image has {self.channels} channel(s)"
                raise ValueError(f"{fault}, so mean= and std= need one value, or one for each.")

    def check(self) -> None:
        """Refuse invalid values, such as NaN. On a GPU, this synchronises."""
        if self.samples.dtype != torch.uint8:
            check_range(self.samples, self.options, self.bounds)

    def scaling(self, samples: Tensor) -> Scaling:
        return Scaling.of(samples, self.options, self.bounds)

    def for_each_image(self, rows: Tensor) -> Tensor:
        """Repeat each sample's parameters, (N, ...), for each of its bands and frames."""
        return rows.repeat_interleave(self.bands * self.samples.shape[1], dim=0)

    def map(self, styler: Styler, samples: Tensor) -> Tensor:
        """Apply `styler` to some of the `samples`, and keep their dtype and range."""
        options = self.options
        plain = not (options.value_range or options.mean or options.keep_zeros) and self.bands == 1
        if styler.kernel and plain and samples.dtype in (torch.uint8, torch.float32):
            return styler(samples)
        with no_autocast(samples.device):
            views = restyle(styler, samples, self.scaling(samples), self.bands)
        if self.bands in (2, 4):  # A last channel of mostly one value and zeros is alpha or a mask.
            some, axes = comparable(samples[:, :, -1:, ::3, ::3]), (1, 3, 4)
            opaque = some == some.amax(axes, True)
            kept = 8 * (~opaque & (some != 0)).sum(axes, True) <= opaque.sum(axes, True)
            views[:, :, -1:] = samples[:, :, -1:].where(kept, views[:, :, -1:])
        return views

    def skipped(self) -> Tensor:
        """Return the samples as `p` skips them: clamped to a fixed `value_range`, as views are."""
        samples = self.samples
        if not isinstance(self.options.value_range, tuple):
            return samples
        low, high = self.options.value_range
        if not samples.is_floating_point():
            limits = torch.iinfo(samples.dtype)
            low, high = max(round(low), limits.min), min(round(high), limits.max)
        values = comparable(samples)
        clamped = values.clamp(low, high)
        return (clamped.where(values != 0, 0) if self.options.keep_zeros else clamped).to(samples)

    def restore(self, samples: Tensor, like: Any = None) -> Any:
        """Give `samples` the input's order of axes, and its type or that of `like`."""
        if samples is self.samples:  # A view never shares the input's memory.
            if isinstance(self.image, Image.Image):
                return self.image.copy()
            samples = samples.clone()
        pixels = samples.unflatten(0, self.leading) if self.leading else samples.squeeze(0)
        if not self._video:
            pixels = pixels.movedim(-4, self.slice_axis) if self.slice_axis else pixels.squeeze(-4)
        if self._channel_axis != -len(self.grid) - 1:
            pixels = pixels.movedim(-len(self.grid) - 1, -1) if self._channel_axis else pixels[0]
        return from_tensor(pixels, self.image if like is None else like)


def _in_rgb_range(samples: Tensor) -> bool:
    """Tell colours, which lie within about 0 to 255, from three modalities. A GPU must wait."""
    if samples.is_meta or torch.compiler.is_compiling() or not samples.numel():
        return False  # No value can be read, and it is always safe to keep channels apart.
    low, high = map(float, comparable(samples.detach()).aminmax())
    return low >= -high / 8 and high <= 300


def _has_channels_last(shape: tuple[int, ...], dims: int) -> bool:
    """Tell from its shape whether an array of images, or with `dims` = 3 of volumes, ends in C."""
    first, middle, last = shape[-dims - 1], *shape[-2:]
    if dims == 3:
        return last <= _FEW < first
    if last <= _FEW or (first == middle and not first <= _FEW < last // _FEW):
        return True
    if middle != last and min(first, last) > _BANDS:
        raise ValueError(
            f"An array {shape} could have its channels on its first or its last axis. Pass a "
            "tensor (C, H, W), or give spatial_dims=3 for a volume."
        )
    return middle != last and last <= first
