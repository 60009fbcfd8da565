"""Convert tensors, PIL images and NumPy arrays to plain tensors, and back."""

import copy
from functools import cache
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageMode
from torch import Tensor
from torchvision import tv_tensors

Layout = tuple[tuple[int, ...], torch.dtype]


def layout_of(value: Any) -> Layout | None:
    """Return the shape and dtype of `to_tensor(value)`, or None if `value` is no kind of array."""
    if isinstance(value, Tensor):
        return tuple(value.shape), value.dtype
    if isinstance(value, Image.Image):
        mode = ImageMode.getmode(value.mode)
        dtype = {"F": torch.float32, "I": torch.int32}.get(value.mode[0], torch.uint8)
        return (1 if mode.basemode == "L" else 3, value.height, value.width), dtype
    if isinstance(value, np.ndarray) and value.dtype.kind in "buif" and value.itemsize <= 8:
        return value.shape, _torch_dtype(value.dtype)
    return None


@cache
def _torch_dtype(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)  # NumPy takes 10 µs to name a dtype.


def to_tensor(value: Any) -> Tensor:
    """Return a plain tensor, which may share memory. A PIL image gives (1 or 3, H, W)."""
    if isinstance(value, Tensor):
        # A subclass of torch's own, such as a fake tensor under compilation, stays what it is.
        is_torchs = type(value).__module__.partition(".")[0] == "torch"
        return value if is_torchs else value.as_subclass(Tensor)
    if isinstance(value, Image.Image):
        if value.mode[0] in "IF":
            dtype = np.float32 if value.mode == "F" else np.int32
            return torch.from_numpy(np.array(value, dtype))[None]
        mode = "L" if ImageMode.getmode(value.mode).basemode == "L" else "RGB"
        value = value.convert("RGBA") if value.mode == "P" else value
        pixels = np.array(value if value.mode == mode else value.convert(mode))
        return torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)
    value = np.asarray(value)
    # torch cannot wrap arrays that have negative strides, are read-only or are byte-swapped.
    if min(value.strides, default=0) < 0 or not (value.flags.writeable and value.dtype.isnative):
        value = value.astype(value.dtype.name, order="C")
    return torch.from_numpy(value)


def from_tensor(tensor: Tensor, like: Any) -> Any:
    """Convert `tensor` to the type, memory format and metadata of the original input, `like`."""
    if isinstance(like, np.ndarray):
        return np.ascontiguousarray(tensor.numpy(), like.dtype)
    if isinstance(like, Image.Image):
        image = _to_pil(tensor.permute(1, 2, 0).squeeze(2).contiguous().numpy(), like)
        # A quantized image has a new palette, so the old transparent index does not apply.
        own = {key: x for key, x in like.info.items() if key != "transparency" or like.mode != "P"}
        image.info = copy.deepcopy(own) | image.info
        return image
    last = like.ndim == 4 and not like.is_contiguous() and like.stride(1) == 1
    layout = torch.channels_last if last else torch.contiguous_format
    tensor = tensor.contiguous(memory_format=layout)
    if type(like).__module__.partition(".")[0] == "torch":
        return tensor
    if isinstance(like, tv_tensors.TVTensor):
        return tv_tensors.wrap(tensor, like=like)
    result = tensor.as_subclass(type(like))
    vars(result).update(copy.deepcopy(vars(like)))
    return result


def _to_pil(pixels: np.ndarray, like: Image.Image) -> Image.Image:
    if like.mode[0] == "I":
        deep = pixels.astype(ImageMode.getmode(like.mode).typestr)
        return Image.frombytes(like.mode, pixels.shape[::-1], deep.tobytes())
    image = Image.fromarray(pixels)
    if image.mode == like.mode:
        return image.copy() if image.readonly else image
    if like.mode in ("P", "PA", "RGBA", "LA") and like.has_transparency_data:
        image.putalpha(like.convert("RGBA").getchannel("A"))
    return image.quantize() if like.mode == "P" else image.convert(like.mode)
