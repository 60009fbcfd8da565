"""Convert a file, or whatever a user's `Dataset` returns, to a sample in a common format."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from sdg_transforms.samples.containers import find_container
from sdg_transforms.samples.containers.pil import from_pil
from sdg_transforms.samples.kinds import KINDS, kind_of_file
from sdg_transforms.samples.kinds.base import Item, SampleKind
from sdg_transforms.samples.kinds.image import IMAGE
from sdg_transforms.samples.kinds.image_files import picture_tensor, read_case, reading
from sdg_transforms.samples.kinds.rasters import pillow_raster
from sdg_transforms.samples.kinds.waveform import WAVEFORM, read_audio

_LABEL_KEYS = ("label", "labels", "target")
_RATE_KEYS = ("sample_rate", "sampling_rate")
_LEAST_RATE = 4000

#: None for a sample without a class.
Label = int | str | None


def read_items(
    files: Sequence[Path], at_least: int | None = None, kind: SampleKind = IMAGE
) -> tuple[list[Item], list[tuple[float, float]]]:
    """Read one image, clip or volume, whose channels may be in separate `files`.

    Return its samples (for a volume, a few evenly spaced slices) and each channel's (min, max) as
    stored. An image may be decoded at reduced size, down to a side of `at_least` pixels. A file
    with an unknown suffix is read as `kind`. Any failure raises a ValueError that names the file.
    """
    if (kind_of_file(files[0]) or kind) is IMAGE:
        case = read_case(files, at_least=at_least)
        return [Item(x) for x in case.some_slices()], case.ranges
    with reading(files[0]):
        item = Item(*read_audio(files[0]))
    return [item], channel_ranges(item)


def read_file(path: Path, at_least: int | None = None, kind: SampleKind = IMAGE) -> Item:
    """Read one sample from a file: an image, an audio clip, or a central slice of a volume.

    An image may be decoded at reduced size, down to a side of `at_least` pixels. A file with an
    unknown suffix is read as `kind` (image or audio).
    """
    items, _ = read_items([path], at_least, kind)
    return items[len(items) // 2]


def channel_ranges(item: Item) -> list[tuple[float, float]]:
    lows, highs = item.content.flatten(1).float().aminmax(dim=1)
    return list(zip(lows.tolist(), highs.tolist(), strict=True))


def parse(entry: Any, sample_rate: int | None) -> tuple[Item, SampleKind, Label]:
    """Convert what a `Dataset` returns to a sample, its kind (image or audio) and its label.

    `entry` is `x`, `(x, label)`, torchaudio's `(waveform, rate, label, ...)`, or a dict.
    `sample_rate` applies to waveforms that come without a rate.
    """
    if isinstance(entry, Mapping):
        return _parse_dict(entry, sample_rate)
    sample, *rest = entry if isinstance(entry, list | tuple) and entry else [entry]
    tensor = _tensor(sample)
    is_sound = tensor.ndim == 1 or (tensor.ndim == 2 and len(tensor) <= 8 and tensor.shape[1] > 64)
    kind = WAVEFORM if is_sound else IMAGE
    is_rate = bool(rest) and isinstance(rest[0], int) and rest[0] >= _LEAST_RATE
    if is_sound and is_rate and (rest[1:] or sample_rate in (None, rest[0])):
        sample_rate, *rest = rest
    return kind.item(tensor, sample_rate), kind, _label(rest[0]) if rest else None


def _parse_dict(entry: Mapping[str, Any], rate: int | None) -> tuple[Item, SampleKind, Label]:
    """Convert a `Dataset`'s dict to a sample, its kind (image or audio) and its label.

    The sample's key decides the kind. Its value may be another dict, as Hugging Face's audio is.
    `rate` is the sample rate to use if the dict gives none.
    """
    keys = {key: kind for kind in reversed(KINDS.values()) for key in kind.keys}
    if (key := next((key for key in keys if key in entry), None)) is None:
        raise ValueError(
            f"The data set's dicts need one of the keys {tuple(keys)}; they have {list(entry)}."
        )
    rate = next((entry[name] for name in _RATE_KEYS if name in entry), rate)
    label = _label(next((entry[name] for name in _LABEL_KEYS if name in entry), None))
    if isinstance(entry[key], Mapping):
        return *_parse_dict(entry[key], rate)[:2], label
    return keys[key].item(_tensor(entry[key]), rate), keys[key], label


def _label(label: Any) -> Label:
    container = find_container(label)
    if label is None or (container and sum(side > 1 for side in container.shape(label)) > 1):
        return None  # A mask is not a class label.
    if isinstance(label, Tensor | np.ndarray | np.generic) and label.reshape(-1).shape == (1,):
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if not isinstance(label, int | str):
        raise TypeError(f"A label must be one class, as an int or a str, not {label!r:.60}.")
    return label


def _tensor(sample: Any) -> Tensor:
    if isinstance(sample, Image.Image):
        transparent = sample.has_transparency_data
        return picture_tensor(pillow_raster(sample)) if transparent else from_pil(sample)
    if (container := find_container(sample)) is None:
        raise TypeError(
            f"A sample must be a PIL image, a tensor or an array, not {type(sample).__name__}."
        )
    return container.to_tensor(sample).detach().cpu()
