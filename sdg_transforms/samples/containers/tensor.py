"""Plain tensors and their subclasses, such as torchvision's `tv_tensors` and MONAI's."""

import copy
from typing import Any

import torch
from torch import Tensor
from torchvision import tv_tensors

from sdg_transforms.samples.containers.base import Container
from sdg_transforms.samples.roles import Role


def _is_torchs_own(value: Tensor) -> bool:
    """Tell whether the type is torch's own (tensor, parameter, fake tensor), not a library's."""
    return type(value) is Tensor or type(value).__module__.startswith("torch.")


class TensorContainer(Container):
    def holds(self, value: Any) -> bool:
        return isinstance(value, Tensor)

    def shape(self, value: Tensor) -> tuple[int, ...]:
        return tuple(self.to_tensor(value).shape)

    def dtype(self, value: Tensor) -> torch.dtype:
        return self.to_tensor(value).dtype

    def to_tensor(self, value: Tensor) -> Tensor:
        return value if _is_torchs_own(value) else value.as_subclass(Tensor)

    def from_tensor(self, tensor: Tensor, like: Tensor) -> Tensor:
        last = like.ndim == 4 and not like.is_contiguous() and like.stride(1) == 1
        layout = torch.channels_last if last else torch.contiguous_format
        tensor = tensor.contiguous(memory_format=layout)
        if _is_torchs_own(like):
            return tensor
        if isinstance(like, tv_tensors.TVTensor):
            return tv_tensors.wrap(tensor, like=like)
        result = tensor.as_subclass(type(like))
        vars(result).update(copy.deepcopy(vars(like)))
        return result

    def copy(self, value: Tensor) -> Tensor:
        return self.from_tensor(self.to_tensor(value).clone(), value)

    def declared_role(self, value: Tensor) -> Role | None:
        if type(value) is Tensor:
            return None
        if isinstance(value, tv_tensors.Image | tv_tensors.Video):
            return Role.SAMPLE
        if isinstance(value, tv_tensors.Mask):
            return Role.MASK
        return Role.COORDINATES if isinstance(value, tv_tensors.TVTensor) else None
