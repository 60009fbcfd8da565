"""The interface that hides whether an input is a tensor, a PIL image or a NumPy array."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from sdg_transforms.samples.roles import Role


class Container(ABC):
    """Converts one input type, such as PIL images or NumPy arrays, to plain tensors and back."""

    @abstractmethod
    def holds(self, value: Any) -> bool:
        """Tell whether this container handles the type of `value`."""

    @abstractmethod
    def shape(self, value: Any) -> tuple[int, ...]:
        """Return the shape of `to_tensor(value)`, without decoding anything."""

    @abstractmethod
    def dtype(self, value: Any) -> torch.dtype:
        """Return the dtype of `to_tensor(value)`."""

    @abstractmethod
    def to_tensor(self, value: Any) -> Tensor:
        """Return the values as a tensor, which may share memory with `value`."""

    @abstractmethod
    def from_tensor(self, tensor: Tensor, like: Any) -> Any:
        """Convert `tensor` back to the type, layout and metadata of the original input, `like`."""

    @abstractmethod
    def copy(self, value: Any) -> Any:
        """Return an equal value that shares no memory."""

    def channels_last(self, value: Any, spatial_dims: int) -> bool:
        """Tell whether the image `value` has its channels on the last axis."""
        return False

    def full_range(self, value: Any) -> tuple[float, float] | None:
        """Return the values of black and white, or None if the dtype determines them."""
        return None

    def declared_role(self, value: Any) -> Role | None:
        """Return the role that the type of `value` implies, as `tv_tensors.Mask` does, or None."""
        return None
