"""Read image files and their masks as (T, Z, C, H, W): time, slices, channels, rows, columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sdg_transforms.data.files.nifti import to_slices
from sdg_transforms.data.files.rasters import Raster, open_raster
from sdg_transforms.data.files.tones import on_background, scaled_picture, scaled_scan

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
    | {".avif", ".heic"}  # Counted as unreadable, not ignored, where Pillow has no decoder.
)
ARRAY_SUFFIXES = (".nii", ".nii.gz", ".npy")
#: An axis of up to this length is taken for channels, unless the file or its mask says otherwise.
_MOST_CHANNELS = 4
_MOST_SLICES = 32


class Case(NamedTuple):
    #: (T, Z, C, H, W), as uint8 or as float32 in [0, 1].
    image: Tensor
    #: Each channel's least and greatest stored value.
    ranges: list[tuple[float, float]]
    #: The mask's stored values on the image's grid, with one channel or three colours.
    mask: Raster | None = None

    def some_slices(self) -> list[Tensor]:
        """Pick up to 32 evenly spaced slices (C, H, W), skipping blank ones unless all are."""
        slices = list(self.image.flatten(0, 1))
        slices = [x for x in slices if len(slices) == 1 or x.max() > x.min()] or slices[:1]
        return slices[:: -(-len(slices) // _MOST_SLICES)]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Re-raise any error from reading `path` as a ValueError that names the file."""
    try:
        yield
    except (ImportError, Warning):
        raise
    except Exception as error:  # Decoders raise nearly every type on damaged files.
        raise ValueError(f"Cannot read {path}: {error}") from error


def read_case(
    paths: Sequence[Path], mask_path: Path | None = None, at_least: int | None = None
) -> Case:
    """Read one image or scan as (T, Z, C, H, W), with its mask if `mask_path` is given.

    `paths` is one file, or several that hold its channels. The values become uint8, or floats in
    [0, 1]. A JPEG may be decoded at a reduced size, with sides of no less than `at_least` pixels.
    """
    rasters = []
    for path in paths:
        with reading(path):
            rasters.append(open_raster(path, at_least))
    reference, mask = rasters[0].nifti, None
    if mask_path:
        with reading(mask_path):
            mask = _arranged_mask(open_raster(mask_path, is_mask=True), reference)
    parts = []
    for path, raster in zip(paths, rasters, strict=True):
        with reading(path):
            if reference is None:
                parts.append(_scaled(_arranged_image(raster, mask)))
            else:
                parts.append(_scaled(_arranged_nifti(raster, reference, mask)))
        other_path, other = (mask_path, mask.values) if mask else (paths[0], parts[0].image)
        if (size := _size(parts[-1].image.shape)) != (wanted := _size(other.shape)):
            raise ValueError(f"{path} is {size}, and {other_path} is {wanted}. Give them one size.")
    if len(parts) == 1:
        return parts[0]._replace(mask=mask)
    images = [x.image / 255 if x.image.dtype == torch.uint8 else x.image for x in parts]
    return Case(torch.cat(images, dim=2), [x for part in parts for x in part.ranges], mask)


def picture_tensor(raster: Raster) -> Tensor:
    """Convert a decoded 2D image to a tensor (C, H, W), of uint8 or of floats in [0, 1]."""
    return _scaled(_arranged(raster, raster.axes)).image[0, 0]


def _size(shape: Sequence[int]) -> str:
    frames, slices, _, height, width = shape
    counts = (f" in {n} {name}" for n, name in ((slices, "slices"), (frames, "frames")) if n > 1)
    return f"{height}×{width}{''.join(counts)}"


def _arranged_mask(mask: Raster, reference: object) -> Raster:
    """Reorder a decoded mask's axes to (T, Z, C, H, W): time, slices, channels, rows, columns."""
    if (mask.nifti is None) != (reference is None):
        raise ValueError(
            "only one of it and its image is NIfTI, so their axes may differ. Save both alike"
        )
    if reference is not None:
        values = to_slices(mask.values, mask.nifti or reference, reference)
        return Raster(_from_one_hot(values), "TZCYX", palette=mask.palette)
    # ImageJ labels the pages of a plain stack as channels. In a mask, they must be slices.
    axes = "ZYX" if mask.axes == "CYX" else mask.axes
    mask = mask if axes else Raster(mask.values.squeeze())
    return _arranged(mask, axes or _array_axes(mask.values.shape, None))


