"""Open image files as arrays of their stored values, with the axes that each format declares."""

import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from PIL import ExifTags, Image, ImageOps

from sdg_transforms._core.checks import check_image
from sdg_transforms._core.messages import import_extra

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
#: The axes to flip for each EXIF or TIFF orientation. For 5 to 8, Y and X are swapped first.
_UPRIGHT = {2: "X", 3: "YX", 4: "Y", 6: "X", 7: "YX", 8: "Y"}
#: Pillow's mode for each TIFF colour space other than RGB, with its number of bands.
_COLOUR_MODES = {("SEPARATED", 4): "CMYK", ("YCBCR", 3): "YCbCr", ("CIELAB", 3): "LAB"}


class Raster(NamedTuple):
    values: np.ndarray
    #: A letter for each axis: T time, Z slices, Q pages of unknown meaning, Y rows, X columns,
    #: C channels, S red, green and blue. It is empty if the file does not say.
    axes: str = ""
    #: Opacity from 0 to 1, with the same axes and one channel.
    opacity: np.ndarray | None = None
    #: The colours (N, 3) that the values index.
    palette: np.ndarray | None = None
    white_is_zero: bool = False
    #: The NIfTI image that the values came from, for its affine.
    nifti: Any = None


def open_raster(path: Path, at_least: int | None = None) -> Raster:
    """Decode a file and turn it upright. A JPEG may be reduced to sides of `at_least` pixels."""
    if path.name.lower().endswith(".npy"):
        return Raster(_load(np.load(path, mmap_mode="r")).squeeze())
    if path.name.lower().endswith((".nii", ".nii.gz")):
        nifti = import_extra("nibabel", "medical").load(path)
        return Raster(_load(nifti.dataobj), nifti=nifti)
    with path.open("rb") as file:
        if file.read(4) in _TIFF_SIGNATURES:  # Pillow misreads some TIFFs without an error.
            return _open_tiff(path)
    with Image.open(path) as image:
        check_image(image.size)
        if image.format == "PNG" and image.tile[0][3] in ("RGB;16B", "RGBA;16B", "LA;16B"):
            values = import_extra("imagecodecs", "medical").png_decode(path.read_bytes())
            values = _upright(values, "YXS", image.getexif().get(ExifTags.Base.Orientation, 1))
            if values.shape[2] == 3:
                return Raster(values, "YXS")
            return Raster(values[..., :-1], "YXS", values[..., -1:] / np.float32(65535))
        if at_least:
            image.draft(None, (at_least, at_least))
        return pillow_raster(ImageOps.exif_transpose(image))


def pillow_raster(image: Image.Image) -> Raster:
    """Convert a PIL image to an array (H, W, C) of grey values, palette indices or RGB."""
    opacity = palette = None
    if image.has_transparency_data and not image.mode.startswith("I"):
        opacity = np.array(image.convert("RGBA"))[..., 3:] / np.float32(255)
    if image.mode == "P":
        colours = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
        palette = np.pad(colours, [(0, 256 - len(colours)), (0, 0)])
    if len(image.getbands()) == 1 or image.mode == "LA":
        return Raster(np.atleast_3d(np.array(image))[..., :1], "YXC", opacity, palette)
    return Raster(np.array(image.convert("RGB")), "YXS", opacity)


def _load(lazy: Any) -> np.ndarray:
    check_image((), math.prod(lazy.shape))
    values = np.asarray(lazy)
    if values.dtype.names:  # NIfTI's RGB and RGBA, whose colours go on its axis of channels.
        return structured_to_unstructured(values)[..., :3].reshape(*(*lazy.shape, 1, 1)[:4], 3)
    return values


