"""Read image files and their masks as (T, Z, C, H, W): time, slices, channels, rows, columns."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sdg_transforms._core.files import reading
from sdg_transforms._core.messages import warn_of_fit
from sdg_transforms.data.rasters import Raster, open_raster, to_slices
from sdg_transforms.inputs.ranges import OVERSHOOT, without_isolated_ends

#: An axis of up to this length is taken for channels, unless the file or its mask says otherwise.
_MOST_CHANNELS = 4
_SIZE = "{3}×{4} in {1} slice(s) and {0} frame(s)"


class Case(NamedTuple):
    #: (T, Z, C, H, W), as uint8 or as float32 in [0, 1].
    image: Tensor
    #: Each channel's least and greatest stored value.
    ranges: list[tuple[float, float]]
    #: The mask's stored values on the image's grid, with one channel or three colours.
    mask: Raster | None = None


def read_case(
    paths: Sequence[Path], mask_path: Path | None = None, at_least: int | None = None
) -> Case:
    """Read an image or scan from one file, or from several that hold its channels."""
    with reading(paths[0]):
        first, mask = open_raster(paths[0], at_least), None
    if mask_path:
        with reading(mask_path):
            mask = _arrange_mask(open_raster(mask_path), first.nifti)
    parts = []
    for path in paths:
        with reading(path):
            raster = first if path == paths[0] else open_raster(path, at_least)
            parts.append(to_case(raster, first.nifti, mask))
        other_path, other = (mask_path, mask.values) if mask else (paths[0], parts[0].image)
        size, wanted = (_SIZE.format(*x.shape) for x in (parts[-1].image, other))
        if size != wanted:
            raise ValueError(f"{path} is {size}, and {other_path} is {wanted}. Give them one size.")
    if len(parts) == 1:
        return parts[0]
    images = [x.image / 255 if x.image.dtype == torch.uint8 else x.image for x in parts]
    return Case(torch.cat(images, dim=2), [x for part in parts for x in part.ranges], mask)


def to_case(image: Raster, reference: Any = None, mask: Raster | None = None) -> Case:
    """Order a decoded image's axes, on the grid of any NIfTI `reference`, and scale its values."""
    image = _arrange_nifti(image, reference, mask) if reference else _arrange_image(image, mask)
    values = image.values
    if image.palette is not None:
        values = np.moveaxis(image.palette[values[:, :, 0].astype(int)], -1, 2)
    values = values.astype(np.uint8) * 255 if values.dtype == bool else values
    ranges = [(float(x.min()), float(x.max())) for x in np.moveaxis(values, 2, 0)]
    if not np.isfinite(ranges).all():
        raise ValueError("it holds NaN or infinite values")
    if values.dtype != np.uint8:
        values = _scale_picture(values) if "S" in image.axes else _scale_scan(values)
    if image.white_is_zero:
        values = (255 if values.dtype == np.uint8 else 1) - values
    if image.opacity is not None:
        values = _on_background(values, image.opacity)
    return Case(torch.from_numpy(values.copy(order="K")), ranges, mask)


def _arrange_mask(mask: Raster, reference: Any) -> Raster:
    if (mask.nifti is None) != (reference is None):
        raise ValueError("only one of it and its image is NIfTI. Save both alike, for their axes")
    if reference is None:
        # ImageJ labels the pages of a plain stack as channels. In a mask, they must be slices.
        axes = "ZYX" if mask.axes == "CYX" else mask.axes
        return _arrange(mask, axes or _guess_axes(mask.values.shape, None))
    values = to_slices(mask.values, mask.nifti, reference)
    is_binary = len(values) > 1 and np.isin(values, (0, 1)).all()
    # Binary volumes that do not overlap are one-hot. If they leave gaps, those are the background.
    if is_binary and values.any((1, 2, 3, 4)).sum() > 1 and (cover := values.sum(0)).max() == 1:
        values = (values.argmax(0) + (0 if cover.all() else cover))[None]
    return Raster(values, "TZCYX")


def _arrange_nifti(image: Raster, reference: Any, mask: Raster | None) -> Raster:
    """Decide if a fourth axis is time or channels. Headers give it a unit of time either way."""
    values = to_slices(image.values, image.nifti or reference, reference)
    is_short = len(values) <= _MOST_CHANNELS
    as_channels = values.shape[2] == 1 and (len(mask.values) == 1 if mask else is_short)
    if as_channels and not is_short:
        warn_of_fit(
            f"A 4D image has a 3D mask, so its {len(values)} volumes are read as channels. If they "
            "are frames in time, give it a 4D mask, or keep only the labelled frame."
        )
    return Raster(values.swapaxes(0, 2) if as_channels else values, "TZCYX")