def _from_one_hot(values: np.ndarray) -> np.ndarray:
    """Convert a 4D one-hot mask to class numbers. Return any other mask unchanged."""
    binary = len(values) > 1 and np.isin(values, (0, 1)).all()
    if not binary or values.any((1, 2, 3, 4)).sum() < 2 or (cover := values.sum(0)).max() > 1:
        return values
    return (values.argmax(0) + (0 if cover.all() else cover))[None]


def _arranged_nifti(image: Raster, reference: object, mask: Raster | None) -> Raster:
    """Reorder a NIfTI image to (T, Z, C, H, W), deciding if its fourth axis is time or channels."""
    values = to_slices(image.values, image.nifti or reference, reference)
    if len(values) == 1 or values.shape[2] > 1:
        return Raster(values, "TZCYX")
    as_channels = len(mask.values) == 1 if mask else len(values) <= _MOST_CHANNELS

    return Raster(values.swapaxes(0, 2) if as_channels else values, "TZCYX")


def _arranged_image(image: Raster, mask: Raster | None) -> Raster:
    """Reorder a decoded image's axes to (T, Z, C, H, W): time, slices, channels, rows, columns."""
    flat = mask.values.shape[3:] if mask and mask.values.shape[:2] == (1, 1) else None
    axes = image.axes or _array_axes(image.values.shape, flat)
    if (axes == "QYX" and flat) or (axes == "YXQ" and (flat or not mask)):
        axes = axes.replace("Q", "C")
    elif axes == "CYX" and mask and not flat:
        axes = "ZYX"
    return _arranged(image, axes)


def _array_axes(shape: Sequence[int], flat_mask: Sequence[int] | None) -> str:
    """Guess what an array's axes mean, as a letter for each: C channels, Z slices, Y and X pixels.

    `flat_mask` is the (H, W) of the array's mask, if that is 2D; a third axis is then channels.
    Otherwise channels are the shortest axis (of three axes, only if it is very short), and slices
    the shortest of the rest.
    """
    if not 2 <= len(shape) <= 4:
        raise ValueError(f"it has shape {tuple(shape)}, and so is no image or volume")
    if len(shape) == 3 and flat_mask:
        return "CYX" if tuple(shape[1:]) == flat_mask else "YXC"
    extra = "CZ" if len(shape) == 4 or min(shape) <= _MOST_CHANNELS else "Z"
    named = dict(zip(np.argsort(shape, kind="stable")[: len(shape) - 2], extra, strict=False))
    plane = iter("YX")
    return "".join(named.get(axis) or next(plane) for axis in range(len(shape)))


def _arranged(raster: Raster, axes: str) -> Raster:
    """Reorder a decoded image's axes to (T, Z, C, H, W): time, slices, channels, rows, columns."""
    order = ("T", "ZQ", "CS", "Y", "X") if {"Z", "Q"} & set(axes) else ("", "T", "CS", "Y", "X")
    groups = [[n for n, x in enumerate(axes) if x in names] for names in order]

    def ordered(values: np.ndarray) -> np.ndarray:
        shape = [int(np.prod([values.shape[n] for n in group])) for group in groups]
        return values.transpose([n for group in groups for n in group]).reshape(shape)

    values = ordered(raster.values)
    is_picture = "S" in axes or values.shape[:3] == (1, 1, 1)
    alpha = None if raster.alpha is None else ordered(raster.alpha)
    return Raster(values, "TZSYX" if is_picture else "TZCYX", None, alpha, raster.palette)


def _scaled(image: Raster) -> Case:
    """Convert a decoded image (T, Z, C, H, W) to a tensor of uint8, or of floats in [0, 1]."""
    values = image.values
    if image.palette is not None:
        values = np.moveaxis(image.palette[values[:, :, 0]], -1, 2)
    values = values.astype(np.uint8) * 255 if values.dtype == bool else values
    channels = np.moveaxis(values, 2, 0)
    ranges = [(float(x.min()), float(x.max())) for x in channels]
    if not np.isfinite(ranges).all():
        raise ValueError("it holds NaN or infinite values")
    if values.dtype != np.uint8:
        values = scaled_picture(values) if "S" in image.axes else scaled_scan(values)
    if image.alpha is not None:
        values = on_background(values, image.alpha)
    return Case(torch.from_numpy(values.copy(order="K")), ranges)
