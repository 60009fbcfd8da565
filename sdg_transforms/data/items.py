"""Convert a file, or whatever a user's `Dataset` returns, to an `Item`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from sdg_transforms._core.checks import check_clip, check_image
from sdg_transforms._core.files import reading
from sdg_transforms._core.tensors import to_float
from sdg_transforms.data.dataset import Item
from sdg_transforms.data.folders import modality_of
from sdg_transforms.data.images import read_case, to_case
from sdg_transforms.data.rasters import pillow_raster
from sdg_transforms.inputs.clips import check_layout
from sdg_transforms.inputs.containers import layout_of, to_tensor
from sdg_transforms.inputs.items import SAMPLE_KEYS
from sdg_transforms.inputs.ranges import OVERSHOOT

_MOST_SLICES = 32


def read_audio(path: Path) -> tuple[Tensor, int]:
    import soundfile  # Image users never load libsndfile.

    with reading(path), soundfile.SoundFile(path) as file:
        check_clip(file.channels, file.frames)
        waveform = torch.from_numpy(file.read(file.frames, dtype="float32", always_2d=True)).T
        if not waveform.numel() or not waveform.isfinite().all():
            raise ValueError("it holds no samples, or non-finite ones")
        return waveform, file.samplerate


def read_response(path: Path, target_rate: int) -> Tensor:
    """Read an impulse response (T,): the first 0.25 s of channel 0, resampled to `target_rate`."""
    import torchaudio  # Image users never load it.

    waveform, rate = read_audio(path)
    return torchaudio.functional.resample(waveform[0, : rate // 4], rate, target_rate)


def read_items(files: Sequence[Path], at_least: int | None = None, modality: str = "image") -> Any:
    """Read a clip, an image or some slices of a volume, with an image's stored ranges.

    An image may be decoded at a side of only `at_least`. `modality` is for unknown suffixes.
    """
    if (modality_of(files[0]) or modality) == "audio":
        return [Item(*read_audio(files[0]))], None
    case = read_case(files, at_least=at_least)
    slices = list(case.image.flatten(0, 1))
    slices = [x for x in slices if len(slices) == 1 or x.max() > x.min()] or slices[:1]
    return [Item(x) for x in slices[:: -(-len(slices) // _MOST_SLICES)]], case.ranges


def read_file(path: Path, at_least: int | None = None, modality: str = "image") -> Item:
    """Read one sample from a file: an image, an audio clip, or a central slice of a volume."""
    items, _ = read_items([path], at_least, modality)
    return items[len(items) // 2]


def parse(entry: Any, rate: int | None) -> tuple[Item, int | str | None]:
    """Split `x`, `(x, label)`, torchaudio's `(waveform, rate, label, ...)` or a dict in two."""
    if isinstance(entry, Mapping):
        keys = (*SAMPLE_KEYS["image"], *SAMPLE_KEYS["audio"])
        if (key := next((key for key in keys if key in entry), None)) is None:
            raise ValueError(f"The data set's dicts need a key of {keys}, not only {list(entry)}.")
        rate = entry.get("sample_rate", entry.get("sampling_rate", rate))
        label = label_of(entry)
        if isinstance(entry[key], Mapping):  # As Hugging Face's audio is.
            return parse(entry[key], rate)[0], label
        tensor = _tensor(entry[key])
        return _image(tensor) if key in SAMPLE_KEYS["image"] else _clip(tensor, rate), label
    sample, *rest = entry if isinstance(entry, list | tuple) and entry else [entry]
    tensor = _tensor(sample)
    is_sound = tensor.ndim == 1 or (tensor.ndim == 2 and len(tensor) <= 8 and tensor.shape[1] > 64)
    is_rate = bool(rest) and isinstance(rest[0], int) and rest[0] >= 4000
    if is_sound and is_rate and (rest[1:] or rate in (None, rest[0])):
        rate, *rest = rest
    return _clip(tensor, rate) if is_sound else _image(tensor), label_of([sample, *rest])


def _tensor(sample: Any) -> Tensor:
    if isinstance(sample, Image.Image):
        check_image(sample.size)
        return to_case(pillow_raster(sample)).image[0, 0]
    if layout_of(sample) is None:
        raise TypeError(f"A sample must be a PIL image, a tensor or an array, not {sample!r:.60}.")
    return to_tensor(sample).detach().cpu()


def _image(pixels: Tensor) -> Item:
    pixels = pixels[None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or not pixels.numel():
        raise ValueError(f"An image must be (C, H, W), not {tuple(pixels.shape)}.")
    if len(pixels) not in (1, 3) and (pixels.shape[2] in (1, 3) or pixels.shape[2] < len(pixels)):
        pixels = pixels.movedim(2, 0)
    check_image(pixels.shape[1:])
    if pixels.is_floating_point():
        low, high = map(float, pixels.aminmax())
        if not -OVERSHOOT <= low <= high <= 1 + OVERSHOOT:
            raise ValueError(
                f"A fit needs float images in [0, 1], and one spans {low:.3g} to {high:.3g}. Take "
                "Normalize out of the data set, divide by 255, or repair any NaN."
            )
    elif pixels.dtype not in (torch.uint8, torch.uint16):
        raise TypeError(f"An image must be uint8, uint16 or float, not {pixels.dtype}.")
    return Item(pixels[:3])


def _clip(waveform: Tensor, rate: int | None) -> Item:
    if rate is None:
        raise ValueError("The data set returns waveforms: state their rate with sample_rate=.")
    check_layout(*torch.atleast_2d(waveform).shape[-2:])
    if not waveform.numel() or not waveform.isfinite().all():
        raise ValueError("The data set returned an empty or non-finite waveform. Leave it out.")
    return Item(to_float(torch.atleast_2d(waveform)), rate)


def label_of(entry: Any) -> int | str | None:
    """Read the class of a data set's entry, which is `(sample, label)` or a dict."""
    label = entry[1] if isinstance(entry, tuple | list) and len(entry) > 1 else None
    if isinstance(entry, Mapping):
        label = next((entry[key] for key in ("label", "labels", "target") if key in entry), None)
    if (layout := layout_of(label)) and sum(side > 1 for side in layout[0]) > 1:
        return None  # A mask is not a class label.
    if isinstance(label, Tensor | np.ndarray | np.generic) and label.reshape(-1).shape == (1,):
        label = label.item()
    label = int(label) if isinstance(label, float) and label.is_integer() else label
    if not isinstance(label, int | str | None):
        raise TypeError(f"A label must be one class, as an int or a str, not {label!r:.60}.")
    return label