def _arrange_image(image: Raster, mask: Raster | None) -> Raster:
    flat_mask = mask.values.shape[3:] if mask and mask.values.shape[:2] == (1, 1) else None
    axes = image.axes or _guess_axes(image.values.shape, flat_mask)
    if (axes == "QYX" and flat_mask) or (axes == "YXQ" and (flat_mask or not mask)):
        axes = axes.replace("Q", "C")
    elif axes == "CYX" and mask and not flat_mask:
        axes = "ZYX"
    return _arrange(image, axes)


def _guess_axes(shape: Sequence[int], flat_mask: Sequence[int] | None) -> str:
    """Name an array's axes: the shortest is channels, if short or absent from a 2D mask."""
    if not 2 <= len(shape) <= 4:
        raise ValueError(f"it has shape {tuple(shape)}, and so is no image or volume")
    if len(shape) == 3 and flat_mask:
        return "CYX" if tuple(shape[1:]) == flat_mask else "YXC"
    extra = "CZ" if len(shape) == 4 or min(shape) <= _MOST_CHANNELS else "Z"
    named = dict(zip(np.argsort(shape, kind="stable")[: len(shape) - 2], extra, strict=False))
    plane = iter("YX")
    return "".join(named.get(axis) or next(plane) for axis in range(len(shape)))


def _arrange(raster: Raster, axes: str) -> Raster:
    """Reorder the named `axes` to (T, Z, C, H, W). Without slices, frames take their place."""
    order = ("T", "ZQ", "CS", "Y", "X") if {"Z", "Q"} & set(axes) else ("", "T", "CS", "Y", "X")
    groups = [[n for n, axis in enumerate(axes) if axis in names] for names in order]

    def reorder(values: np.ndarray) -> np.ndarray:
        shape = [math.prod(values.shape[n] for n in group) for group in groups]
        return values.transpose([n for group in groups for n in group]).reshape(shape)

    values = reorder(raster.values)
    opacity = None if raster.opacity is None else reorder(raster.opacity)
    is_picture = "S" in axes or values.shape[:3] == (1, 1, 1)
    return raster._replace(values=values, axes="TZSYX" if is_picture else "TZCYX", opacity=opacity)


def _scale_scan(values: np.ndarray) -> np.ndarray:
    """Scale each channel of a scan (T, Z, C, H, W) to float32 in [0, 1], clipping the rest."""
    scaled = values.astype(np.float32)
    for channel in np.moveaxis(scaled, 2, 0):
        real = _real_values(channel)
        bounds = (0, 1) if real.min() >= 0 and real.max() <= 1 else _percentiles(real)
        channel[:] = _stretch(channel, *bounds)
    return scaled


def _scale_picture(values: np.ndarray) -> np.ndarray:
    """Scale to [0, 1] with one range for all channels, to keep colours. Clip only outliers."""
    floats = values.astype(np.float32)
    low, high = _percentiles(real := _real_values(floats))
    usual = real[(real >= 2 * low - high) & (real <= 2 * high - low)]
    low, high = usual.min(), usual.max()
    if values.dtype.kind == "f" and low >= 0 and high <= 1 + OVERSHOOT:
        low, high = 0, 1
    elif values.dtype.kind != "f" and low >= 0 and 2**14 <= high < 2**16:
        low, high = 0, 2**16 - 1
    return _stretch(floats, low, high)


def _on_background(values: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """Composite a transparent picture on white, or on black if all its visible pixels are white."""
    white = 255 if values.dtype == np.uint8 else 1
    background = white if ((values < white) & (opacity > 0)).any() or not opacity.any() else 0
    mixed = values * opacity + background * (1 - opacity)
    return mixed.round().astype(np.uint8) if white == 255 else mixed.astype(np.float32)


def _real_values(floats: np.ndarray) -> np.ndarray:
    """Drop isolated extreme values that mark missing data, such as −9999."""
    real = values = torch.from_numpy(floats.flatten())
    for _ in range(2):
        real = real.clamp(*without_isolated_ends(real))
    kept = floats.flatten()[(real == values).numpy()]
    # If the outliers are this rare, keep them: the percentiles will skip them anyway.
    return kept if kept.size <= 0.995 * floats.size else floats


def _percentiles(values: np.ndarray) -> tuple[float, float]:
    """Return the 0.5th and 99.5th percentiles, or the minimum and maximum if those are equal."""
    low, high = np.percentile(values, (0.5, 99.5)).tolist()
    return (low, high) if low < high else (float(values.min()), float(values.max()))


def _stretch(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return ((values - low) / (high - low or 1)).clip(0, 1)
