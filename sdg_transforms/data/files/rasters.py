"""Open image files as arrays of their stored values, with the axes that each format declares."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from PIL import ExifTags, Image, ImageOps

from sdg_transforms._core.limits import check_image
from sdg_transforms._core.messages import import_extra

#: The axes to flip for each EXIF or TIFF orientation. For 5 to 8, Y and X are swapped first.
_UPRIGHT = {2: "X", 3: "YX", 4: "Y", 5: "", 6: "X", 7: "YX", 8: "Y"}


class Raster(NamedTuple):
    values: np.ndarray
    #: A letter for each axis: T time, Z slices, Q pages of unknown meaning, Y rows, X columns,
    #: C channels, S red, green and blue. It is empty if the file does not say.
    axes: str = ""
    #: The NIfTI image that the values came from, for its affine and header.
    nifti: Any = None
    #: Opacity in the values' own range, with the same axes and one channel.
    alpha: np.ndarray | None = None
    #: The colours (N, 3) that the values index.
    palette: np.ndarray | None = None


def open_raster(path: Path, at_least: int | None = None, is_mask: bool = False) -> Raster:
    """Decode an image, NIfTI or .npy file to an array of its stored values, with their axes.

    An EXIF or TIFF orientation tag is applied. A JPEG may be decoded at a reduced size, with sides
    of no less than `at_least` pixels. With `is_mask`, the values are not inverted even where a TIFF
    says to show 0 as white.
    """
    name = path.name.lower()
    if name.endswith(".npy"):
        return Raster(_loaded(np.load(path, mmap_mode="r")).squeeze())
    if name.endswith((".nii", ".nii.gz")):
        nifti = import_extra("nibabel", "medical").load(path)
        return Raster(_loaded(nifti.dataobj), nifti=nifti)
    if name.endswith((".tif", ".tiff")):
        return _open_tiff(path, is_mask)
    with Image.open(path) as image:
        check_image(image.size)
        deep = image.format == "PNG" and image.tile[0][3] in ("RGB;16B", "RGBA;16B", "LA;16B")
        if deep:
            return _open_deep_png(path, image.getexif().get(ExifTags.Base.Orientation, 1))
        if at_least:
            image.draft(None, (at_least, at_least))
        return pillow_raster(ImageOps.exif_transpose(image))


def pillow_raster(image: Image.Image) -> Raster:
    """Convert a PIL image to an array (H, W, C) of grey values, palette indices or RGB."""
    alpha = palette = None
    if image.has_transparency_data and not image.mode.startswith("I"):
        alpha = np.array(image.convert("RGBA").getchannel("A"))[..., None]
    if image.mode == "P":
        palette = np.zeros((256, 3), np.uint8)
        colours = np.reshape(image.getpalette() or [], (-1, 3))
        palette[: len(colours)] = colours
    if len(image.getbands()) == 1 or image.mode == "LA":
        values = np.array(image.getchannel(0) if image.mode == "LA" else image)
        return Raster(values[..., None], "YXC", alpha=alpha, palette=palette)
    return Raster(np.array(image.convert("RGB")), "YXS", alpha=alpha)


def _loaded(lazy: Any) -> np.ndarray:
    check_image((), math.prod(lazy.shape))
    values = np.asarray(lazy)
    if values.dtype.names:  # NIfTI's RGB and RGBA, whose colours go on its axis of channels.
        values = structured_to_unstructured(values)[..., :3]
        return values.reshape(*(*lazy.shape, 1, 1)[:4], 3)
    return values


def _open_tiff(path: Path, is_mask: bool) -> Raster:
    with import_extra("tifffile", "medical").TiffFile(path) as file:
        first = file.series[0]
        # A stack that was written page by page has a series for each page.
        parts = [x for x in file.series if x.shape == first.shape]
        check_image(
            (first.keyframe.imagelength, first.keyframe.imagewidth), len(parts) * first.size
        )
        values, axes = np.stack([x.asarray() for x in parts]), "Q" + first.axes
        page, dumped = first.keyframe, file.is_shaped
        orientation, colours = page.tags.valueof("Orientation", 1), page.colormap
    shown_as = getattr(page.photometric, "name", "")
    if values.dtype.kind == "u" and page.bitspersample in (2, 4) and shown_as != "PALETTE":
        values = values * (255 // (2**page.bitspersample - 1))
    if (
        shown_as == "MINISWHITE"
        and not is_mask
        and values.dtype.kind in "bu"
        and values.itemsize == 1
    ):
        values = ~values
    axes = "".join(
        x if x in "TZYXCS" else "Q" for x, side in zip(axes, values.shape, strict=True) if side > 1
    )
    values = values.squeeze()
    # tifffile stores any array as pages of its last two axes, even one of shape (H, W, bands).
    if dumped and axes == "QYX" and 2 * values.shape[2] <= min(*values.shape[:2], 64):
        return Raster(values, "YXQ")
    if len(set(axes)) < len(axes) or not {"Y", "X"} <= set(axes):
        return Raster(values)
    raster = _upright(Raster(values, axes), orientation)
    if shown_as == "PALETTE" and colours is not None and "S" not in axes:
        return raster._replace(palette=(colours >> 8 * (colours.max() > 255)).astype(np.uint8).T)
    if "S" not in axes:
        return raster
    bands = values.shape[axes.index("S")]
    if shown_as == "SEPARATED" and bands == 4 and values.dtype == np.uint8:  # CMYK.
        inks, black = np.split(255 - raster.values, [3], axes.index("S"))
        return raster._replace(values=(inks * (black / 255)).round().astype(np.uint8))
    # Writers tag any extra band as alpha, even infrared. Real alpha is mostly 0 or fully opaque.
    if tuple(page.extrasamples) in ((1,), (2,)) and bands in (2, 4) and values.dtype.kind == "u":
        last, opaque = values.take(-1, axes.index("S")), np.iinfo(values.dtype).max
        if last.max() == opaque and np.isin(last, (0, opaque)).mean() > 0.5:
            return _with_alpha(raster)
    is_colour = bands == 3 and shown_as in ("RGB", "YCBCR")
    return raster if is_colour else raster._replace(axes=raster.axes.replace("S", "C"))


def _open_deep_png(path: Path, orientation: int) -> Raster:
    values = import_extra("imagecodecs", "medical").png_decode(path.read_bytes())
    raster = _upright(Raster(values, "YXS"), orientation)
    return raster if values.shape[2] == 3 else _with_alpha(raster)


def _with_alpha(raster: Raster) -> Raster:
    values, alpha = np.split(raster.values, [-1], raster.axes.index("S"))
    return Raster(values, raster.axes, alpha=alpha)


def _upright(raster: Raster, orientation: int) -> Raster:
    values, axis = raster.values, raster.axes.index
    if 5 <= orientation <= 8:
        values = values.swapaxes(axis("Y"), axis("X"))
    return raster._replace(values=np.flip(values, tuple(map(axis, _UPRIGHT.get(orientation, "")))))
