"""Split a call's nested inputs into items, and decide which are the samples to augment.

The rule is: `keys=`; then `tv_tensors` types; then the known dict keys; then the first item that
can be a sample. Values never choose. They can only make a call ambiguous, which is then refused.
"""

import copy
import math
import re
from collections import UserDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from sdg_transforms._core.messages import name_some
from sdg_transforms.inputs.containers import layout_of, to_tensor

#: A dict key or a position.
Key = str | int
_IMAGE_TYPES = (tv_tensors.Image, tv_tensors.Video)
_LABEL_DTYPES = (torch.bool, torch.int64)
_MOST_LABELS = 32
#: Beside a longer item, a shorter one than this is taken for a label and not for sound.
_LEAST_CLIP = 64
_FIX = 'Give the transform keys= for samples, as in keys=0 or keys="scan", and masks= for masks.'
_ARRAYS = "Turn a list of numbers into an array, and any other container into a tuple or a dict."


class Role(Enum):
    SAMPLE = "sample"
    MASK = "mask"
    #: Boxes or keypoints.
    COORDINATES = "coordinates"
    #: Named as a label: a mask if it has the sample's spatial shape, and otherwise a class.
    LABEL = "label"
    #: Named like `gt_image`: a mask, or a clean copy of the image.
    COPY = "copy"
    #: A class label, an id, or anything else that passes through.
    OTHER = "other"


#: The usual dict keys of a sample.
SAMPLE_KEYS = {
    "image": ("image", "img", "pixel_values", "images", "imgs"),
    "audio": ("waveform", "audio", "input_values", "wav", "speech", "array", "samples"),
}
_WORDS = {
    "mask masks seg segs segmentation segmentations": Role.MASK,
    "label labels target targets gt annotation annotations "
    "instance instances heatmap heatmaps weight weights": Role.LABEL,
    "box boxes bbox bboxes bndbox obb rois polygon polygons landmark kps pts coords corners "
    "keypoint keypoints kpts joints landmarks points xmin xmax ymin ymax": Role.COORDINATES,
    "mel spectrogram spec features meta depth "
    "id ids size sizes shape length lengths len rate": Role.OTHER,
}
_ROLES = {word: role for words, role in _WORDS.items() for word in words.split()}
#: Label words that may also name a clean copy of the image, as in `gt_image`.
_COPY_WORDS = {"gt", "target", "targets"}
#: Words that make a key no label of places, as in `attention_mask` and `num_boxes`.
_NO_PLACE_WORDS = {"attention", "padding", "pad", "num"}


@lru_cache(maxsize=1024)
def named_role(path: tuple[Key, ...], modality: str) -> Role | None:
    """Return the role of the keys' innermost known word, or None. `mask_image` is a label."""
    keys = [key for key in path if isinstance(key, str)]
    known = _ROLES | dict.fromkeys(SAMPLE_KEYS[modality], Role.SAMPLE)
    words = [x for key in keys for x in ([key] if key in known else _words(key))]
    if keys and _NO_PLACE_WORDS.intersection(_words(keys[-1])):
        return Role.OTHER
    roles = [known[word] for word in words if word in known]
    if modality == "image" and roles[-1:] == [Role.SAMPLE] and {Role.MASK, Role.LABEL} & set(roles):
        return Role.COPY if _COPY_WORDS.intersection(words) else Role.MASK
    return roles[-1] if roles else None


def is_label_key(key: Key) -> bool:
    """Tell whether a key surely names a mask or a label, and not a clean copy of the image."""
    words = set(_words(key)) - _COPY_WORDS if isinstance(key, str) else ()
    return any(_ROLES.get(word) in (Role.MASK, Role.LABEL) for word in words)


