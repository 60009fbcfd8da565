"""Split a call's nested inputs into items, and decide which are the samples to augment.

The rule is: `keys=`; then `tv_tensors` types; then the known dict keys; then the first item that
can be a sample. Values never choose. They can only make a call ambiguous, which is then refused.
"""

import copy
import math
from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from sdg_transforms._core.messages import name_some
from sdg_transforms.inputs.containers import Layout, layout_of, to_tensor
from sdg_transforms.inputs.naming import (
    SAMPLE_KEYS,
    Key,
    Role,
    describe_path,
    is_label_key,
    named_role,
)

#: A function that raises an error that says why a value cannot be a sample.
Validate = Callable[[Any], object]
_IMAGE_TYPES = (tv_tensors.Image, tv_tensors.Video)
_MOST_LABELS = 32
#: Beside a longer item, a shorter one than this is taken for a label and not for sound.
_LEAST_CLIP = 64
_FIX = "Name the samples with keys=, and any masks with masks=."


@dataclass(eq=False)
class Leaf:
    """One value among a call's nested tuples, lists and mappings."""

    path: tuple[Key, ...]
    value: Any
    #: Its indices in the lists that hold it. Samples in different places get different draws.
    place: tuple[int, ...]
    layout: Layout | None
    #: The role that its type or its keys imply, and the role that it gets.
    named: Role | None = None
    role: Role = Role.OTHER


