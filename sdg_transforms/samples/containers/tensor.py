"""Plain tensors, and torchvision's `tv_tensors`."""

from typing import Any

import torch
from torch import Tensor
from torchvision import tv_tensors

from sdg_transforms.samples.containers.base import Container
from sdg_transforms.samples.roles import Role


class TensorContainer(Container):
    def holds(self, value: Any) -> bool:
        return isinstance(value, Tensor)

    def shape(self, value: Tensor) -> tuple[int, ...]:
        return tuple(self.to_tensor(value).shape)

    def dtype(self, value: Tensor) -> torch.dtype:
        return self.to_tensor(value).dtype

    def to_tensor(self, value: Tensor) -> Tensor:
        return value if type(value) is Tensor else value.as_subclass(Tensor)

    def from_tensor(self, tensor: Tensor, like: Tensor) -> Tensor:
        last = like.ndim == 4 and not like.is_contiguous() and like.stride(1) == 1
        layout = torch.channels_last if last else torch.contiguous_format
        tensor = tensor.contiguous(memory_format=layout)
        return (
            tv_tensors.wrap(tensor, like=like) if isinstance(like, tv_tensors.TVTensor) else tensor
        )

    def copy(self, value: Tensor) -> Tensor:
        return value.clone()

    def declared_role(self, value: Tensor) -> Role | None:
        if isinstance(value, tv_tensors.Image | tv_tensors.Video):
            return Role.SAMPLE
        if isinstance(value, tv_tensors.Mask):
            return Role.MASK
        return Role.COORDINATES if isinstance(value, tv_tensors.TVTensor) else None
