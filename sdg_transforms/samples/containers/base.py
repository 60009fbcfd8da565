"""What a container provides."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode

from sdg_transforms.samples.roles import Role


class Container(ABC):
    """A type in which users hold samples. The transforms compute on plain tensors alone."""

    @abstractmethod
    def holds(self, value: Any) -> bool:
        """Whether `value` is of this type."""

    @abstractmethod
    def shape(self, value: Any) -> tuple[int, ...]:
        """That of `to_tensor(value)`, without decoding anything."""

    @abstractmethod
    def dtype(self, value: Any) -> torch.dtype:
        """That of `to_tensor(value)`."""

    @abstractmethod
    def to_tensor(self, value: Any) -> Tensor:
        """The values, which may share memory with `value`."""

    @abstractmethod
    def from_tensor(self, tensor: Tensor, like: Any) -> Any:
        """The inverse of `to_tensor`, with the type, layout and metadata of `like`."""

    @abstractmethod
    def copy(self, value: Any) -> Any:
        """An equal value that shares no memory."""

    def channels_last(self, value: Any, spatial_dims: int) -> bool:
        """Whether an image in it has its channels on the last axis."""
        return False

    def slices_last(self, value: Any) -> bool:
        """Whether a volume in it has its slices on the last axis, by its library's custom."""
        return False

    def full_range(self, value: Any) -> tuple[float, float] | None:
        """The values of black and white, where the dtype does not give them."""
        return None

    def declared_role(self, value: Any) -> Role | None:
        """What the type alone says that `value` is. Only images are declared as samples."""
        return None

    def resized_crop(
        self, value: Any, box: list[int], size: list[int], mode: InterpolationMode, antialias: bool
    ) -> Any | None:
        """The container's own crop and resize, if it has one that a tensor cannot stand in for."""
        return None
