"""Run a transform as a step of a batchgeneratorsv2 pipeline, such as nnU-Net's."""

import copy
from typing import Any

import numpy as np
import torch
from batchgeneratorsv2.transforms.base.basic_transform import BasicTransform, ImageOnlyTransform
from torch import Tensor

_LABEL_KEYS = ("segmentation", "regression_target", "keypoints", "bbox")


class MarkBinaryChannels(BasicTransform):
    """Note the channels that hold a mask, before a rotation interpolates them into many values."""

    def __call__(self, **data_dict: Any) -> dict[str, Any]:
        return data_dict | {"binary_channels": _binary(data_dict["image"])}


def _binary(image: Tensor) -> Tensor:
    """Tell which channels hold at most two values, beside the zeros of padding."""
    flat = image.flatten(1)
    for values in flat[:, :: flat.shape[1] // 4096 | 1], flat:  # Few scans need the whole pass.
        low, high = values.aminmax(dim=1, keepdim=True)
        if not (binary := ((values == low) | (values == high) | (values == 0)).all(1)).any():
            break
    return binary


class BatchgeneratorsAdapter(ImageOnlyTransform):
    """Transform one sample's `image`, a tensor (C, X, Y) or (C, X, Y, Z), and no other item.

    Channels are never mixed. One that holds only two values, such as a cascade's one-hot channel,
    is a label and is left as it is. An augmentation with neither `value_range` nor `mean` gets
    `value_range="auto"`, because images in these pipelines are usually z-scored.

    Args:
        transform: A transform or recipe for images that moves no pixels.
        retain_stats: Restore each channel's mean and standard deviation, so that z-scored
            images stay z-scored. Zeros that the transform keeps at zero are not counted.
    """

    def __init__(self, transform: Any, retain_stats: bool = False) -> None:
        super().__init__()
        self.transform, self.retain_stats = transform, retain_stats
        self._steps = getattr(transform, "transforms", [transform])
        if any(step.modality != "image" for step in self._steps):
            raise ValueError("batchgenerators is for images. For audio, use to_audiomentations().")
        if getattr(transform, "kind", None) == "xcrop":
            fix = "Those pipelines choose their own patches: crop with SpatialTransform."
            raise ValueError(f"XCrop cannot be a batchgenerators step. {fix}")

    def get_parameters(self, **data_dict: Any) -> dict[str, Any]:
        if data_dict.get("image") is None:
            raise ValueError(f"The step needs an item called image, and got {list(data_dict)}.")
        # nnU-Net's workers reseed NumPy but not torch, so torch would give them all one seed.
        return {
            "seed": int(np.random.randint(2**32, dtype=np.uint32)),
            "labelled": any(data_dict.get(key) is not None for key in _LABEL_KEYS),
            "binary": data_dict.get("binary_channels"),
        }

    def _apply_to_image(self, img: Tensor, seed: int, labelled: bool, binary: Any = None) -> Tensor:
        if not isinstance(img, Tensor):
            raise TypeError(f"image must be a torch tensor, not {type(img).__name__}.")
        if img.ndim not in (3, 4):
            raise ValueError(
                "image must be one sample, (C, X, Y) or (C, X, Y, Z), and has the shape "
                f"{tuple(img.shape)}. Add a missing channel axis, or pass a batch sample by sample."
            )
        is_intensity = ~(_binary(img) if binary is None else binary)
        if not is_intensity.any():
            return img
        view = scans = img if is_intensity.all() else img[is_intensity]
        for number, step in enumerate(self._steps):
            view = _configured(step, img.ndim - 1)._seeded(view, seed + number, labelled)
        if self.retain_stats:
            view = torch.stack(list(map(_with_stats_of, scans, view)))
        if scans is img:
            return view
        result = img.to(view.dtype, copy=True)
        result[is_intensity] = view
        return result


def _configured(transform: Any, spatial_dims: int) -> Any:
    """Copy `transform`, sharing its weights, to take one image or volume that is not in a dict."""
    transform = copy.copy(transform)
    transform.keys, transform.masks, transform.spatial_dims = None, None, spatial_dims
    transform._known = {**transform._known, "colour": False}
    is_augmentation = hasattr(transform, "p")  # LocalNormalize takes floats of any scale.
    if is_augmentation and transform.value_range is None and transform.mean is None:
        transform.value_range = "auto"
    return transform


def _with_stats_of(channel: Tensor, view: Tensor) -> Tensor:
    """Give `view` the mean and deviation of `channel`, leaving out the zeros that they share."""
    if torch.equal(channel, view):
        return view
    counted = (channel != 0) | (view != 0)
    count = counted.count_nonzero()
    mean, view_mean = channel.sum() / count, view.sum() / count
    centred = (view - view_mean).mul_(counted)
    gain = (channel - mean).mul_(counted).norm() / centred.norm().clamp(min=1e-7)
    return centred.mul_(gain).add_(mean).mul_(counted)
