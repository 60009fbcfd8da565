"""Convert an image input to a batch of floats in [0, 1], and back."""

from typing import Any

import torch
from PIL import Image
from torch import Tensor

from sdg_transforms.nn.ops.strips import Styler
from sdg_transforms.samples.containers import container_of
from sdg_transforms.samples.kinds.base import Batch, InputOptions
from sdg_transforms.samples.kinds.image_axes import Axes
from sdg_transforms.samples.kinds.image_range import Scaling, check_range
from sdg_transforms.samples.kinds.image_tiling import is_large, stylize_in_strips
from sdg_transforms.samples.values import comparable


class ImageBatch(Batch):
    """An image, video or volume input, held as the tensor `samples`, (N, frames, C, H, W).

    A still image has one frame, and a volume's slices count as frames.
    """

    def __init__(self, image: Any, options: InputOptions) -> None:
        self.axes = Axes.checked(image, options)
        self._image, self._container, self._options = image, container_of(image), options
        pixels = self.axes.arrange(self._container.to_tensor(image))
        self.samples = pixels.flatten(0, -5) if self.axes.leading else pixels.unsqueeze(0)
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

    @property
    def slices(self) -> int:
        """The number of slices in each volume, or 1 for images and videos."""
        return self.samples.shape[1] if self.axes.slice_axis else 1

    def check(self) -> None:
        check_range(self.samples, self._options, self._usual)

    def scaling(self, samples: Tensor) -> Scaling:
        return Scaling.of(samples, self._options, self._usual)

    def map(self, augment: Styler, samples: Tensor) -> Tensor:
        scaling = self.scaling(samples)
        if is_large(samples) and augment.takes_strips:
            return stylize_in_strips(augment, samples, scaling)
        return scaling.restored(augment(scaling.clamped(samples)), samples)

    def skipped(self) -> Tensor:
        """Return the output for samples that are not augmented, as when `p` skips them.

        It is the input, clamped to any fixed `value_range` as the augmented samples are.
        """
        samples, bounds = self.samples, self._options.value_range
        if bounds is None or bounds == "auto":
            return samples
        low, high = bounds
        if not samples.is_floating_point():
            limits = torch.iinfo(samples.dtype)
            low, high = max(round(low), limits.min), min(round(high), limits.max)
        values = comparable(samples)
        clamped = values.clamp(low, high)
        return (clamped.where(values != 0, 0) if self._options.keep_zeros else clamped).to(samples)

    def restore(self, samples: Tensor) -> Any:
        leading = self.axes.leading
        arranged = samples.unflatten(0, leading) if leading else samples.squeeze(0)
        return self._container.from_tensor(self.axes.restore(arranged), self._image)
