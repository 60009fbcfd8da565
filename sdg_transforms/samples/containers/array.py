"""NumPy arrays."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sdg_transforms._core.messages import warn
from sdg_transforms.samples.containers.base import Container

#: An axis of up to this length is taken for channels.
_FEW = 4
#: If both the first and the last axis are longer than this, the channel axis is ambiguous.
_BANDS = 16


class ArrayContainer(Container):
    def holds(self, value: Any) -> bool:
        return isinstance(value, np.ndarray) and value.dtype.kind in "buif" and value.itemsize <= 8

    def shape(self, value: np.ndarray) -> tuple[int, ...]:
        return value.shape

    def dtype(self, value: np.ndarray) -> torch.dtype:
        return getattr(torch, value.dtype.name)

    def to_tensor(self, value: np.ndarray) -> Tensor:
        # torch cannot wrap arrays that have negative strides, are read-only or are byte-swapped.
        if min(value.strides, default=0) < 0 or not (
            value.flags.writeable and value.dtype.isnative
        ):
            value = value.astype(value.dtype.name, order="C")
        return torch.from_numpy(value)

    def from_tensor(self, tensor: Tensor, like: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(tensor.numpy(), like.dtype)

    def copy(self, value: np.ndarray) -> np.ndarray:
        return value.copy()

    def channels_last(self, value: np.ndarray, spatial_dims: int) -> bool:
        """Guess from its shape whether an image array has its channels on the last axis.

        In doubt, a 2D image has them last, and a volume (`spatial_dims=3`) has them first.
        """
        if value.ndim <= spatial_dims:
            return False
        first, middle, last = value.shape[-spatial_dims - 1], *value.shape[-2:]
        if spatial_dims == 3:
            return last <= _FEW < first
        if last <= _FEW or (first == middle and not first <= _FEW < last // _FEW):
            return True
        if middle == last:
            return False
        if min(first, last) > _BANDS:
            warn(
                f"An array {value.shape} is read with its channels on its "
                f"{'last' if last <= first else 'first'} axis, the shorter end. To be sure, pass a "
                "tensor (C, H, W), or set spatial_dims=3 for a volume."
            )
        return last <= first
