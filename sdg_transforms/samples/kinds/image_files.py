"""Reading pictures: with Pillow, and as arrays from NIfTI, NumPy and scientific TIFF files."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from sdg_transforms._core.limits import check_pixels, check_voxels
from sdg_transforms._core.messages import import_extra
from sdg_transforms.samples.containers.pil import from_pil
from sdg_transforms.samples.values import OVERSHOOT, UNUSED_BITS, stretched

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
    | {".avif", ".heic"}  # Counted as unreadable, not ignored, where Pillow has no decoder.
)
ARRAY_SUFFIXES = (".nii", ".nii.gz", ".npy")
#: An axis of up to this length holds channels, and a longer one slices.
_MOST_CHANNELS = 4
_MOST_SLICES = 32


def read_pictures(path: Path, at_least: int | None = None) -> list[Tensor]:
    """The upright picture (1 or 3, H, W), or some slices. A JPEG may shrink to `at_least` px."""
    name = path.name.lower()
    if name.endswith(".npy"):
        return _pictures(np.load(path, mmap_mode="r"))
    if name.endswith(ARRAY_SUFFIXES):
        return _pictures(import_extra("nibabel", "medical").load(path).dataobj)
    is_tiff = name.endswith((".tif", ".tiff"))
    try:
        with Image.open(path) as image:
            if not (is_tiff and _is_stack(image)):
                return [_decoded(image, at_least)]
    except UnidentifiedImageError:  # Pillow has no mode for many channels, or for doubles.
        if not is_tiff:
            raise
    with import_extra("tifffile", "medical").TiffFile(path) as file:
        check_voxels(file.series[0].shape)
        return _pictures(file.asarray())


def _is_stack(image: Any) -> bool:
    """Whether its pages are slices or channels, and not a picture with its thumbnails."""
    if image.n_frames == 1:
        return False
    size = image.size
    image.seek(1)
    same = image.size == size
    image.seek(0)
    return same


def _decoded(image: Image.Image, at_least: int | None) -> Tensor:
    check_pixels(image.height, image.width)
    if at_least:
        image.draft(None, (at_least, at_least))
    pixels = from_pil(ImageOps.exif_transpose(image))
    if not pixels.is_floating_point():
        return pixels
    low, high = pixels.aminmax()
    unused = image.mode != "F" and high < UNUSED_BITS
    return stretched(pixels) if unused or low < 0 or high > 1 + OVERSHOOT else pixels


def _pictures(lazy: Any) -> list[Tensor]:
    """Channels and slices lie along the shortest axes. All but bytes and [0, 1] is stretched."""
    check_voxels(lazy.shape)
    array = np.squeeze(np.asarray(lazy))
    if not 2 <= array.ndim <= 4 or not np.isfinite(array).all():
        raise ValueError(
            f"it has shape {array.shape} or non-finite values, and so is no image or volume"
        )
    values = torch.from_numpy(array.astype(np.uint8 if array.dtype == np.uint8 else np.float32))
    if array.dtype != np.uint8 and (values.min() < 0 or values.max() > 1):
        values = stretched(values)
    if values.ndim == 4 or (values.ndim == 3 and min(values.shape) <= _MOST_CHANNELS):
        values = values.movedim(int(np.argmin(values.shape)), 0)
    else:
        values = values[None]
    values = values[[0, 1, 0]] if len(values) == 2 else values[:3]
    if values.ndim == 3:
        return [values]
    slices = values.unbind(1 + int(np.argmin(values.shape[1:])))
    slices = tuple(x for x in slices if x.max() > x.min()) or slices[:1]
    return list(slices[:: -(-len(slices) // _MOST_SLICES)])
