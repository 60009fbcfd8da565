"""Normalise local contrast, as a transform or as a model's first layer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, fx, nn
from torchvision import tv_tensors

from sdg_transforms._core.tensors import no_autocast
from sdg_transforms.transform import Params, SampleTransform


def local_normalize(x: Tensor, cell: int, floor: float, volumes: bool) -> Tensor:
    """Subtract each neighbourhood's mean from (..., C, [D,] H, W), and divide by its contrast.

    A neighbourhood is five cells across, and a `cell` is that many pixels. The contrast is the root
    mean square over all channels, so that a faint colour difference stays faint.
    """
    images = (x if volumes else x.unsqueeze(-3)).unsqueeze(0).flatten(0, -5)
    # Without this offset, rounding errors would show on a flat image of large values.
    corner = images[:, :, :1, :1, :1].detach().nan_to_num(0.0, 0.0, 0.0)
    mean = _enlarged(_cell_means(images - corner, cell, volumes), images, cell)
    centred = (images - corner).sub_(mean)
    del mean
    variance = _cell_means(centred.square(), cell, volumes).mean(1, keepdim=True)
    scale = _enlarged(variance + floor**2, images, cell).rsqrt_()
    return (centred * scale if x.requires_grad else centred.mul_(scale)).reshape(x.shape)


def _cell_means(x: Tensor, cell: int, volumes: bool) -> Tensor:
    """Average (N, C, D, H, W) over the neighbourhood of each cell, and keep every slice."""
    # ONNX gets the last, partial cell wrong if padding counts.
    cells = F.avg_pool2d(x.flatten(1, 2), cell, ceil_mode=True, count_include_pad=False)
    means = F.avg_pool2d(cells, 5, 1, 2, count_include_pad=False).unflatten(1, x.shape[1:3])
    return (_across_slices(x, cell) @ means.flatten(3)).view(means.shape) if volumes else means


def _across_slices(x: Tensor, cell: int) -> Tensor:
    """Build the matrix (D, D) that pools and enlarges the slices of `x`, as its rows are."""
    slices = torch.arange(x.shape[2], device=x.device)
    cells = slices[::cell] // cell
    pooling = F.normalize((slices // cell == cells[:, None]).to(x), 1.0)
    neighbours = F.normalize(((cells - cells[:, None]).abs() <= 2).to(x), 1.0)
    distances = (slices[:, None].to(x) + 0.5) / cell - 0.5 - cells
    return F.normalize((1 - distances.abs()).relu(), 1.0) @ neighbours @ pooling


def _enlarged(means: Tensor, like: Tensor, cell: int) -> Tensor:
    full = F.interpolate(means.flatten(1, 2), scale_factor=float(cell), mode="bilinear")
    height, width = like.shape[-2], like.shape[-1]
    if torch.compiler.is_compiling():  # Negative padding crops too, and exports with a free size.
        full = F.pad(full, [0, width - full.shape[-1], 0, height - full.shape[-2]])
    else:
        full = full[:, :, :height, :width]
    return full.unflatten(1, means.shape[1:3])


@fx.wrap
def _layer(
    x: Tensor, cell: int, floor: float, volumes: bool, bounds: tuple[float, float] | None
) -> Tensor:
    """Normalise a tensor (..., C, [D,] H, W), in a form that scripts, traces and exports."""
    floats = x if x.dtype == torch.float64 else x.float()
    if bounds is not None:
        floats = (floats - bounds[0]).div_(bounds[1] - bounds[0]).clamp_(0, 1)
    elif x.dtype == torch.uint8:
        floats = floats.div_(255)
    elif not x.is_floating_point():
        raise TypeError("In a graph, integers other than uint8 need value_range=(low, high).")
    result = local_normalize(floats, cell, floor, volumes)
    return result.to(x.dtype) if x.is_floating_point() else result


class LocalNormalize(SampleTransform):
    """Normalise each pixel by its local mean and contrast. Use it in training and at test time.

    It takes the place of `Normalize`, has no weights, is not random, and returns floats.

    Args:
        window: The side of a neighbourhood, in pixels or voxels.
        floor: Contrast under this fraction of the value range is not amplified further.
        **inputs: `keys`, `masks`, `value_range` and `spatial_dims`, as in `SampleTransform`. An
            "auto" range differs between a patch and its whole image. Without a range, floats may
            have any scale, and `floor` is in their units.
    """

    # A volume's neighbourhood is a cube, so any axis can serve as the slice axis.
    _known: Mapping[str, Any] = {"slice_axis": -3}

    def __init__(self, window: int = 40, floor: float = 0.01, **inputs: Any) -> None:
        super().__init__(**inputs)
        self.window, self.floor = window, floor

    def forward(self, first: Any, *others: Any) -> Any:
        """Normalise the images among the inputs, and return everything in the same structure."""
        if isinstance(first, fx.Proxy):  # Within a model, stay one node, as torch's layers do.
            tracer: Any = first.tracer
            if name := tracer.path_of_module(self):
                return tracer.create_proxy("call_module", name, (first, *others), {})
            return self._in_graph(first)
        recorded = torch.compiler.is_compiling() or torch.jit.is_tracing()
        usual = isinstance(first, Tensor) and (self.value_range or first.dtype != torch.uint16)
        if recorded and usual and not others and self.value_range != "auto":
            return self._in_graph(first)
        call = self._split([first, *others])
        return call.put_back({x.path: self.transform(x.value, {}) for x in call.samples})

    def transform(self, inpt: Any, params: Params) -> Any:
        if isinstance(inpt, tv_tensors.Mask) or hasattr(inpt, "canvas_size"):
            return inpt
        batch = self._batch(inpt)
        samples, volumes = batch.samples, self.spatial_dims == 3
        if samples.is_cpu and not samples.is_floating_point():
            batch.check()
        with no_autocast(samples.device):
            scaling, floats = batch.scaling(samples), samples
            if self.value_range or samples.dtype != torch.float64:
                floats = scaling.clamped(samples) if self.value_range else scaling.to_float(samples)
            floats = floats.transpose(1, 2).contiguous() if volumes else floats
            result = local_normalize(floats, round(self.window / 5), self.floor, volumes)
            del floats
        result = result.transpose(1, 2) if volumes else result
        result = result.to(samples.dtype) if samples.is_floating_point() else result
        if isinstance(inpt, np.ndarray):
            return batch.restore(result, result).numpy()
        return batch.restore(result, result if isinstance(inpt, Image.Image) else inpt)

    def _in_graph(self, x: Any) -> Tensor:
        if isinstance(self.value_range, str):
            raise ValueError('TorchScript cannot take value_range="auto". Give (low, high).')
        cell = round(self.window / 5)
        return _layer(x, cell, self.floor, self.spatial_dims == 3, self.value_range)

    def __prepare_scriptable__(self) -> nn.Module:
        def layer(x: Tensor) -> Tensor:
            return self._in_graph(x)

        return fx.symbolic_trace(layer)
