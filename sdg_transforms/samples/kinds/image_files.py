"""Reading pictures: with Pillow, and as arrays from NIfTI, NumPy and scientific TIFF files."""

from contextlib import suppress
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
    """The upright picture (1 or 3, H, W), or every slice. A JPEG may shrink to `at_least` px."""
    if (array := _array(path)) is not None:
        return _pictures(array)
    with Image.open(path) as image:
        return [_decoded(image, at_least)]


def some_slices(slices: list[Tensor]) -> list[Tensor]:
    """A few, evenly spaced, of those that are not blank."""
    slices = [x for x in slices if len(slices) == 1 or x.max() > x.min()] or slices[:1]
    return slices[:: -(-len(slices) // _MOST_SLICES)]


def read_label_maps(path: Path) -> list[Tensor]:
    """A mask's stored numbers (H, W), for each slice that `read_pictures` gives of its image.

    A palette gives its indices, and a colour its 24 bits.
    """
    if (array := _array(path)) is None:
        with Image.open(path) as image:
            check_pixels(image.height, image.width)
            upright = ImageOps.exif_transpose(image)
            plain = len(upright.getbands()) == 1
            array = np.asarray(upright if plain else upright.convert("RGB")).astype(np.int64)
        if array.ndim == 3:
            array = array[..., 0] if (array == array[..., :1]).all() else array @ [2**16, 2**8, 1]
    values = torch.from_numpy(array.astype(np.float64)).round().int()
    if values.ndim not in (2, 3):
        raise ValueError(f"it has shape {array.shape}, and a mask has one number for each place")
    return [values] if values.ndim == 2 else list(values.unbind(int(np.argmin(values.shape))))


def _array(path: Path) -> np.ndarray | None:
    """None for a picture that Pillow reads whole."""
    name = path.name.lower()
    if name.endswith(".npy"):
        return _checked(np.load(path, mmap_mode="r"))
    if name.endswith(ARRAY_SUFFIXES):
        return _checked(import_extra("nibabel", "medical").load(path).dataobj)
    if not name.endswith((".tif", ".tiff")):
        return None
    # Pillow has no mode for many channels, or for doubles.
    with suppress(UnidentifiedImageError), Image.open(path) as image:
        if not _is_stack(image):
            return None
    with import_extra("tifffile", "medical").TiffFile(path) as file:
        check_voxels(file.series[0].shape)
        return _checked(file.asarray())


def _checked(lazy: Any) -> np.ndarray:
    check_voxels(lazy.shape)
    array = np.squeeze(np.asarray(lazy))
    if not 2 <= array.ndim <= 4 or not np.isfinite(array).all():
        raise ValueError(
            f"it has shape {array.shape} or non-finite values, and so is no image or volume"
        )
    return array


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


def _pictures(array: np.ndarray) -> list[Tensor]:
    """Channels and slices lie along the shortest axes. All but bytes and [0, 1] is stretched."""
    values = torch.from_numpy(array.astype(np.uint8 if array.dtype == np.uint8 else np.float32))
    if array.dtype != np.uint8 and (values.min() < 0 or values.max() > 1):
        values = stretched(values)
    if values.ndim == 4 or (values.ndim == 3 and min(values.shape) <= _MOST_CHANNELS):
        values = values.movedim(int(np.argmin(values.shape)), 0)
    else:
        values = values[None]
    values = values[[0, 1, 0]] if len(values) == 2 else values[:3]
    return (
        [values] if values.ndim == 3 else list(values.unbind(1 + int(np.argmin(values.shape[1:]))))
    )
