"""The types that a sample can come in: tensors, PIL images and NumPy arrays."""

from typing import Any

from sdg_transforms.samples.containers.array import ArrayContainer
from sdg_transforms.samples.containers.base import Container
from sdg_transforms.samples.containers.pil import PILContainer
from sdg_transforms.samples.containers.tensor import TensorContainer
from sdg_transforms.samples.roles import Role

CONTAINERS: list[Container] = [
    TensorContainer(),
    PILContainer(),
    ArrayContainer(),
]


def find_container(value: Any) -> Container | None:
    for container in CONTAINERS:
        if container.holds(value):
            return container
    return None


def container_of(value: Any) -> Container:
    if (container := find_container(value)) is None:
        raise TypeError(f"Expected a PIL image, a tensor or an array, not {type(value).__name__}.")
    return container


def declared_role(value: Any) -> Role | None:
    container = find_container(value)
    return container.declared_role(value) if container else None
