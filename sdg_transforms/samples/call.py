"""The items of a call: which are samples, and what each other one is."""

from collections.abc import Callable
from typing import Any

from torch.utils._pytree import tree_flatten, tree_unflatten

from sdg_transforms.samples.containers import declared_role
from sdg_transforms.samples.kinds.base import SampleKind
from sdg_transforms.samples.roles import Role


class Call:
    """The nested tuples, lists and dicts that a transform was given, as a flat list of items."""

    def __init__(self, inputs: Any, kind: SampleKind) -> None:
        self.values, self._structure = tree_flatten(inputs)
        self.roles = [
            Role.SAMPLE if found else declared_role(value) or Role.OTHER
            for value, found in zip(self.values, kind.find(self.values), strict=True)
        ]

    def having(self, *roles: Role) -> list[Any]:
        return [x for x, role in zip(self.values, self.roles, strict=True) if role in roles]

    def map(self, function: Callable[[Any, Role], Any]) -> Any:
        """The inputs in their own structure, with each item through `function`."""
        return tree_unflatten(list(map(function, self.values, self.roles)), self._structure)