def _words(key: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", key)]


@dataclass(eq=False)
class Leaf:
    """One value among a call's nested tuples, lists and mappings."""

    path: tuple[Key, ...]
    value: Any
    #: Its indices in the lists that hold it. Samples in different places get different draws.
    place: tuple[int, ...]
    #: Its shape and dtype as a tensor. A list of numbers has a shape, but only arrays have a dtype.
    shape: tuple[int, ...]
    dtype: torch.dtype | None
    #: The role that its type or its keys imply, and the role that it gets.
    named: Role | None = None
    role: Role = Role.OTHER
    #: The sample as a batch, if it was arranged as one to see whether it can be a sample.
    batch: Any = None


class Call:
    """A transform's inputs, as `leaves` that each have a role. `samples` are those to augment.

    `arrange` makes a batch of a value, or raises an error that says why it cannot be a sample.
    `inspect` allows reading the values of GPU tensors, which makes the GPU wait.
    """

    def __init__(
        self,
        inputs: Any,
        modality: str,
        arrange: Callable[[Any], Any],
        keys: Any,
        masks: Any,
        inspect: bool,
    ) -> None:
        self.inputs, self._modality, self._inspect = inputs, modality, inspect
        self.leaves, self.by_keys = list[Leaf](), bool(keys)
        self._collect(inputs, (), ())
        for leaf in self._selected(masks, "masks") if masks else ():
            leaf.named = leaf.role = Role.MASK
        if keys:  # MONAI's users list their label among the keys too.
            named = self._selected(keys, "keys")
            self.samples = [x for x in named if not is_label_key(x.path[-1])] or named
        else:
            self.samples = self._find(arrange)
        for leaf in self.samples:
            leaf.role = Role.SAMPLE
            if keys and leaf.path[0] in keys and isinstance(inputs, list):
                leaf.place = leaf.place[1:]  # Positions that are named together share a draw.

    def _collect(self, value: Any, path: tuple[Key, ...], place: tuple[int, ...]) -> None:
        if isinstance(value, Mapping):
            for key, child in value.items():
                self._collect(child, (*path, key), place)
        elif isinstance(value, list | tuple) and not all(isinstance(x, Real) for x in value):
            # Tuples side by side are a batch, as `tuple(zip(*samples))` collates it.
            tuples = len(path) == 1 and {type(self.inputs), *map(type, self.inputs)} == {tuple}
            for n, child in enumerate(value):
                own = (*place, n) if tuples or isinstance(value, list) else place
                self._collect(child, (*path, n), own)
        else:
            shape = (len(value),) if isinstance(value, list | tuple) else ()
            self.leaves.append(leaf := Leaf(path, value, place, *layout_of(value) or (shape, None)))
            if isinstance(value, tv_tensors.TVTensor) and not isinstance(value, _IMAGE_TYPES):
                is_mask = isinstance(value, tv_tensors.Mask)
                leaf.named = leaf.role = Role.MASK if is_mask else Role.COORDINATES
            elif str in map(type, path):
                leaf.named = named_role(path, self._modality)

    def _selected(self, keys: Sequence[Key], option: str) -> list[Leaf]:
        """Find the arrays that `keys` names: positions in the call, or dict keys at any depth."""
        selected = []
        for key in keys:
            depth = None if isinstance(key, str) else 1
            if not (held := [x for x in self.leaves if x.dtype and key in x.path[:depth]]):
                fault = f"no tensor, array or image has that key among {listed(self.leaves)}"
                raise ValueError(f"{option}= names {key!r}, and {fault}. {_ARRAYS}")
            # If the key holds a dict, prefer the entries in it that are named as samples.
            selected += [x for x in held if x.path[-1] in SAMPLE_KEYS[self._modality]] or held
        return selected

    def _find(self, arrange: Callable[[Any], Any]) -> list[Leaf]:
        groups: tuple[list[Leaf], ...] = [], [], [], []
        known, unknown, copies, vague = groups
        for leaf in self.leaves:
            if leaf.dtype and leaf.named in (None, Role.SAMPLE):
                typed, large = isinstance(leaf.value, _IMAGE_TYPES), self._is_large(leaf)
                exact = not set(leaf.path).isdisjoint(SAMPLE_KEYS[self._modality])
                vague += [leaf] if leaf.named and large and not (typed or exact) else []
                declared = typed or (leaf.named and (exact or large))
                (known if declared else unknown).append(leaf)
            elif leaf.dtype and leaf.named is Role.COPY:
                copies.append(leaf)
        if not any(groups):
            types = ", ".join(sorted({type(x.value).__name__ for x in self.leaves})) or "nothing"
            noun = "image" if self._modality == "image" else "waveform (spectrograms are none)"
            raise TypeError(f"Found no {noun} in the input ({types}). {_ARRAYS} Or use keys=.")
        firsts = [self._first(unknown, arrange)] if len(unknown) > 1 and not known else unknown
        samples = known or firsts or copies
        if len(known + copies + firsts) == 1:
            return samples
        doubtful = [x for x in copies if x not in samples and not self._looks_like_mask(x)]
        # `ToImage` gives a mask the type of an image too, and `clean_audio` may be a target.
        bare = [x for x in known if not (x.named or x.place)]
        plain = [x for x in unknown if bare + vague and self._is_large(x)]
        rivals = known + [x for x in plain if not self._looks_like_mask(x)]
        masks = [x for x in bare if len(rivals) > 1 and self._looks_like_mask(x)]
        keys = {tuple(key for key in x.path if isinstance(key, str)) for x in rivals}
        if doubtful or 0 < len(masks) < len(rivals) or (vague and len(keys) > 1):
            raise _ambiguous((rivals or samples) + doubtful)
        return samples

    def _is_large(self, leaf: Leaf) -> bool:
        if self._modality == "audio":
            return math.prod(leaf.shape) >= _LEAST_CLIP and leaf.dtype not in _LABEL_DTYPES
        return _could_be_image(leaf.shape)

    def _first(self, leaves: list[Leaf], arrange: Callable[[Any], Any]) -> Leaf:
        """Return the first item that can be a sample, unless another has as good a claim."""
        audio, faults = self._modality == "audio", {}
        if audio:
            leaves = [x for x in leaves if math.prod(x.shape) >= _LEAST_CLIP] or leaves
        for first in leaves:
            try:
                first.batch = arrange(first.value)
                break
            except (TypeError, ValueError) as error:
                faults[first] = error
        else:
            raise faults[max(faults, key=lambda x: math.prod(x.shape))]
        rivals, extent = [], _LEAST_CLIP if audio else math.prod(first.batch.grid)
        for other in leaves:
            small = math.prod(other.shape) < extent and (audio or _kind(other) != _kind(first))
            label = other.dtype in _LABEL_DTYPES and (other.dtype != first.dtype or other in faults)
            if other is first or small or label:
                continue
            if other in faults and not audio:  # It may be the image itself, in a wrong layout.
                raise type(faults[other])(f"{faults[other]} If it is a label: {_FIX}")
            if other not in faults and not self._looks_like_mask(other, beside=first):
                rivals.append(other)
        if audio:  # Frame labels are integers, and a spectrogram has short rows.
            sounds = [x.shape for x in rivals if x.dtype == first.dtype or x.dtype != torch.int32]
            alike = any(shape[-1] > _LEAST_CLIP * (1, *shape)[-2] for shape in sounds)
        else:  # A grey item before a colour picture may be its soft mask.
            coloured = first.batch.channels == 1 and any(_kind(x)[1:2] == (3,) for x in rivals)
            alike = coloured or _kind(first) in map(_kind, rivals)
        if alike or (rivals and self._looks_like_mask(first)):
            raise _ambiguous([first, *rivals])
        return first

    def _looks_like_mask(self, leaf: Leaf, beside: Leaf | None = None) -> bool:
        """Tell whether an item has few values, or few tones after JPEG compression or resizing.

        A dim image has few values too. So an item is no mask if it has over twice as many as the
        item `beside` it.
        """
        on_cpu = all(getattr(x.value, "is_cpu", True) for x in (leaf, beside or leaf))
        if not (on_cpu or self._inspect):
            return True
        count = len(np.unique(some := _some_values(leaf)))
        if count <= min(_MOST_LABELS, max(len(some) // 8, 2)):
            return not beside or count <= 2 * max(len(np.unique(_some_values(beside))), 3)
        tones = np.sort(np.histogram(some, _MOST_LABELS)[0])
        return self._modality == "image" and tones[-6:].sum() > 0.93 * len(some)

    def find_masks(self, image: Leaf, batch: Any) -> bool:
        """Mark the masks of an `image`, as a `batch`. Tell if any item marks places."""
        grid, dims, labelled = batch.grid, len(batch.grid), False
        vague = batch.channels > 4 and len(image.shape) == 3 and dims == 2 and not self.by_keys
        for leaf in self.leaves:
            if leaf.role is Role.OTHER and leaf.named is not Role.COORDINATES:
                covers = grid in (leaf.shape[-dims:], leaf.shape[-dims - 1 : -1])
                covers = covers and (len(batch.samples) == 1 or len(leaf.shape) > dims)
                if covers or isinstance(leaf.value, Image.Image):
                    leaf.role = Role.MASK
            if vague and leaf.role is Role.MASK and leaf.shape == image.shape:
                raise ValueError(
                    f"Shape {image.shape} could be a volume, or many channels with a mask each. "
                    "For volumes, give spatial_dims=3, and otherwise name the image with keys=."
                )
            if leaf.role is not Role.SAMPLE:
                labelled = labelled or leaf.role is not Role.OTHER or marks_places(leaf)
        return labelled

    def put_back(self, new: dict[Any, Any], path: tuple[Key, ...] = (), value: Any = None) -> Any:
        value = value if path else self.inputs
        if path in new or not isinstance(value, Mapping | list | tuple):
            return new.get(path, value)
        if isinstance(value, Mapping):
            result = copy.copy(value) if isinstance(value, dict | UserDict) else {}
            for key, child in value.items():
                result[key] = self.put_back(new, (*path, key), child)
            return result
        children = [self.put_back(new, (*path, n), child) for n, child in enumerate(value)]
        return type(value)(*children) if hasattr(value, "_fields") else type(value)(children)


def _some_values(leaf: Leaf) -> np.ndarray:
    flat = to_tensor(leaf.value).detach().flatten()
    return flat[:: len(flat) // 1024 | 1].cpu().double().nan_to_num(0, 0, 0).numpy()


def marks_places(leaf: Leaf) -> bool:
    """Tell from its key and shape whether a plain item is a mask, boxes or keypoints."""
    value = leaf.value
    if leaf.named in (Role.MASK, Role.COORDINATES):  # Pascal VOC's numbers are text.
        digits = isinstance(value, str) and value.isdecimal()
        return digits or bool(leaf.dtype) or isinstance(value, Real | list | tuple)
    if leaf.named is Role.LABEL:  # An image without objects has an empty list of annotations.
        return leaf.shape == (0,) and not leaf.dtype
    return leaf.named is None and leaf.shape[1:] in ((4,), (5,))  # YOLO's rows have five.


def _could_be_image(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and sorted(shape[-3:])[-2] > 4  # Boxes are too narrow.


def _kind(leaf: Leaf) -> tuple[Any, ...]:
    """Return what images of one kind share, whatever their size: axes, channels and dtype."""
    if not _could_be_image(shape := leaf.shape):
        return shape
    return len(shape), min(shape[-3:]) if len(shape) > 2 else 1, leaf.dtype


def listed(leaves: Iterable[Leaf]) -> str:
    """Name items by their paths in the call, such as [1]['mask']."""
    return name_some("".join(f"[{key!r}]" for key in x.path) or "the input" for x in leaves)


def _ambiguous(leaves: list[Leaf]) -> ValueError:
    return ValueError(
        f"Cannot tell which of the items {listed(leaves)} to augment. For separate samples, call "
        f'it once for each, or put their list under the key "image" or "audio". If not: {_FIX}'
    )