def _open_tiff(path: Path) -> Raster:
    with import_extra("tifffile", "medical").TiffFile(path) as file:
        first, page = file.series[0], file.series[0].keyframe
        # A stack that was written page by page has a series for each page.
        parts = [x for x in file.series if x.shape == first.shape]
        check_image((page.imagelength, page.imagewidth), len(parts) * first.size)
        values, axes = np.stack([x.asarray() for x in parts]), "Q" + first.axes
        values = _upright(values, axes, page.tags.valueof("Orientation", 1))
        space, colours = getattr(page.photometric, "name", ""), page.colormap
        is_dump, imagej = file.is_shaped, file.imagej_metadata or {}
    kept = [n for n, axis in enumerate(axes) if values.shape[n] > 1 or axis in "YX"]
    values = values.reshape([values.shape[n] for n in kept])
    axes = "".join(axes[n] if axes[n] in "TZYXCS" else "Q" for n in kept)
    # tifffile stores any array as pages of its last two axes, even one of shape (H, W, bands).
    if is_dump and axes == "QYX" and 2 * values.shape[2] <= min(*values.shape[:2], 64):
        axes = "YXQ"
    # For ImageJ, it calls the pages of any plain stack channels.
    if axes == "CYX" and len(values) > 4 and imagej.get("mode") == "grayscale":
        axes = "QYX"
    palette = opacity = None
    if space == "PALETTE" and colours is not None:
        palette = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8).T
    elif page.bitspersample in (2, 4):
        values = values * (255 // (2**page.bitspersample - 1))
    if "S" in axes:
        values, opacity = _split_alpha(np.moveaxis(values, axes.index("S"), -1), page.extrasamples)
        # The JPEG decoder has converted interleaved YCbCr already.
        decoded = space == "YCBCR" and page.compression in (6, 7) and axes[-1] == "S"
        if not decoded and (mode := _COLOUR_MODES.get((space, values.shape[-1]))):
            values, decoded = _to_rgb(values, mode), True
        is_colour = values.shape[-1] == 3 and (decoded or space == "RGB")
        axes = axes.replace("S", "") + ("S" if is_colour else "C")
    is_named = len(set(axes)) == len(axes)
    return Raster(values, axes if is_named else "", opacity, palette, space == "MINISWHITE")


def _split_alpha(bands: np.ndarray, extra: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray | None]:
    """Split a TIFF's (..., bands) into colour and opacity, given its tag of `extra` samples."""
    if tuple(extra) not in ((1,), (2,)):
        return bands, None
    white = np.iinfo(bands.dtype).max if bands.dtype.kind in "ui" else 1
    colour, opacity = bands[..., :-1], bands[..., -1:] / np.float32(white)
    # Writers tag any extra band as alpha, even infrared. Real alpha is mostly 0 or fully opaque.
    if opacity.max() != 1 or np.isin(opacity, (0, 1)).mean() <= 0.5:
        return bands, None
    if extra[0] == 1:  # The colours are premultiplied.
        colour = (colour / opacity.clip(1e-6)).clip(0, white).astype(bands.dtype)
    return colour, opacity


def _to_rgb(bands: np.ndarray, mode: str) -> np.ndarray:
    """Convert (..., bands) from the colour space of a Pillow `mode` to 8-bit RGB."""
    levels = (bands >> 8 * (bands.itemsize - 1)).astype(np.uint8)
    row = Image.frombytes(mode, (levels[..., 0].size, 1), levels.tobytes())
    return np.array(row.convert("RGB")).reshape(*bands.shape[:-1], 3)


def _upright(values: np.ndarray, axes: str, orientation: int) -> np.ndarray:
    if 5 <= orientation <= 8:
        values = values.swapaxes(axes.index("Y"), axes.index("X"))
    return np.flip(values, tuple(map(axes.index, _UPRIGHT.get(orientation, ""))))


def to_slices(values: np.ndarray, nifti: Any, reference: Any) -> np.ndarray:
    """Turn the array (x, y, z, t, c) of a nibabel image into 2D slices, (T, Z, C, H, W).

    It is flipped and transposed onto the voxel grid of the image `reference`, and then to the
    orientation closest to RAS. Z has the coarsest spacing; a tie within 5% gives axial slices.
    """
    from nibabel import affines, orientations

    if not 2 <= values.ndim <= 5:
        raise ValueError(f"it has shape {values.shape}, and so is no image or volume")
    values = values.reshape(*values.shape, *[1] * (5 - values.ndim))
    if nifti is not reference:
        to_reference = np.linalg.inv(reference.affine) @ nifti.affine
        turn = orientations.io_orientation(to_reference)
        remainder = to_reference @ orientations.inv_ornt_aff(turn, values.shape)
        values = orientations.apply_orientation(values, turn)
        _check_grid(values.shape[:3], remainder, reference)
    to_ras = orientations.io_orientation(reference.affine)
    values = orientations.apply_orientation(values, to_ras)
    spacing = affines.voxel_sizes(reference.affine)[np.argsort(to_ras[:, 0])]
    coarse = spacing >= 0.95 * spacing.max()
    across = max(range(3), key=lambda axis: (values.shape[axis] == 1, coarse[axis], axis))
    return np.moveaxis(values, (3, across, 4), (0, 1, 2))


def _check_grid(shape: tuple[int, ...], to_reference: np.ndarray, reference: Any) -> None:
    """Refuse a grid whose corners are over a quarter of a voxel from those of `reference`."""
    grid, name = (*reference.shape, 1)[:3], reference.get_filename()
    if shape != grid:
        raise ValueError(f"it has {shape} voxels, and {name} has {grid}. Resample it to match")
    corners = np.array(list(itertools.product(*((0, side - 1) for side in grid), [1])))
    if (offset := np.abs(corners @ to_reference.T - corners).max()) > 0.25:
        raise ValueError(
            f"its affine and that of {name} disagree by up to {offset:.3g} voxels. Resample it "
            "onto that grid or, if its header is wrong, save it with that file's affine"
        )
