"""Recognise an image by its size and a few of its pixels."""

import hashlib
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image

from sdg_transforms.samples.containers import container_of
from sdg_transforms.samples.kinds.base import InputOptions
from sdg_transforms.samples.kinds.image_axes import Axes
from sdg_transforms.samples.kinds.image_batch import ImageBatch
from sdg_transforms.samples.values import from_float

#: The side of the grid of pixels that are hashed. Any change to the hash invalidates saved maps.
_SIDE = 32


def fingerprints(image: Any, options: InputOptions, axes: Axes | None = None) -> list[int]:
    """Hash each sample of an image or a batch to a signed 64-bit number, to recognise it later.

    Only the image's size and a grid of its green pixels count, at 8 bits. So one picture has one
    hash as a PIL image, a tensor or an array, as bytes or floats, as RGB, BGR or RGBA, and as grey
    in one channel or three. A video or a volume is hashed by its middle frame. `axes` is the
    image's layout, if the caller has it already.
    """
    axes = axes or Axes.checked(image, options)
    if isinstance(image, Image.Image):  # Converting the whole picture would cost more than a crop.
        image = image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST)
    usual = _usual_green(image, axes) if options.mean is options.value_range is None else None
    greens = _any_greens(ImageBatch(image, options)) if usual is None else [usual]
    digests = (hashlib.blake2b(b"%d %d " % axes.plane + x, digest_size=8) for x in greens)
    return [int.from_bytes(digest.digest(), "little", signed=True) for digest in digests]


def _any_greens(batch: ImageBatch) -> list[bytes]:
    _, frames, channels, height, width = batch.samples.shape
    rows, columns = (torch.from_numpy(_grid_lines(side)) for side in (height, width))
    pixels = batch.samples.detach().narrow(1, frames // 2, 1)[..., rows[:, None], columns]
    pixels = from_float(batch.scaling(pixels).to_float(pixels), torch.uint8)
    return [x.tobytes() for x in pixels.cpu().numpy()[:, 0, int(channels > 2)]]


def _usual_green(image: Any, axes: Axes) -> bytes | None:
    """Return the bytes that identify one uint8 or float32 RGB image: a grid of its green pixels.

    For any other input, return None. This fast path for `_any_greens` saves a sixth of the time of
    an `XCrop` call, which keeps it within 1.5 times the time of `RandomResizedCrop`.
    """
    if isinstance(image, Image.Image):
        return image.tobytes("raw", "G") if image.mode == "RGB" else None
    pixels = container_of(image).to_tensor(image)
    plain = pixels.is_cpu and not pixels.requires_grad and pixels.ndim == len(axes.grid) + 1 == 3
    if not plain or axes.channels != 3 or pixels.dtype not in (torch.uint8, torch.float32):
        return None
    plane = pixels.numpy()[..., 1] if axes.channel_axis == -1 else pixels.numpy()[1]
    green = plane[_grid_lines(plane.shape[0])].take(_grid_lines(plane.shape[1]), axis=1)
    if pixels.dtype == torch.float32:
        green = np.rint(np.minimum(np.maximum(green, 0), 1) * 255).astype(np.uint8)
    return green.tobytes()


@lru_cache(maxsize=4096)
def _grid_lines(length: int) -> np.ndarray:
    """List the indices that Pillow's nearest-neighbour resize picks from `length` to `_SIDE`."""
    return (2 * np.arange(_SIDE) + 1) * length // (2 * _SIDE)
