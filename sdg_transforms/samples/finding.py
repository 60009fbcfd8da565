"""Decide which of a call's items are samples to augment, and which are labels.

The evidence, in order: an item's type, its key, its number of distinct values, and its shape. An
ambiguous choice gets a warning.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from PIL import Image
from torch import Tensor

from sdg_transforms._core.messages import name_some, warn
from sdg_transforms.samples.containers import container_of, declared_role, find_container
from sdg_transforms.samples.kinds.base import InputOptions, SampleKind
from sdg_transforms.samples.naming import Key, describe_path, label_word
from sdg_transforms.samples.roles import Role
from sdg_transforms.samples.values import has_few_tones, has_few_values


@dataclass(frozen=True, eq=False)
class CallItem:
    """One value in a call's nested tuples, lists and dicts."""

    path: tuple[Key, ...]
    value: Any
    #: The role that its keys suggest.
    named: Role | None

    @property
    def keys(self) -> list[str]:
        return [key for key in self.path if isinstance(key, str)]

    @property
    def size(self) -> int:
        return math.prod(container_of(self.value).shape(self.value))

    @property
    def tensor(self) -> Tensor:
        return container_of(self.value).to_tensor(self.value)

    @property
    def is_listed(self) -> bool:
        """Whether the item is in a list under a dict key, as in a Hugging Face batch."""
        return any(isinstance(a, str) and isinstance(b, int) for a, b in pairwise(self.path))


class _Rank(NamedTuple):
    """A sort key for how much an item looks like an image or clip, and not like a label."""

    #: Whether it has too many distinct values to be a mask.
    varied: bool
    likelihood: tuple[int, ...]

    @property
    def colour(self) -> bool:
        return bool(self.likelihood[0])


def find_samples(items: list[CallItem], kind: SampleKind, options: InputOptions) -> list[CallItem]:
    """Guess which of a transform's input `items` to augment, when no `keys=` were given.

    `kind` says whether to look for images or audio. Warn if the choice is ambiguous, and raise if
    there is no candidate.
    """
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
    if len(fitting) > 1 and kind.has_masks:
        labels = set(fitting) - set(_without_named_labels(fitting))
        free, fitting = ([x for x in group if x not in labels] for group in (free, fitting))
    # An invalid item under a key such as "image" is kept, so that it raises an error later.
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
    # Next to a known sample, a plain tensor is a label, as in torchvision. PIL is ambiguous.
    rivals = [x for x in fitting if x not in sure and (declared_role(x.value) or not sure)]
    ranks = {item: _rank(item.value, kind, options) for item in rivals}
    doubtful: list[CallItem] = []
    if sure:
        chosen = sure + [item for item, rank in ranks.items() if rank.varied and rank.colour]
    else:
        chosen, doubtful = _likeliest(ranks)
        # The image usually comes first, so warn on skipping an earlier item that is not mask-like.
        passed = rivals[: rivals.index(chosen[0])] if kind.has_masks else []
        doubtful += [x for x in passed if ranks[x].varied or ranks[x].colour or _is_blank(x)]
    doubtful += [
        x
        for x, rank in ranks.items()
        if x not in chosen and declared_role(x.value) and (rank.varied or rank.colour)
    ]
    if len(chosen) > 1:
        masks = _possible_masks(chosen, kind)
        # A grey `gt_image` may be a clean copy of the image, or an instance mask with many ids.
        doubtful += [
            x for x in chosen if label_word(x.path) and not kind.likelihood(x.value, options)[0]
        ]
        doubtful += masks + [x for x in chosen if not x.named and isinstance(x.value, Image.Image)]
        chosen = [item for item in chosen if item not in masks]
    if doubtful:
        taken, candidates = (
            name_some(describe_path(x.path) for x in items if x in group)
            for group in (chosen, chosen + doubtful)
        )
        warn(
            f"Each of the items {candidates} could be {kind.plural} to augment, and {taken} was "
            "taken. Name the samples with keys=, and any masks with masks=."
        )
    return [item for item in items if item in chosen]


def samples_among(named: list[CallItem], kind: SampleKind) -> list[CallItem]:
    """Choose the items to augment from `named`, those that the user's `keys=` selected.

    Items whose keys say that they are labels, such as `mask_image`, are dropped, unless none would
    remain. An item that only looks like a mask is kept, with a warning.
    """
    if len(named) == 1 or not kind.has_masks:
        return named
    samples = _without_named_labels(named)
    if len(samples) > 1 and (masks := _possible_masks(samples, kind)):
        warn(
            f"{name_some(describe_path(x.path) for x in masks)} looks like a mask, and is "
            "augmented because keys= names it. If it is one, move it to masks=."
        )
    return samples


def _likeliest(ranks: dict[CallItem, _Rank]) -> tuple[list[CallItem], list[CallItem]]:
    """Choose what to augment among the items of the highest rank. Return (chosen, passed over).

    All PIL images among them are chosen or, if there is none, the largest item.
    """
    best = [item for item, rank in ranks.items() if rank == max(ranks.values())]
    pictures = [item for item in best if declared_role(item.value)]
    chosen = pictures or [max(best, key=lambda item: item.size)]
    return chosen, [item for item in best if item not in chosen]


def _without_named_labels(items: list[CallItem]) -> list[CallItem]:
    """Drop the items whose keys mention a label, unless no other item would remain.

    `mask_image` is always a mask. `gt_image` or `target` is a mask only if it has few values:
    it may also be a clean copy of the image.
    """
    samples = [
        item
        for item in items
        if (word := label_word(item.path)) is None
        or (word is Role.LABEL and not has_few_values(item.tensor))
    ]
    return samples or items


def _possible_masks(chosen: list[CallItem], kind: SampleKind) -> list[CallItem]:
    """Return the items that look like masks, unless all do. GPU tensors are not inspected."""
    if not kind.has_masks:
        return []
    masks = [
        item
        for item in chosen
        if not (item.is_listed or set(item.path[-1:]) & set(kind.keys))
        and (tensor := item.tensor).is_cpu
        and has_few_tones(tensor)
    ]
    return masks if len(masks) < len(chosen) else []


def _rank(value: Any, kind: SampleKind, options: InputOptions) -> _Rank:
    palette = getattr(value, "mode", None) == "P"
    few = palette or has_few_values(container_of(value).to_tensor(value))
    return _Rank(not few, kind.likelihood(value, options))


def _is_blank(item: CallItem) -> bool:
    return bool((tensor := item.tensor).eq(tensor.flatten()[0]).all())


def _is_declared(value: Any) -> bool:
    """Tell whether `value` is a `tv_tensors` image or video. A PIL image may well be a mask."""
    return isinstance(value, Tensor) and declared_role(value) is Role.SAMPLE


def _nothing_found(items: list[CallItem], kind: SampleKind) -> TypeError:
    types = ", ".join(sorted({type(item.value).__name__ for item in items})) or "nothing"
    return TypeError(
        f"Found no {kind.singular} in the input ({types}). Pass one, or say where it is with keys=."
    )
