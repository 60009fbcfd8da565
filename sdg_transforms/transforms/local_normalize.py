"""Local contrast normalisation as a transform, or as a model's first layer."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from sdg_transforms._core.options import integer, number
from sdg_transforms.nn.ops.devices import no_autocast
from sdg_transforms.nn.ops.local_norm import local_normalize, local_normalize_3d
from sdg_transforms.samples.call import is_lone_sample
from sdg_transforms.samples.containers import container_of, declared_role
from sdg_transforms.samples.kinds.image_axes import Axes
from sdg_transforms.samples.kinds.image_range import Scaling, check_range
from sdg_transforms.samples.roles import Role
from sdg_transforms.transforms.inputs import Keys, Params, SampleTransform, ValueRange


class LocalNormalize(SampleTransform):
    """Normalise each pixel by its local mean and contrast. Use it in training and at test time.

    It takes the place of `Normalize`, has no weights, is not random, and returns floats.

    Args:
        window: The side of a neighbourhood, in pixels or voxels.
        floor: Contrast under this fraction of the value range is not amplified further.
        keys, masks: The dict keys or positions of the samples, and of their masks.
        value_range: (low, high), or "auto" for each sample's own, which differs between a patch
            and its whole image. Without it, floats may have any scale, and `floor` is in their
            units.
        spatial_dims: 3 for volumes.
    """

    # A volume's neighbourhood is a cube, so any axis can serve as the slice axis.
    _slice_axis = -3

    def __init__(
        self,
        window: int = 40,
        floor: float = 0.01,
        *,
        keys: Keys | None = None,
        masks: Keys | None = None,
        value_range: ValueRange | None = None,
        spatial_dims: int = 2,
    ) -> None:
        super().__init__(keys, masks, value_range, spatial_dims)
        self.window = integer("window", window, 5, 4096)
        self.floor = number("floor", floor, 1e-12)

    def forward(self, *inputs: Any) -> Any:
        """Normalise the images among `inputs`, and return everything in the same structure."""
        if len(inputs) == 1 and is_lone_sample(inputs[0]):
            return self.transform(inputs[0], {})
        call = self._call(inputs)
        return call.map(lambda x, role: self.transform(x, {}) if role is Role.SAMPLE else x)

    def transform(self, inpt: Any, params: Params) -> Any:
        if declared_role(inpt) in (Role.MASK, Role.COORDINATES):
            return inpt
        container, options = container_of(inpt), self._input_options
        # Validating the input would fix its shape as a constant in an exported model.
        compiling = torch.compiler.is_compiling()
        axes = (Axes.of if compiling else Axes.checked)(inpt, options)
        pixels = axes.arrange(container.to_tensor(inpt))
        samples = pixels[None].flatten(0, -5)
        if samples.is_cpu and not (compiling or samples.is_floating_point()):
            check_range(samples, options, container.full_range(inpt))
        with no_autocast(samples.device):
            scaling = Scaling.of(samples, options, container.full_range(inpt))
            if self.value_range:
                floats = scaling.clamped(samples)
            else:
                floats = samples if samples.dtype == torch.float64 else scaling.to_float(samples)
            result = axes.restore(self._normalized(floats).reshape(pixels.shape))
        result = result.to(pixels.dtype) if pixels.is_floating_point() else result
        if isinstance(inpt, Image.Image):
            return result.contiguous()
        if isinstance(inpt, np.ndarray):
            return np.ascontiguousarray(result.numpy())
        return container.from_tensor(result, inpt)

    def _normalized(self, floats: Tensor) -> Tensor:
        """Normalise (N, frames, C, H, W), where the frames may be a volume's slices."""
        # Without this offset, rounding errors would show on a flat image of large values.
        floats = floats - floats[:, :1, :, :1, :1].detach().nan_to_num(0, 0, 0)
        if self.spatial_dims == 3:
            return local_normalize_3d(floats, self.window, self.floor)
        return local_normalize(floats.flatten(0, 1), self.window, self.floor)