class Call:
    """A transform's inputs, as `leaves` that each have a role. `samples` are those to augment.

    `inspect` allows reading the values of GPU tensors, which makes the GPU wait.
    """

    def __init__(
        self,
        inputs: Any,
        modality: str,
        validate: Validate,
        keys: Sequence[Key] | None = None,
        masks: Sequence[Key] | None = None,
        inspect: bool = True,
    ) -> None:
        self.inputs, self.modality, self._inspect = inputs, modality, inspect
        self.leaves: list[Leaf] = []
        self._collect(inputs, (), ())
        for leaf in self._selected(masks, "masks") if masks else ():
            leaf.named = leaf.role = Role.MASK
        self.samples = self._selected(keys, "keys") if keys else self._find(validate)
        if keys:  # MONAI's users list their label among the keys too.
            unlabelled = [x for x in self.samples if not is_label_key(x.path[-1])]
            self.samples = unlabelled or self.samples
        for leaf in self.samples:
            leaf.role = Role.SAMPLE
            leaf.place = (
                leaf.place[1:]
                if keys and leaf.path[0] in keys and isinstance(inputs, list)
                else leaf.place
            )

    def _collect(self, value: Any, path: tuple[Key, ...], place: tuple[int, ...]) -> None:
        if isinstance(value, Mapping):
            for key, child in value.items():
                self._collect(child, (*path, key), place)
        elif isinstance(value, list | tuple) and value:
            for index, child in enumerate(value):
                self._collect(
                    child, (*path, index), (*place, index) if isinstance(value, list) else place
                )
        else:
            leaf, keys = (
                Leaf(path, value, place, layout_of(value)),
                [x for x in path if isinstance(x, str)],
            )
            leaf.named = named_role(tuple(keys), self.modality) if keys else None
            if isinstance(value, tv_tensors.TVTensor) and not isinstance(value, _IMAGE_TYPES):
                is_mask = isinstance(value, tv_tensors.Mask)
                leaf.named = leaf.role = Role.MASK if is_mask else Role.COORDINATES
            self.leaves.append(leaf)

    def _selected(self, keys: Sequence[Key], option: str) -> list[Leaf]:
        """Find the arrays that `keys` names: positions in the call, or dict keys at any depth."""
        selected = []
        for key in keys:
            depth = None if isinstance(key, str) else 1
            if not (held := [x for x in self.leaves if x.layout and key in x.path[:depth]]):
                raise ValueError(
                    f"{option}= names {key!r}, and the call has no such tensor, array or image: "
                    f"{name_some(describe_path(x.path) for x in self.leaves)}."
                )
            # If the key holds a dict, prefer the entries in it that are named as samples.
            selected += [x for x in held if x.path[-1] in SAMPLE_KEYS[self.modality]] or held
        return selected

    def _find(self, validate: Validate) -> list[Leaf]:
        arrays = [x for x in self.leaves if x.layout and x.named in (None, Role.SAMPLE, Role.COPY)]
        free = [x for x in arrays if x.named is not Role.COPY] or arrays
        if not free:
            types = ", ".join(sorted({type(x.value).__name__ for x in self.leaves})) or "nothing"
            noun = "image" if self.modality == "image" else "waveform"
            raise TypeError(
                f"Found no {noun} in the input ({types}). Pass one, or name it with keys=."
            )
        if len(arrays) == 1:
            return arrays
        known = [x for x in free if x.named or isinstance(x.value, _IMAGE_TYPES)]
        if not known:
            return [self._first(free, validate)]
        unnamed = [x for x in known if not (x.named or x.place) and self.modality == "image"]
        masks = [x for x in unnamed if len(known) > 1 and self._looks_like_mask(x)]
        copies = [x for x in arrays if x not in free and not self._looks_like_mask(x)]
        if copies or 0 < len(masks) < len(known):
            raise _ambiguous(known + copies)
        return known

    def _first(self, free: list[Leaf], validate: Validate) -> Leaf:
        """Return the first item that can be a sample, unless another has as good a claim."""
        audio, faults = self.modality == "audio", {}
        sizes = {x: math.prod(x.layout[0]) for x in free if x.layout}
        for leaf in [x for x in free if not audio or sizes[x] >= _LEAST_CLIP] or free:
            try:
                validate(leaf.value)
                break
            except (TypeError, ValueError) as fault:
                faults[leaf] = fault
        else:
            raise faults[max(faults, key=sizes.__getitem__)]
        assert leaf.layout
        (shape, dtype), later = leaf.layout, free[free.index(leaf) + 1 :]
        extent = _LEAST_CLIP if audio else math.prod(sorted(shape)[-2:])
        for skipped, error in faults.items():  # Perhaps the image itself, in a wrong layout.
            assert skipped.layout
            if (
                not audio
                and sizes[skipped] >= extent
                and skipped.layout[1] not in (torch.bool, torch.int64)
            ):
                raise type(error)(f"{error} If {describe_path(skipped.path)} is a label: {_FIX}")
        rivals = [x for x in later if sizes[x] >= extent and not self._looks_like_mask(x)]
        if audio:
            rivals = [x for x in rivals if _is_sound(x, dtype)]
        twins = [
            x
            for x in rivals
            if x.layout
            and x.layout[1] == dtype
            and _is_colour(x) == _is_colour(leaf)
            and len(x.layout[0]) == len(shape)
        ]
        # A grey image may well come with one soft mask, but hardly with several, or in a list.
        batch = len(twins) > 1 or (twins and (leaf.place or _is_colour(leaf)))
        if rivals and (audio or batch or self._looks_like_mask(leaf)):
            raise _ambiguous([leaf, *rivals])
        return leaf

    def _looks_like_mask(self, leaf: Leaf) -> bool:
        """Tell whether an item has few values, or few tones after JPEG compression or resizing."""
        tensor = to_tensor(leaf.value)
        if tensor.dtype in (torch.bool, torch.int64) or not (tensor.is_cpu or self._inspect):
            return True
        flat = tensor.detach().flatten()
        some = flat[:: len(flat) // 1024 | 1].cpu().double().nan_to_num().numpy()
        if len(np.unique(some)) <= min(_MOST_LABELS, max(len(some) // 8, 2)):
            return True
        tones = np.sort(np.histogram(some, _MOST_LABELS)[0])
        return self.modality == "image" and tones[-6:].sum() > 0.93 * len(some)

    def find_masks(self, grid: tuple[int, ...], count: int) -> bool:
        """Mark as masks the items that cover `count` images of the spatial shape `grid`.

        Return whether the call has any masks, boxes or keypoints, even empty or plain ones.
        """
        labelled = False
        for leaf in self.leaves:
            if leaf.role is Role.OTHER and leaf.layout and leaf.named is not Role.COORDINATES:
                shape, dims = leaf.layout[0], len(grid)
                covers = grid in (shape[-dims:], shape[-dims - 1 : -1]) and (
                    count == 1 or len(shape) > dims
                )
                if covers or isinstance(leaf.value, Image.Image):
                    leaf.role = Role.MASK
            if leaf.role is not Role.SAMPLE:
                labelled = labelled or leaf.role is not Role.OTHER or marks_places(leaf)
        return labelled

    def replaced(
        self, new: dict[tuple[Key, ...], Any], path: tuple[Key, ...] = (), value: Any = None
    ) -> Any:
        """Return the inputs in their own structure, with the `new` values at their paths."""
        value = value if path else self.inputs
        if path in new:
            return new[path]
        if isinstance(value, Mapping):
            result = copy.copy(value) if isinstance(value, dict | UserDict) else {}
            for key, child in value.items():
                result[key] = self.replaced(new, (*path, key), child)
            return result
        if not isinstance(value, list | tuple):
            return value
        children = [self.replaced(new, (*path, index), x) for index, x in enumerate(value)]
        return type(value)(*children) if hasattr(value, "_fields") else type(value)(children)


def marks_places(leaf: Leaf) -> bool:
    """Tell from its key and shape whether a plain item is a mask, boxes or keypoints."""
    value = leaf.value
    if leaf.named in (Role.MASK, Role.COORDINATES):  # Pascal VOC's numbers are text.
        digits = isinstance(value, str) and value.isdecimal()
        return digits or bool(leaf.layout) or isinstance(value, int | float | list | tuple)
    if leaf.named is Role.LABEL:
        return isinstance(value, list | tuple)
    return leaf.named is None and leaf.layout is not None and leaf.layout[0][1:] == (4,)


def _is_sound(leaf: Leaf, dtype: torch.dtype) -> bool:
    """Tell a second waveform, beside one of `dtype`, from frame labels and from a spectrogram."""
    assert leaf.layout
    (*_, rows, length), own = (1, *leaf.layout[0]), leaf.layout[1]
    return (own.is_floating_point or own == dtype) and length > _LEAST_CLIP * rows


def _is_colour(leaf: Leaf) -> bool:
    return bool(leaf.layout and 3 in (*leaf.layout[0][-3:-2], *leaf.layout[0][2:][-1:]))


def _ambiguous(leaves: list[Leaf]) -> ValueError:
    items = name_some(describe_path(x.path) for x in leaves)
    return ValueError(
        f"Cannot tell which of the items {items} to augment. {_FIX} For separate samples, call "
        "the transform once for each."
    )
