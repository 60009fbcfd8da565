"""Flatten a transform's inputs, and give each item a role: sample, mask, coordinates or other."""

from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image
from torch.utils._pytree import (
    MappingKey,
    SequenceKey,
    TreeSpec,
    tree_flatten_with_path,
    tree_unflatten,
)

from sdg_transforms._core.messages import name_some, warn
from sdg_transforms.samples.containers import container_of, declared_role, find_container
from sdg_transforms.samples.finding import CallItem, find_samples, samples_among
from sdg_transforms.samples.kinds.base import InputOptions, SampleKind
from sdg_transforms.samples.masks import covers
from sdg_transforms.samples.naming import Key, describe_path, named_role
from sdg_transforms.samples.roles import Role


class Call:
    """A transform's inputs, flattened into items that each have a role, such as sample or mask.

    `inputs` may be nested tuples, lists and dicts. `kind` says whether the samples (the items to
    augment) are images or audio. `keys` and `masks` name the samples and their masks. Without
    `keys`, `find_samples` guesses the samples. Any other item with a sample's spatial shape also
    counts as a mask.
    """

    def __init__(
        self,
        inputs: Any,
        kind: SampleKind,
        options: InputOptions,
        keys: Sequence[Key] | None = None,
        masks: Sequence[Key] | None = None,
    ) -> None:
        self._kind, self._options = kind, options
        self._structure: TreeSpec | None = None
        self.items, self.roles = [CallItem((), inputs, None)], [Role.SAMPLE]
        if is_lone_sample(inputs):
            return  # A single image or clip needs no search.
        leaves, self._structure = tree_flatten_with_path(inputs, is_leaf=_is_empty_list)
        paths = [tuple(map(_key, path)) for path, _ in leaves]
        self.items = [
            CallItem(path, x, named_role(path, kind))
            for path, (_, x) in zip(paths, leaves, strict=True)
        ]
        marked = self._selected(masks or (), "masks")
        rest = [item for item in self.items if item not in marked]
        if keys:
            samples = samples_among(self._selected(keys, "keys"), kind)
        else:
            samples = find_samples(rest, kind, options)
        if fault := kind.fault(samples[0].value, options):
            raise fault
        self.roles = [
            Role.SAMPLE
            if item in samples
            else Role.MASK
            if item in marked
            else self._other_role(item, samples[0].value)
            for item in self.items
        ]
        self._warn_of_undeclared_volume(samples[0].value)

    def having(self, role: Role) -> list[Any]:
        return [x.value for x, own in zip(self.items, self.roles, strict=True) if own is role]

    def under(self, *names: str) -> list[Any]:
        """Return the items whose innermost dict key is one of `names`."""
        return [item.value for item in self.items if set(item.keys[-1:]) & set(names)]

    def unplaced(self) -> list[str]:
        """Name the items that a crop cannot move, though their keys suggest that it should.

        Their keys say mask, box or keypoint, but their type and shape leave them as `Role.OTHER`.
        """
        places = (
            item.path if find_container(item.value) else item.keys
            for item, role in zip(self.items, self.roles, strict=True)
            if role is Role.OTHER
            and item.named in (Role.MASK, Role.COORDINATES)
            and (find_container(item.value) or isinstance(item.value, int | float))
        )
        return list(dict.fromkeys(map(describe_path, places)))

    def warn_of_shared_parameters(self) -> None:
        """Warn if several samples are in a list under a dict key, as in a Hugging Face batch.

        All would get the same random parameters, whereas each sample of a batch should get its own.
        """
        roles = zip(self.items, self.roles, strict=True)
        if len(listed := [x for x, role in roles if role is Role.SAMPLE and x.is_listed]) > 1:
            warn(
                f"All the samples listed under {listed[0].keys[0]!r} share random parameters. "
                "If they are a batch, as in set_transform, call the transform once for each."
            )

    def has_labels(self) -> bool:
        """Tell whether the call has masks, boxes or keypoints. Empty ones count too."""
        return bool(self.having(Role.MASK) or self.having(Role.COORDINATES)) or any(
            _marks_places(item)
            for item, role in zip(self.items, self.roles, strict=True)
            if role is Role.OTHER
        )

    def map(self, function: Callable[[Any, Role], Any]) -> Any:
        """Call `function(value, role)` on each item, and nest the results like the inputs."""
        results = [function(x.value, role) for x, role in zip(self.items, self.roles, strict=True)]
        return results[0] if self._structure is None else tree_unflatten(results, self._structure)

    def _selected(self, keys: Sequence[Key], option: str) -> list[CallItem]:
        """Find the tensors, arrays and images that `keys` names, and raise if a key names none.

        An int is a position among the inputs, and a string is a dict key at any depth. `option` is
        the argument that the keys came from, "keys" or "masks", for the error message.
        """
        selected = []
        for key in keys:
            under = (
                x for x in self.items if key in (x.path if isinstance(key, str) else x.path[:1])
            )
            if not (held := [item for item in under if find_container(item.value)]):
                items = name_some(describe_path(item.path) for item in self.items)
                raise ValueError(
                    f"{option}= names {key!r}, and the call has no such tensor, array or image: "
                    f"{items}."
                )
            # If the key holds a dict, prefer the entries in it that are named as samples.
            named = [x for x in held if named_role(x.path[-1:], self._kind) is Role.SAMPLE]
            selected += named or held
        return selected

    def _warn_of_undeclared_volume(self, sample: Any) -> None:
        """Warn if a many-channel image has a mask of the very same shape, as a volume would."""
        shape = container_of(sample).shape(sample)
        if self._options.spatial_dims == 2 and len(shape) == 3 and min(shape) > 4:
            masks = filter(lambda x: find_container(x) is not None, self.having(Role.MASK))
            if any(container_of(x).shape(x) == shape for x in masks):
                warn(
                    f"Shape {shape} is read as a 2D image with many channels, and its mask has the "
                    "same shape. If they are volumes, give spatial_dims=3."
                )

    def _other_role(self, item: CallItem, sample: Any) -> Role:
        if (declared := declared_role(item.value)) in (Role.MASK, Role.COORDINATES):
            return declared
        grid = self._kind.grid(sample, self._options)
        if grid is None or not find_container(item.value) or item.named is Role.COORDINATES:
            return Role.OTHER
        count = self._kind.count(sample, self._options)
        return (
            Role.MASK
            if isinstance(item.value, Image.Image) or covers(item.value, grid, count)
            else Role.OTHER
        )


def is_lone_sample(value: Any) -> bool:
    """Tell whether `value` is a single tensor, array or image, and not a mask or box type."""
    container = find_container(value)
    return container is not None and container.declared_role(value) in (None, Role.SAMPLE)


def _marks_places(item: CallItem) -> bool:
    """Guess from its key, type and shape whether an item is a mask, boxes or keypoints."""
    value, container = item.value, find_container(item.value)
    if item.named in (Role.MASK, Role.COORDINATES):  # Pascal VOC's numbers are text.
        digits = isinstance(value, str) and value.isdecimal()
        return digits or container is not None or isinstance(value, int | float | list | tuple)
    if item.named is Role.LABEL:
        return _is_empty_list(value)
    return item.named is None and container is not None and container.shape(value)[1:] == (4,)


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not value


def _key(entry: Any) -> Key:
    if isinstance(entry, SequenceKey):
        return entry.idx
    return entry.key if isinstance(entry, MappingKey) else entry.name
