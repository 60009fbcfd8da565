"""One sample in a common form, from a file or from whatever a user's `Dataset` returns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from sdg_transforms._limits import check_clip, check_pixels
from sdg_transforms.data.audio import read_audio
from sdg_transforms.data.folders import is_audio
from sdg_transforms.data.images import from_pil, out_of_range, read_image, to_float


class Item(NamedTuple):
    #: An image (1 or 3, H, W), or a float32 waveform (C, T).
    content: Tensor
    #: The waveform's sample rate; None for an image.
    rate: int | None = None


def read_file(path: Path, at_least: int | None = None) -> Item:
    """Decode an image or audio file. Any fault in it is a ValueError that names it."""
    try:
        return Item(*read_audio(path)) if is_audio(path) else _image(read_image(path, at_least))
    except Exception as error:  # Decoders raise nearly every type on damaged files.
        raise ValueError(f"Cannot read {path}: {error}") from error


def parse(entry: Any, sample_rate: int | None) -> tuple[Item, int | str]:
    """Read `(x, label)`, torchaudio's `(waveform, rate, label, ...)`, or a dict with a label."""
    if isinstance(entry, Mapping):
        sample = _first(entry, "image", "img", "pixel_values", "waveform", "audio")
        label = _first(entry, "label", "labels", "target")
        sample_rate = entry.get("sample_rate", sample_rate)
    elif isinstance(entry, Sequence) and len(entry) >= 2:
        sample, label = entry[:2]
        if len(entry) > 2 and isinstance(label, int) and label >= 4000 and _is_waveform(sample):
            sample_rate, label = entry[1:3]
    else:
        raise TypeError(
            f"The data set returned {type(entry).__name__}, and a fit needs labels: return "
            "(sample, label)."
        )
    return _item(sample, sample_rate), _label(label)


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


def _is_waveform(sample: Any) -> bool:
    if not isinstance(sample, Tensor | np.ndarray):
        return False
    return sample.ndim == 1 or (sample.ndim == 2 and len(sample) <= 8 and sample.shape[1] > 64)


def _item(sample: Any, sample_rate: int | None) -> Item:
    if isinstance(sample, Image.Image):
        return _image(from_pil(sample))
    if not isinstance(sample, Tensor | np.ndarray):
        raise TypeError(
            f"A sample must be a PIL image, a tensor or an array, not {type(sample).__name__}."
        )
    tensor = torch.from_numpy(sample.copy()) if isinstance(sample, np.ndarray) else sample
    tensor = tensor.detach().cpu().as_subclass(Tensor)
    if not _is_waveform(tensor):
        return _image(tensor)
    if sample_rate is None:
        raise ValueError("The data set returns waveforms: state their rate with sample_rate=.")
    check_clip(*torch.atleast_2d(tensor).shape)
    if not tensor.numel() or not tensor.isfinite().all():
        raise ValueError("The data set returned an empty or non-finite waveform. Leave it out.")
    return Item(to_float(torch.atleast_2d(tensor)), sample_rate)


def _image(pixels: Tensor) -> Item:
    if pixels.ndim == 2:
        pixels = pixels[None]
    elif pixels.ndim == 3 and len(pixels) not in (1, 3) and pixels.shape[2] in (1, 3):
        pixels = pixels.permute(2, 0, 1)
    if pixels.ndim != 3 or len(pixels) not in (1, 3) or not pixels.numel():
        raise ValueError(f"An image must be (1 or 3, H, W), not {tuple(pixels.shape)}.")
    check_pixels(*pixels.shape[1:])
    if pixels.is_floating_point():
        if span := out_of_range(pixels):
            raise ValueError(
                f"A fit needs float images in [0, 1], and one spans {span}. Take Normalize out of "
                "the data set, or divide by 255."
            )
    elif pixels.dtype not in (torch.uint8, torch.uint16):
        raise TypeError(f"An image must be uint8, uint16 or float, not {pixels.dtype}.")
    return Item(pixels)
