"""One sample in a common form, from a file or from whatever a user's `Dataset` returns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sdg_transforms.samples.containers import find_container
from sdg_transforms.samples.kinds import kind_of_file, kind_of_tensor
from sdg_transforms.samples.kinds.base import Item, SampleKind
from sdg_transforms.samples.kinds.image import IMAGE


def read_file(path: Path, at_least: int | None = None, kind: SampleKind = IMAGE) -> Item:
    """Decode a file by its suffix, or else as `kind`. Any fault is a ValueError that names it."""
    try:
        return (kind_of_file(path) or kind).read(path, at_least)
    except Exception as error:  # Decoders raise nearly every type on damaged files.
        raise ValueError(f"Cannot read {path}: {error}") from error


def parse(entry: Any, sample_rate: int | None) -> tuple[Item, SampleKind, int | str]:
    """Read `(x, label)`, torchaudio's `(waveform, rate, label, ...)`, or a dict with a label."""
    if isinstance(entry, Mapping):
        sample = _first(entry, "image", "img", "pixel_values", "waveform", "audio")
        label = _first(entry, "label", "labels", "target")
        sample_rate = entry.get("sample_rate", sample_rate)
    elif isinstance(entry, Sequence) and len(entry) >= 2:
        sample, label = entry[:2]
        rated = (
            "sample_rate" in kind_of_tensor(_tensor(sample)).format_keys
            if len(entry) > 2
            else False
        )
        if rated and isinstance(label, int) and label >= 4000:
            sample_rate, label = entry[1:3]
    else:
        raise TypeError(
            f"The data set returned {type(entry).__name__}, and a fit needs labels: return "
            "(sample, label)."
        )
    tensor = _tensor(sample)
    kind = kind_of_tensor(tensor)
    return kind.item(tensor, sample_rate), kind, _label(label)


def _first(entry: Mapping[str, Any], *keys: str) -> Any:
    for key in keys:
        if key in entry:
            return entry[key]
    raise ValueError(f"The data set's dicts need one of the keys {keys}; they have {list(entry)}.")


def _label(label: Any) -> int | str:
    if isinstance(label, Tensor | np.ndarray | np.generic) and label.reshape(-1).shape == (1,):
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if not isinstance(label, int | str):
        raise TypeError(f"A label must be one class, as an int or a str, not {label!r:.60}.")
    return label


def _tensor(sample: Any) -> Tensor:
    if isinstance(sample, np.ndarray):
        return torch.from_numpy(sample.copy())
    if (container := find_container(sample)) is None:
        raise TypeError(
            f"A sample must be a PIL image, a tensor or an array, not {type(sample).__name__}."
        )
    return container.to_tensor(sample).detach().cpu()
