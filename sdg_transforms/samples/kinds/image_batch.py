"""An image input as a batch of RGB floats in [0, 1], and back."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from sdg_transforms.nn.ops.resizing import resize
from sdg_transforms.nn.ops.strips import Plan, Rows
from sdg_transforms.samples.containers import container_of
from sdg_transforms.samples.kinds.base import Batch, InputOptions
from sdg_transforms.samples.kinds.image_axes import Axes
from sdg_transforms.samples.kinds.image_range import Scaling, check_range

#: A sample of more values than this is worked on in strips of about `_STRIP_VALUES`.
_WHOLE_VALUES, _STRIP_VALUES = 2**21, 2**19

#: From the shape of a batch (N·frames, 3, H, W), and the slices in each volume, to its plan.
Planner = Callable[[Sequence[int], int], Plan]


class ImageBatch(Batch):
    """`samples` is (N, frames, C, H, W). A video's frames or a volume's slices are one sample."""

    def __init__(self, image: Any, options: InputOptions) -> None:
        self.axes = Axes.checked(image, options)
        self._image, self._container, self._options = image, container_of(image), options
        pixels = self.axes.arrange(self._container.to_tensor(image))
        self.samples = pixels.reshape(math.prod(self.axes.leading), *pixels.shape[-4:])
        self._usual = self._container.full_range(image)
        if options.mean is not None and options.std is not None:
            if not pixels.is_floating_point() or isinstance(image, Image.Image):
                raise ValueError(
                    "mean= and std= say that the input is normalised, but it is a PIL or integer "
                    "image. Put this transform after Normalize, or set both to None."
                )
            if {len(options.mean), len(options.std)} - {1, self.axes.channels}:
                raise ValueError(
                    f"The image has {self.axes.channels} channel(s), so mean= and std= need one "
                    "value, or one for each."
                )

    def check(self) -> None:
        check_range(self.samples, self._options, self._usual)

    def scaling(self, samples: Tensor) -> Scaling:
        return Scaling.of(samples, self._options, self._usual)

    def map(self, augment: Planner, samples: Tensor) -> Tensor:
        """Channels go through the network three at a time, and all share the sample's draw."""
        count, frames, channels, height, width = samples.shape
        scaling, triples = self.scaling(samples), -(-channels // 3)
        slices = frames if self.axes.slice_axis else 1
        plan = augment((count * triples * frames, 3, height, width), slices)

        def rgb(values: Tensor) -> Tensor:
            floats = scaling.to_float(values)
            in_range = scaling.low is None and not values.is_floating_point()
            return _as_triples(floats if in_range else floats.clamp(0, 1))

        def restored(views: Tensor, values: Tensor) -> Tensor:
            views = scaling.from_float(_from_triples(views, count, channels), samples.dtype)
            return views.where(values != 0, values) if self._options.keep_zeros else views

        values = 3 * triples * frames * height * width
        if values <= _WHOLE_VALUES or plan.size == (height, width):
            return restored(plan.run(rgb(samples)), samples)
        step = max(_STRIP_VALUES * height // values, 1)
        parts = samples.split(step, dim=3)
        narrow = torch.cat([resize(rgb(x), (x.shape[3], plan.size[1])) for x in parts], dim=2)
        render, result = plan.prepare(resize(narrow, plan.size)), torch.empty_like(samples)
        for top in range(0, height, step):
            rows = Rows(max(top - plan.margin, 0), min(top + step + plan.margin, height), height)
            views = render(rgb(samples[..., rows.top : rows.bottom, :]), rows)
            result[..., top : top + step, :] = restored(
                views[..., top - rows.top :, :][..., :step, :], samples[..., top : top + step, :]
            )
        return result

    def restore(self, samples: Tensor) -> Any:
        arranged = samples.reshape(*self.axes.leading, *samples.shape[1:])
        return self._container.from_tensor(self.axes.restore(arranged), self._image)


def _as_triples(x: Tensor) -> Tensor:
    """(N, frames, C, H, W) → (N·triples·frames, 3, H, W). The last triple repeats channels."""
    channels = x.shape[2]
    if channels in (1, 3):
        return x.expand(-1, -1, 3, -1, -1).flatten(0, 1)
    filled = torch.cat([x, x[:, :, : -channels % 3]], dim=2)
    return filled.unflatten(2, (-1, 3)).transpose(1, 2).flatten(0, 2)


def _from_triples(views: Tensor, count: int, channels: int) -> Tensor:
    stacked = views.unflatten(0, (count, -(-channels // 3), -1)).transpose(1, 2).flatten(2, 3)
    # Grey takes one channel and not the luminance, in which channels could cancel.
    return stacked[:, :, 1:2] if channels == 1 else stacked[:, :, :channels]
