"""Convert a file, or whatever a user's `Dataset` returns, to an `Item`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from sdg_transforms._core.files import temporary_file
from sdg_transforms._core.limits import check_image
from sdg_transforms._core.numbers import to_float
from sdg_transforms.data.files.audio import read_audio
from sdg_transforms.data.files.images import picture_tensor, read_case, reading
from sdg_transforms.data.files.rasters import pillow_raster
from sdg_transforms.data.folders import modality_of
from sdg_transforms.data.formats import Item
from sdg_transforms.inputs.clips import check_layout
from sdg_transforms.inputs.containers import layout_of, to_tensor
from sdg_transforms.inputs.naming import SAMPLE_KEYS
from sdg_transforms.inputs.ranges import OVERSHOOT

_LABEL_KEYS = ("label", "labels", "target")
_RATE_KEYS = ("sample_rate", "sampling_rate")
_LEAST_RATE = 4000
#: None for a sample without a class.
Label = int | str | None


def read_items(
    files: Sequence[Path], at_least: int | None = None, modality: str = "image"
) -> tuple[list[Item], list[tuple[float, float]]]:
    """Read an image, a clip or some slices of a volume, and each channel's stored (min, max).

    An image may be decoded at a side of only `at_least`. `modality` is for unknown suffixes.
    """
    if (modality_of(files[0]) or modality) == "image":
        case = read_case(files, at_least=at_least)
        return [Item(x) for x in case.some_slices()], case.ranges
    with reading(files[0]):
        item = Item(*read_audio(files[0]))
    return [item], channel_ranges(item)


def read_file(path: Path, at_least: int | None = None, modality: str = "image") -> Item:
    """Read one sample from a file: an image, an audio clip, or a central slice of a volume."""
    items, _ = read_items([path], at_least, modality)
    return items[len(items) // 2]


def channel_ranges(item: Item) -> list[tuple[float, float]]:
    lows, highs = item.content.flatten(1).float().aminmax(dim=1)
    return list(zip(lows.tolist(), highs.tolist(), strict=True))


def parse(entry: Any, rate: int | None) -> tuple[Item, Label]:
    """Read `x`, `(x, label)`, torchaudio's `(waveform, rate, label, ...)`, or a dict.

    `rate` applies to waveforms that come without their own.
    """
    if isinstance(entry, Mapping):
        keys = (*SAMPLE_KEYS["image"], *SAMPLE_KEYS["audio"])
        if (key := next((key for key in keys if key in entry), None)) is None:
            raise ValueError(
                f"The data set's dicts need one of the keys {keys}; they have {list(entry)}."
            )
        rate = next((entry[name] for name in _RATE_KEYS if name in entry), rate)
        label = _label(next((entry[name] for name in _LABEL_KEYS if name in entry), None))
        if isinstance(entry[key], Mapping):  # As Hugging Face's audio is.
            return parse(entry[key], rate)[0], label
        tensor = _tensor(entry[key])
        return _image(tensor) if key in SAMPLE_KEYS["image"] else _clip(tensor, rate), label
    sample, *rest = entry if isinstance(entry, list | tuple) and entry else [entry]
    tensor = _tensor(sample)
    is_sound = tensor.ndim == 1 or (tensor.ndim == 2 and len(tensor) <= 8 and tensor.shape[1] > 64)
    is_rate = bool(rest) and isinstance(rest[0], int) and rest[0] >= _LEAST_RATE
    if is_sound and is_rate and (rest[1:] or rate in (None, rest[0])):
        rate, *rest = rest
    return _clip(tensor, rate) if is_sound else _image(tensor), _label(rest[0]) if rest else None


def _image(pixels: Tensor) -> Item:
    pixels = pixels[None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or not pixels.numel():
        raise ValueError(f"An image must be (C, H, W), not {tuple(pixels.shape)}.")
    if len(pixels) not in (1, 3) and (pixels.shape[2] in (1, 3) or pixels.shape[2] < len(pixels)):
        pixels = pixels.movedim(2, 0)
    pixels = (
        pixels[[0, 1, 0]] if len(pixels) == 2 else pixels[:3]
    )  # The networks see three channels.
    check_image(pixels.shape[1:])
    if pixels.is_floating_point():
        low, high = map(float, pixels.aminmax())
        if math.isnan(low):
            raise ValueError("The image holds NaN. Repair it or leave it out.")
        if low < -OVERSHOOT or high > 1 + OVERSHOOT:
            raise ValueError(
                f"A fit needs float images in [0, 1], and one spans {low:.3g} to {high:.3g}. Take "
                "Normalize out of the data set, or divide by 255."
            )
    elif pixels.dtype not in (torch.uint8, torch.uint16):
        raise TypeError(f"An image must be uint8, uint16 or float, not {pixels.dtype}.")
    return Item(pixels)


def _clip(waveform: Tensor, rate: int | None) -> Item:
    if rate is None:
        raise ValueError("The data set returns waveforms: state their rate with sample_rate=.")
    check_layout(*torch.atleast_2d(waveform).shape[-2:])
    if not waveform.numel() or not waveform.isfinite().all():
        raise ValueError("The data set returned an empty or non-finite waveform. Leave it out.")
    return Item(to_float(torch.atleast_2d(waveform)), rate)


def _label(label: Any) -> Label:
    layout = layout_of(label)
    if label is None or (layout and sum(side > 1 for side in layout[0]) > 1):
        return None  # A mask is not a class label.
    if isinstance(label, Tensor | np.ndarray | np.generic) and label.reshape(-1).shape == (1,):
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if not isinstance(label, int | str):
        raise TypeError(f"A label must be one class, as an int or a str, not {label!r:.60}.")
    return label


def _tensor(sample: Any) -> Tensor:
    if layout_of(sample) is None:
        raise TypeError(
            f"A sample must be a PIL image, a tensor or an array, not {type(sample).__name__}."
        )
    if not isinstance(sample, Image.Image):
        return to_tensor(sample).detach().cpu()
    check_image(sample.size)
    if sample.has_transparency_data:
        return picture_tensor(pillow_raster(sample))
    return to_tensor(sample) / 65535 if sample.mode[0] == "I" else to_tensor(sample)


def on_disk(tensors: Iterable[Tensor]) -> list[Tensor]:
    """Copy a stream of tensors into a memory-mapped temporary file, so they need not fit in memory."""
    layouts = []
    with temporary_file() as file:
        for x in tensors:  # On a full disk, `write` raises, whereas a memory map would crash.
            layouts.append((slice(file.tell(), file.tell() + x.nbytes), x.dtype, x.shape))
            file.write(
                x.flatten().contiguous().view(torch.uint8).numpy().tobytes() + bytes(-x.nbytes % 8)
            )
        file.flush()
        store = torch.from_numpy(np.memmap(file, mode="r+")) if layouts else torch.empty(0)
    return [store[span].view(dtype).view(shape) for span, dtype, shape in layouts]
