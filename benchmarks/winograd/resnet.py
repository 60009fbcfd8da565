"""Run a ResNet's 3×3 convolutions on the compiled `wide.c`."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.winograd.layers import compiled, pointers

_plain_forward = nn.Conv2d.forward


class _Map(ctypes.Structure):
    _fields_ = (("values", ctypes.c_void_p), *((name, ctypes.c_long) for name in "nhwc"))


def _maps(*tensors: Tensor) -> list[_Map]:
    return [_Map(x.data_ptr(), *x.shape) for x in tensors]


def _toom_cook(outputs: int, taps: int) -> list[np.ndarray]:
    """Return B, G and A, with which A'(Gw * Bx) correlates the inputs x with the taps w."""
    points = [0.0, 1, -1, 2, -2][: outputs + taps - 2]
    sizes = len(points) + 1, taps, outputs
    b, g, a = (np.vstack([np.vander(points, n, True), np.eye(n)[-1]]) for n in sizes)
    return [np.linalg.inv(b).T, g, a]


@cache
def _library(side: int, stride: int) -> ctypes.CDLL:
    b, g, a = _toom_cook(side, 4 - stride)
    if stride == 2:  # The outer taps meet the even inputs, and the middle one the odd inputs.
        inputs = np.eye(2 * side + 1)
        b, a = np.vstack([b @ inputs[::2], inputs[1::2]]), np.vstack([a, np.eye(side)])
        g = np.vstack([g @ np.eye(3)[::2], *[[0, 1, 0]] * side])
    matrices = {
        name: str(x.round(9).ravel().tolist())[1:-1]
        for name, x in zip("BGA", (b, g, a), strict=True)
    }
    return compiled("wide.c", P=len(b), IN=len(b[0]), OUT=side, STRIDE=stride, **matrices)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, side: int, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        y = x.new_empty(len(x), x.shape[1] // stride, x.shape[2] // stride, len(weight))
        ctx.library = _library(side, stride)
        ctx.library.convolve(*_maps(x, y), *pointers(weight))
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        (x, weight), dy = ctx.saved_tensors, dy.contiguous()
        dx, dw = torch.zeros_like(x), torch.zeros_like(weight)
        ctx.library.convolve_back(*_maps(x, dy), *pointers(weight), *_maps(dx), *pointers(dw))
        return dx, dw, None, None


def convolve(self: nn.Conv2d, x: Tensor) -> Tensor:
    """Compute `nn.Conv2d.forward`, and leave to torch the cases that the compiled one lacks."""
    stride, (count, channels, height, width) = self.stride[0], x.shape
    side = 3 if height % (4 * stride) else 4
    usual = (self.kernel_size, self.padding, self.groups, self.bias) == ((3, 3), (1, 1), 1, None)
    odd = count % 16 or channels % 64 or self.out_channels % 64 or height % (side * stride)
    if odd or not (usual and height == width and x.is_cpu):
        return _plain_forward(self, x)
    x, weight = (y.movedim(1, 3).contiguous() for y in (x, self.weight))
    return _Convolution.apply(x, weight, side, stride).movedim(3, 1)
