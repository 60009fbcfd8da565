"""PIL images. Their mode, and not their number of bands, decides how they are read."""

import copy
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageMode
from torch import Tensor

from sdg_transforms._core.limits import check_pixels
from sdg_transforms.samples.containers.base import Container
from sdg_transforms.samples.roles import Role


class PILContainer(Container):
    def holds(self, value: Any) -> bool:
        return isinstance(value, Image.Image)

    def shape(self, value: Image.Image) -> tuple[int, ...]:
        return 1 if _is_grey(value) else 3, value.height, value.width

    def dtype(self, value: Image.Image) -> torch.dtype:
        deep = torch.int32 if value.mode.startswith("I") else torch.uint8
        return torch.float32 if value.mode == "F" else deep

    def to_tensor(self, value: Image.Image) -> Tensor:
        if value.mode.startswith("I"):
            return torch.from_numpy(np.array(value).astype(np.int32))[None]
        return from_pil(value)

    def from_tensor(self, tensor: Tensor, like: Image.Image) -> Image.Image:
        image = to_pil(tensor, like)
        if not like.info:
            return image
        # A re-quantized image has a new palette, so the old transparent index does not apply.
        own = {key: x for key, x in like.info.items() if key != "transparency" or like.mode != "P"}
        image.info = copy.deepcopy(own) | image.info
        return image

    def full_range(self, value: Image.Image) -> tuple[float, float] | None:
        return (0, 65535) if value.mode.startswith("I") else None

    def copy(self, value: Image.Image) -> Image.Image:
        return value.copy()

    def declared_role(self, value: Image.Image) -> Role:
        return Role.SAMPLE


def _is_grey(image: Image.Image) -> bool:
    return ImageMode.getmode(image.mode).basemode == "L"


def from_pil(image: Image.Image) -> Tensor:
    """Convert to a tensor without alpha: (1, H, W) for grey modes, and otherwise (3, H, W).

    The dtype is uint8, or float32 for modes with more than 8 bits.
    """
    check_pixels(image.height, image.width)
    if image.mode == "F":
        return torch.from_numpy(np.array(image))[None]
    if image.mode.startswith("I"):
        return torch.from_numpy(np.asarray(image, dtype=np.float32) / 65535)[None]
    if _is_grey(image):
        return torch.from_numpy(np.array(image.convert("L")))[None]
    colour = image.convert("RGBA") if image.has_transparency_data else image
    return torch.from_numpy(np.array(colour.convert("RGB"))).permute(2, 0, 1)


def to_pil(pixels: Tensor, like: Image.Image) -> Image.Image:
    """Make an image of `pixels`, (1 or 3, H, W), with the mode and the alpha of `like`."""
    planes = pixels.contiguous().numpy()
    array = planes[0]
    if like.mode == "F":
        return Image.fromarray(array)
    if like.mode.startswith("I"):
        deep = array.astype(ImageMode.getmode(like.mode).typestr)
        return Image.frombytes(like.mode, like.size, deep.tobytes())
    size = array.shape[::-1]
    bands = [Image.frombuffer("L", size, plane, "raw", "L", 0, 1) for plane in planes]
    image = Image.merge("RGB", bands) if len(bands) == 3 else bands[0].copy()
    if image.mode == like.mode:
        return image
    if like.mode == "P" and not like.has_transparency_data:
        return image.quantize()
    if like.mode in ("P", "PA", "RGBA", "LA"):
        image.putalpha(like.convert("RGBA").getchannel("A"))
    return image.quantize() if like.mode == "P" else image.convert(like.mode)
