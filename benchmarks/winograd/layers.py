"""Compile `layers.c`, and wrap its layers for autograd. Maps here are (N, H, W, C)."""

import ctypes
import subprocess
import tempfile
from ctypes import c_long, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

_G = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
#: Takes a 3×3 filter to its 6×6 Winograd form.
_FILTER = torch.kron(_G, _G)


class _Map(ctypes.Structure):
    _fields_ = (("values", c_void_p), ("channels", c_long), ("shift", c_long))


class _Shape(ctypes.Structure):
    _fields_ = tuple((name, c_long) for name in ("count", "height", "width"))


@cache
def compiled(name: str, **macros: object) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name(name), f"{folder}/layers.so"
        flags = ["-O2", "-march=native", "-fno-strict-aliasing", "-fno-ivopts", "-shared", "-fPIC"]
        flags += [f"-D{macro}={value}" for macro, value in macros.items()]
        subprocess.run(["gcc", *flags, source, "-o", built, "-lm"], check=True)
        return ctypes.CDLL(built)


def _library(*maps: Tensor | None) -> ctypes.CDLL:
    """Compile for the widest vectors that the processor has and the maps' channels fill."""
    narrow = any(x.shape[3] % 16 for x in maps if x is not None)
    return compiled("layers.c", V=8 if narrow or not torch.cpu._is_avx512_supported() else 16)


def _map(x: Tensor | None, shift: int = 0) -> _Map:
    return _Map() if x is None else _Map(x.data_ptr(), x.shape[3], shift)


def pointers(*tensors: Tensor) -> list[c_void_p]:
    return [c_void_p(x.data_ptr()) for x in tensors]


class Convolution(torch.autograd.Function):
    """Convolve `x`, joined to any `low` at twice its size, with a 3×3 `weight` and zero padding."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, low: Tensor | None, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, low, weight)
        ctx.shape, y = _Shape(*x.shape[:3]), x.new_empty(*x.shape[:3], len(weight))
        u = _FILTER @ weight.permute(2, 3, 1, 0).reshape(9, -1)
        _library(x, low, y).convolve(ctx.shape, _map(x), _map(low, 1), _map(y), *pointers(u))
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, low, weight = ctx.saved_tensors
        u, dy = _FILTER @ weight.permute(2, 3, 0, 1).reshape(9, -1), dy.contiguous()
        dx = torch.zeros_like(x) if ctx.needs_input_grad[0] else None
        dlow, du = None if low is None else torch.zeros_like(low), torch.zeros_like(u)
        given = _map(x), _map(low, 1), _map(dy), *pointers(u)
        _library(x, low, dy).convolve_back(
            ctx.shape, *given, _map(dx), _map(dlow, 1), *pointers(du)
        )
        return dx, dlow, (_FILTER.T @ du).view(3, 3, *weight.shape[:2]).permute(2, 3, 0, 1)


class NormalisedReLU(torch.autograd.Function):
    """Normalise `y` in `groups` of samples and rectify it. Also return the means and variances."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, scale: Tensor, shift: Tensor, groups: int) -> Any:
        z, moments = torch.empty_like(y), y.new_empty(groups, 2, len(scale))
        ctx.sizes = [c_long(n) for n in (groups, y.numel() // groups // len(scale), len(scale))]
        _library(y).normalise(*ctx.sizes, *pointers(y, scale, shift, z, moments))
        ctx.save_for_backward(y, scale, shift, moments)
        ctx.mark_non_differentiable(moments)
        return z, moments

    @staticmethod
    def backward(ctx: Any, dz: Tensor, _: Tensor) -> Any:
        y, scale, shift, moments = ctx.saved_tensors
        dz, dy, both = dz.contiguous(), torch.empty_like(y), y.new_zeros(2, len(scale))
        _library(y).normalise_back(*ctx.sizes, *pointers(y, scale, shift, dz, moments, dy, both))
        return dy, *both, None
