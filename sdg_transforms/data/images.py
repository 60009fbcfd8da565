"""Image files and PIL images as tensors."""

import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageMode, ImageOps
from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms._limits import check_pixels

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
    | {".avif", ".heic"}  # Counted as unreadable, not ignored, where Pillow has no decoder.
)


def read_image(path: Path, at_least: int | None = None) -> Tensor:
    """The upright picture, as `from_pil` gives it. A JPEG may shrink down to `at_least` px."""
    with Image.open(path) as image:
        check_pixels(image.height, image.width)
        if at_least:
            image.draft(None, (at_least, at_least))
        return from_pil(ImageOps.exif_transpose(image))


def from_pil(image: Image.Image) -> Tensor:
    """The colours without alpha: (1, H, W) for grey modes, else RGB. uint8, or float if deeper."""
    check_pixels(image.height, image.width)
    if image.mode == "F":
        return torch.from_numpy(np.array(image))[None]
    if image.mode.startswith("I"):
        return torch.from_numpy(np.asarray(image, dtype=np.float32) / 65535)[None]
    if ImageMode.getmode(image.mode).basemode == "L":
        return torch.from_numpy(np.array(image.convert("L")))[None]
    colour = image.convert("RGBA") if image.has_transparency_data else image
    return torch.from_numpy(np.array(colour.convert("RGB"))).permute(2, 0, 1)


def to_pil(pixels: Tensor, like: Image.Image) -> Image.Image:
    """The inverse of `from_pil`: `pixels` in the mode of `like`, with its alpha."""
    array = pixels.permute(1, 2, 0).squeeze(2).numpy()
    if like.mode == "F":
        return Image.fromarray(array)
    if like.mode.startswith("I"):
        deep = (array * 65535).round().astype(ImageMode.getmode(like.mode).typestr)
        return Image.frombytes(like.mode, like.size, deep.tobytes())
    image = Image.fromarray(array)
    if like.mode == "P" and not like.has_transparency_data:
        return image.quantize()
    if like.mode in ("P", "PA", "RGBA", "LA"):
        image.putalpha(like.convert("RGBA").getchannel("A"))
    return image.quantize() if like.mode == "P" else image.convert(like.mode)


def to_float(pixels: Tensor) -> Tensor:
    """float32, with an integer dtype's range mapped onto [0, 1]."""
    if pixels.is_floating_point():
        return pixels.float()
    return pixels.float().div_(torch.iinfo(pixels.dtype).max)


def out_of_range(unit: Tensor) -> str | None:
    """The span of values that are not an image in [0, 1], give or take a bicubic overshoot."""
    low, high = (bound.item() for bound in unit.detach().aminmax())
    if math.isnan(low):
        raise ValueError("The image holds NaN. Repair it or leave it out.")
    if low < -0.45 or high > 1.45:
        return f"{low:.3g} to {high:.3g}"
    return None


def square(pixels: Tensor, size: int) -> Tensor:
    """The largest central square, as RGB floats (3, size, size)."""
    centre = tvf.center_crop(pixels, [min(pixels.shape[-2:])])
    if centre.dtype != torch.uint8:
        centre = to_float(centre)
    return to_float(tvf.resize(centre, [size, size])).clamp(0, 1).expand(3, -1, -1)
