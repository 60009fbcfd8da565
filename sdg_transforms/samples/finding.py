"""Telling a call's samples from its labels, where nobody has said which they are.

Types decide first, then the usual key names, then whether the values could be labels, and then
shapes. Whatever stays in doubt gets a warning.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from sdg_transforms._core.messages import name_some, warn
from sdg_transforms.samples.containers import container_of, declared_role, find_container
from sdg_transforms.samples.kinds.base import InputOptions, SampleKind
from sdg_transforms.samples.naming import Key, describe_path
from sdg_transforms.samples.roles import Role
from sdg_transforms.samples.values import has_few_values


@dataclass(frozen=True, eq=False)
class CallItem:
    """One leaf of a call."""

    path: tuple[Key, ...]
    value: Any
    #: What its keys say that it is.
    named: Role | None

    @property
    def keys(self) -> list[str]:
        return [key for key in self.path if isinstance(key, str)]

    @property
    def size(self) -> int:
        return math.prod(container_of(self.value).shape(self.value))


class _Rank(NamedTuple):
    """The greater, the more like a sample."""

    #: It has too many values to be a map of labels.
    varied: bool
    likelihood: tuple[int, ...]

    @property
    def colour(self) -> bool:
        return bool(self.likelihood[0])


def find_samples(items: list[CallItem], kind: SampleKind, options: InputOptions) -> list[CallItem]:
    free = [
        item
        for item in items
        if _is_declared(item.value)
        or (
            find_container(item.value)
            and {declared_role(item.value), item.named} <= {None, Role.SAMPLE}
        )
    ]
    fitting = [item for item in free if not kind.fault(item.value, options)]
    # A faulty item under one of the usual keys is reported, and not passed over.
    sure = [
        item
        for item in free
        if _is_declared(item.value)
        or set(item.path[-1:]) & set(kind.keys)
        or (item.named and item in fitting)
    ]
    if not sure and not fitting:
        largest = max(free, key=lambda item: item.size, default=None)
        raise (largest and kind.fault(largest.value, options)) or _nothing_found(items, kind)
    if not sure and len(fitting) == 1:
        return fitting
    # Beside a known sample, a bare tensor is a label, as in torchvision. A PIL image may be either.
    rivals = [x for x in fitting if x not in sure and (declared_role(x.value) or not sure)]
    ranks = {item: _rank(item.value, kind, options) for item in rivals}
    doubtful: list[CallItem] = []
    if sure:
        chosen = sure + [item for item, rank in ranks.items() if rank.varied and rank.colour]
    else:
        chosen, doubtful = _likeliest(ranks)
    doubtful += [
        x
        for x, rank in ranks.items()
        if x not in chosen and declared_role(x.value) and (rank.varied or rank.colour)
    ]
    if doubtful:
        taken, candidates = (
            name_some(describe_path(x.path) for x in items if x in group)
            for group in (chosen, chosen + doubtful)
        )
        warn(
            f"Each of the items {candidates} could be {kind.plural} to augment, and {taken} was "
            "taken. Say which with keys=."
        )
    return [item for item in items if item in chosen]


def _likeliest(ranks: dict[CallItem, _Rank]) -> tuple[list[CallItem], list[CallItem]]:
    """The chosen items, and those in doubt. Equal PIL images all count, but one tensor does."""
    best = [item for item, rank in ranks.items() if rank == max(ranks.values())]
    pictures = [item for item in best if declared_role(item.value)]
    chosen = pictures or [max(best, key=lambda item: item.size)]
    # Two grey pictures could be an image and its mask.
    greys = len(pictures) > 1 and not ranks[pictures[0]].colour
    return chosen, [item for item in best if greys or item not in chosen]


def _rank(value: Any, kind: SampleKind, options: InputOptions) -> _Rank:
    palette = getattr(value, "mode", None) == "P"
    few = palette or has_few_values(container_of(value).to_tensor(value))
    return _Rank(not few, kind.likelihood(value, options))


def _is_declared(value: Any) -> bool:
    """A PIL image may be a mask, but a `tv_tensors.Image` is none."""
    return isinstance(value, Tensor) and declared_role(value) is Role.SAMPLE


def _nothing_found(items: list[CallItem], kind: SampleKind) -> TypeError:
    types = ", ".join(sorted({type(item.value).__name__ for item in items})) or "nothing"
    return TypeError(
        f"Found no {kind.singular} in the input ({types}). Pass one, or say where it is with keys=."
    )
