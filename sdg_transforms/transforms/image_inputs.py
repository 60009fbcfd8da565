"""Which of a sample's parts are images, and why one that should be is not."""

from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor
from torchvision import tv_tensors

from sdg_transforms._limits import check_pixels

_DECLARED = (PIL.Image.Image, tv_tensors.Image, tv_tensors.Video)


def is_plain(value: Any) -> bool:
    return isinstance(value, Tensor) and not isinstance(value, tv_tensors.TVTensor)


def is_declared_image(value: Any) -> bool:
    return isinstance(value, _DECLARED)


def is_annotation(value: Any) -> bool:
    """Whether it is a mask, boxes or keypoints."""
    return isinstance(value, tv_tensors.TVTensor) and not is_declared_image(value)


def find_images(inputs: list[Any]) -> list[bool]:
    """Which inputs are images: the PIL and `tv_tensors` ones, or else one plain tensor.

    That is the first shaped like an image, colour before grey, so a label may stand before it.
    """
    if any(map(is_declared_image, inputs)):
        return list(map(is_declared_image, inputs))
    plain = [index for index, value in enumerate(inputs) if is_plain(value)]
    fitting = [index for index in plain if _fault(inputs[index]) is None]
    if fitting:
        chosen = max(fitting, key=lambda index: inputs[index].shape[-3])
        return [index == chosen for index in range(len(inputs))]
    if any(isinstance(value, np.ndarray) and value.ndim > 1 for value in inputs):
        raise TypeError(
            "Got a NumPy array. Convert it first: put v2.ToImage() before this transform."
        )
    if plain:
        raise _fault(max((inputs[index] for index in plain), key=Tensor.dim)) or AssertionError
    kinds = ", ".join(sorted({type(value).__name__ for value in inputs})) or "nothing"
    raise TypeError(
        f"Found no image in the input ({kinds}). Pass a PIL image or a (C, H, W) tensor."
    )


def _fault(tensor: Tensor) -> Exception | None:
    shape = tuple(tensor.shape)
    if len(shape) < 3:
        return ValueError(
            f"These weights are for images (..., C, H, W), and got a tensor of shape {shape}. Give "
            "a grey image its channel axis with x[None]; a waveform needs audio weights."
        )
    if shape[-3] not in (1, 3):
        if shape[-1] in (1, 3, 4):
            return ValueError(
                f"Shape {shape} looks like (H, W, C), and images are (C, H, W). Use "
                "x.movedim(-1, -3), which is x.permute(2, 0, 1) for one image."
            )
        return ValueError(
            f"An image tensor has 1 or 3 channels, and shape {shape} has {shape[-3]}. Pass RGBA or "
            "CMYK as a PIL image, or take the colour channels; a waveform needs audio weights."
        )
    if not tensor.is_floating_point() and tensor.dtype not in (torch.uint8, torch.uint16):
        return TypeError(
            f"An image must be uint8, uint16 or float, not {tensor.dtype}. Convert it."
        )
    if 0 in shape[-2:]:
        return ValueError(f"The image has no pixels: its shape is {shape}.")
    return None


def sample_shape(image: Any) -> tuple[int, ...]:
    """The leading axes that count samples. A video's frames are one sample."""
    if isinstance(image, PIL.Image.Image):
        check_pixels(image.height, image.width)
        return ()
    if not isinstance(image, Tensor):
        raise TypeError(f"Expected a PIL image or a tensor, not {type(image).__name__}.")
    if fault := _fault(image):
        raise fault
    check_pixels(*image.shape[-2:])
    return tuple(image.shape[: -4 if isinstance(image, tv_tensors.Video) else -3])
