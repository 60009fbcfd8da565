"""Which axes of an image input are its samples, channels, slices and pixels."""

from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from sdg_transforms._core.limits import MAX_PIXELS, check_pixels, check_voxels
from sdg_transforms._core.messages import warn
from sdg_transforms.samples.containers import container_of, declared_role
from sdg_transforms.samples.kinds.base import InputOptions


class Axes(NamedTuple):
    """The layout of an image input: its batch shape (`leading`), channels and spatial axes."""

    leading: tuple[int, ...]
    channels: int
    #: The spatial shape: (H, W), or a volume's three sides in the input's order.
    grid: tuple[int, ...]
    #: The input's channel axis as a negative index, or None if it has none.
    channel_axis: int | None
    #: A volume's slice axis, as a negative index into `grid`.
    slice_axis: int | None
    video: bool

    @classmethod
    def of(cls, value: Any, options: InputOptions) -> "Axes":
        container, dims = container_of(value), options.spatial_dims
        shape, video = container.shape(value), isinstance(value, tv_tensors.Video)
        if len(shape) == dims:
            shape, channel_axis = (1, *shape), None
        elif options.channels_last or container.channels_last(value, dims):
            shape, channel_axis = (*shape[: -dims - 1], shape[-1], *shape[-dims - 1 : -1]), -1
        else:
            channel_axis = -dims - 1
        grid, slice_axis = shape[-dims:], None
        if dims == 3:
            slice_axis = options.slice_axis or grid.index(min(grid)) - 3
        return cls(
            shape[: -dims - 1 - video], shape[-dims - 1], grid, channel_axis, slice_axis, video
        )

    @classmethod
    def checked(cls, value: Any, options: InputOptions) -> "Axes":
        """Return the axes of `value`, or raise an error that says why it is not a valid image."""
        if usual := _usual_axes(value, options):
            return usual
        if isinstance(axes := axes_or_fault(value, options), Exception):
            raise axes
        bands, *sides = axes.channels, *axes.grid
        if (
            type(value) is Tensor
            and len(sides) == 2
            and bands > 2 * sides[1]
            and sides[0] >= bands / 2
        ):
            warn(
                f"Shape {tuple(value.shape)} is read as (C, H, W), with {bands} channels. If the "
                "bands are last, use x.movedim(-1, -3). If it is a volume, give spatial_dims=3."
            )
        check_pixels(*axes.plane)
        check_voxels((axes.channels, *axes.grid))
        return axes

    @property
    def plane(self) -> tuple[int, ...]:
        """The height and width of one image, video frame or volume slice."""
        return tuple(
            x for axis, x in enumerate(self.grid, -len(self.grid)) if axis != self.slice_axis
        )

    def arrange(self, tensor: Tensor) -> Tensor:
        """View an input's values in the order (*leading, frames, C, H, W)."""
        if self.channel_axis is None:
            tensor = tensor[None]
        elif self.channel_axis == -1:
            tensor = tensor.movedim(-1, -len(self.grid) - 1)
        if self.slice_axis:
            return tensor.movedim(self.slice_axis, -4)
        return tensor if self.video else tensor.unsqueeze(-4)

    def restore(self, tensor: Tensor) -> Tensor:
        """Put a tensor (*leading, frames, C, H, W) back in the input's own axis order.

        This undoes `arrange`. The height and width may have changed since, as in a crop.
        """
        if self.slice_axis:
            tensor = tensor.movedim(-4, self.slice_axis)
        elif not self.video:
            tensor = tensor.squeeze(-4)
        if self.channel_axis is None:
            return tensor[0]
        return tensor.movedim(-len(self.grid) - 1, -1) if self.channel_axis == -1 else tensor


def _usual_axes(value: Any, options: InputOptions) -> Axes | None:
    """Quickly find the axes of a grey or RGB tensor or an RGB PIL image. Otherwise return None."""
    if type(value) is Tensor and value.ndim > 2 and value.dtype in (torch.uint8, torch.float32):
        *leading, channels, height, width = value.shape
    elif isinstance(value, Image.Image) and value.mode == "RGB":
        leading, channels, (width, height) = [], 3, value.size
    else:
        return None
    usual = channels in (1, 3) and options.spatial_dims == 2 and not options.channels_last
    if usual and 0 < height * width <= MAX_PIXELS:
        return Axes(tuple(leading), channels, (height, width), -3, None, False)
    return None


def axes_or_fault(value: Any, options: InputOptions) -> Axes | Exception:
    """Return the axes of `value`, or an exception that says why it is not a valid image."""
    container, dims = container_of(value), options.spatial_dims
    shape = container.shape(value)
    dtype = container.dtype(value)
    is_tensor = isinstance(value, Tensor)
    if dims == 3 and (len(shape) < 3 or isinstance(value, Image.Image | tv_tensors.Video)):
        return ValueError(
            f"spatial_dims=3 takes volumes (..., C, D, H, W), not a {type(value).__name__} {shape}."
        )
    if len(shape) < 2 + is_tensor:
        return ValueError(
            f"An image is (..., C, H, W), and this has the shape {shape}. Give a grey tensor its "
            "channel axis with x[None]; a waveform needs audio weights."
        )
    axes = Axes.of(value, options)
    if (
        is_tensor
        and axes.channels > 4
        and shape[-1] in (1, 3, 4)
        and dims == 2
        and not declared_role(value)
    ):
        return ValueError(
            f"Shape {shape} looks like (H, W, C), and image tensors are (C, H, W). Use "
            "x.movedim(-1, -3), which is x.permute(2, 0, 1) for one image."
        )
    if (
        (axes.channel_axis is None or axes.channels not in (1, 3))
        and axes.grid[-2] <= 2
        and axes.grid[-1] > 256
    ):
        return ValueError(f"Shape {shape} looks like sound, and a waveform needs audio weights.")
    ranged = options.value_range or container.full_range(value)
    if dtype == torch.bool or not (
        dtype.is_floating_point or dtype in (torch.uint8, torch.uint16) or ranged
    ):
        return TypeError(
            f"An image must be uint8, uint16 or float, not {dtype}. For other integers, give "
            'value_range=(low, high) or "auto".'
        )
    if 0 in (axes.channels, *axes.grid):
        return ValueError(f"The image has no pixels: its shape is {shape}.")
    return axes
