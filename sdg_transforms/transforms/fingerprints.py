"""Recognising an image by its size and a few of its pixels."""

import hashlib
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from sdg_transforms.samples.kinds.base import InputOptions
from sdg_transforms.samples.kinds.image_batch import ImageBatch
from sdg_transforms.samples.values import from_float

#: Pixels are read on a grid of this side. Saved maps depend on it, as on all else in this file.
_SIDE = 32


def fingerprints(image: Any, options: InputOptions) -> np.ndarray:
    """Hash each sample of an image or batch to an int64, in the shape of its leading axes.

    Only the green channel counts, at 8 bits. So one picture has one fingerprint as a PIL image, a
    tensor or an array, as bytes or floats, as RGB, BGR or RGBA, and as grey in one channel or
    three. Of a video or a volume, the middle frame counts.
    """
    if isinstance(image, Image.Image):  # Converting the whole picture would cost more than a crop.
        batch = ImageBatch(image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST), options)
        plane, pixels = (image.height, image.width), batch.samples
    else:
        batch = ImageBatch(image, options)
        _, frames, _, height, width = batch.samples.shape
        rows, columns = _grid_lines(height), _grid_lines(width)
        middle = batch.samples.detach().narrow(1, frames // 2, 1)
        plane, pixels = (height, width), middle[..., rows[:, None], columns]
    scaling = batch.scaling(pixels)
    if pixels.dtype != torch.uint8 or scaling.low is not None:
        pixels = from_float(scaling.to_float(pixels), torch.uint8)
    greens = pixels.cpu().numpy()[:, 0, 1 if batch.axes.channels > 2 else 0]
    size = b"%d %d " % plane
    digests = b"".join(hashlib.blake2b(size + x.tobytes(), digest_size=8).digest() for x in greens)
    return np.frombuffer(digests, "<i8").reshape(batch.axes.leading)


@lru_cache(maxsize=4096)
def _grid_lines(length: int) -> Tensor:
    """List the pixels along an axis that Pillow's nearest-neighbour resize would pick."""
    with torch.inference_mode(False):
        return (2 * torch.arange(_SIDE, device="cpu") + 1) * length // (2 * _SIDE)
