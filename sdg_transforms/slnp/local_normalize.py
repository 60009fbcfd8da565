"""Normalise local contrast, as a transform or as a model's first layer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torchvision import tv_tensors

from sdg_transforms._core.devices import no_autocast
from sdg_transforms._core.options import integer, number
from sdg_transforms.transform import Keys, Params, SampleTransform, ValueRange


def local_normalize(x: Tensor, cell: int, floor: float, volumes: bool) -> Tensor:
    """Subtract each neighbourhood's mean from floats (..., C, [D,] H, W), and divide by its contrast.

    A neighbourhood is five cells across, and a `cell` is that many pixels. The contrast is the root
    mean square over all channels, so that a faint colour difference stays faint.
    """
    images = (x if volumes else x.unsqueeze(-3)).unsqueeze(0).flatten(0, -5)
    # Without this offset, rounding errors would show on a flat image of large values.
    corner = images[:, :, :1, :1, :1].detach().nan_to_num(0.0, 0.0, 0.0)
    centred = (
        _enlarged(_cell_means(images - corner, cell, volumes), images, cell)
        .neg_()
        .add_(images - corner)
    )
    variance = _cell_means(centred.square(), cell, volumes).mean(1, keepdim=True)
    scale = _enlarged(variance + floor**2, images, cell).rsqrt_()
    return (centred * scale if x.requires_grad else centred.mul_(scale)).reshape(x.shape)


def _cell_means(x: Tensor, cell: int, volumes: bool) -> Tensor:
    """Average (N, C, D, H, W) over the neighbourhood of each cell, and keep every slice."""
    means = _pooled(x.flatten(1, 2), cell).unflatten(1, [x.shape[1], x.shape[2]])
    if not volumes:
        return means
    impulses = torch.eye(x.shape[2], dtype=x.dtype, device=x.device)[:, None, :, None]
    across = F.interpolate(_pooled(impulses, cell), scale_factor=float(cell), mode="bilinear")
    return (across[:, 0, : x.shape[2], 0].T @ means.flatten(3)).view(means.shape)


def _pooled(x: Tensor, cell: int) -> Tensor:
    cells = F.avg_pool2d(x, cell, ceil_mode=True, count_include_pad=False)
    return F.avg_pool2d(cells, 5, 1, 2, count_include_pad=False)


def _enlarged(means: Tensor, like: Tensor, cell: int) -> Tensor:
    full = F.interpolate(means.flatten(1, 2), scale_factor=float(cell), mode="bilinear")
    height, width = like.shape[-2], like.shape[-1]
    if torch.compiler.is_compiling():  # Negative padding crops too, and exports with a free size.
        full = F.pad(full, [0, width - full.shape[-1], 0, height - full.shape[-2]])
    else:
        full = full[:, :, :height, :width]
    return full.unflatten(1, [means.shape[1], means.shape[2]])


class _Layer(nn.Module):
    """`LocalNormalize` for a tensor with a fixed range, in the form that TorchScript takes."""

    def __init__(self, cell: int, floor: float, volumes: bool, bounds: list[float]) -> None:
        super().__init__()
        self.cell, self.floor, self.volumes, self.ranged = cell, floor, volumes, bool(bounds)
        self.low, self.high = bounds or (0.0, 1.0)

    def forward(self, x: Tensor) -> Tensor:
        return _normalize_tensor(
            x, self.cell, self.floor, self.volumes, self.ranged, self.low, self.high
        )


def _normalize_tensor(
    x: Tensor, cell: int, floor: float, volumes: bool, ranged: bool, low: float, high: float
) -> Tensor:
    floats = x if x.dtype == torch.float64 else x.float()
    if ranged:
        floats = ((floats - low) / (high - low)).clamp(0, 1)
    elif not x.is_floating_point():
        floats = floats / (255 if x.dtype == torch.uint8 else 65535)
    result = local_normalize(floats, cell, floor, volumes)
    return result.to(x.dtype) if x.is_floating_point() else result


torch.fx.wrap("_normalize_tensor")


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
    _known: Mapping[str, Any] = {"slice_axis": -3}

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
        if (
            len(inputs) == 1
            and self.value_range != "auto"
            and (
                isinstance(inputs[0], torch.fx.Proxy)
                or (torch.compiler.is_compiling() and isinstance(inputs[0], Tensor))
            )
        ):
            return self.__prepare_scriptable__().forward(inputs[0])
        call = self._split(inputs)
        return call.put_back({x.path: self.transform(x.value, {}) for x in call.samples})

    def transform(self, inpt: Any, params: Params) -> Any:
        if isinstance(inpt, tv_tensors.Mask) or hasattr(inpt, "canvas_size"):
            return inpt
        batch = self._batch(inpt)
        samples, volumes = batch.samples, self.spatial_dims == 3
        if samples.is_cpu and not samples.is_floating_point():
            batch.check()
        with no_autocast(samples.device):
            scaling = batch.scaling(samples)
            floats = (
                scaling.clamped(samples)
                if self.value_range
                else samples
                if samples.dtype == torch.float64
                else scaling.to_float(samples)
            )
            result = local_normalize(
                floats.transpose(1, 2) if volumes else floats, self._cell, self.floor, volumes
            )
            del floats
        result = result.transpose(1, 2) if volumes else result
        result = result.to(samples.dtype) if samples.is_floating_point() else result
        if isinstance(inpt, np.ndarray):
            return batch.restore(result, result).numpy()
        return batch.restore(result, result if isinstance(inpt, Image.Image) else inpt)

    @property
    def _cell(self) -> int:
        return max(round(self.window / 5), 1)

    def __prepare_scriptable__(self) -> nn.Module:
        if self.value_range == "auto":
            raise ValueError('TorchScript cannot take value_range="auto". Give (low, high).')
        return _Layer(self._cell, self.floor, self.spatial_dims == 3, list(self.value_range or ()))
