"""Run a transform as a step of a batchgeneratorsv2 pipeline, such as nnU-Net's."""

import copy
from typing import Any

import numpy as np
import torch
from batchgeneratorsv2.transforms.base.basic_transform import ImageOnlyTransform
from torch import Tensor

from sdg_transforms.samples.kinds.image import IMAGE

_LABEL_KEYS = ("segmentation", "regression_target", "keypoints", "bbox")


class BatchgeneratorsAdapter(ImageOnlyTransform):
    """Transform one sample's `image`, a tensor (C, X, Y) or (C, X, Y, Z), and no other item.

    A channel that holds only 0 and 1, such as a cascade's one-hot channel, is a label and is left
    as it is. An augmentation with neither `value_range` nor `mean` gets `value_range="auto"`,
    because images in these pipelines are usually z-scored.

    Args:
        transform: A transform or recipe for images that moves no pixels.
        retain_stats: Restore each channel's mean and standard deviation, so that z-scored
            images stay z-scored. Zeros that the transform keeps at zero are not counted.
    """

    def __init__(self, transform: Any, retain_stats: bool = False) -> None:
        super().__init__()
        self.transform = transform
        self.retain_stats = retain_stats
        for step in self._steps():
            if step._sample_kind is not IMAGE:
                raise ValueError(
                    "batchgenerators is for images. For audio, use to_audiomentations()."
                )
            if getattr(step, "kind", None) == "xcrop":
                raise ValueError(
                    "XCrop cannot be a batchgenerators step, since those pipelines choose their "
                    "own patches. Crop with batchgeneratorsv2's SpatialTransform."
                )

    def _steps(self) -> list[Any]:
        return getattr(self.transform, "transforms", [self.transform])

    def get_parameters(self, **data_dict: Any) -> dict[str, Any]:
        if data_dict.get("image") is None:
            raise ValueError(f"The step needs an item called image, and got {list(data_dict)}.")
        # nnU-Net's workers reseed NumPy but not torch, so torch would give them all one seed.
        return {
            "seed": int(np.random.randint(2**32, dtype=np.uint32)),
            "labelled": any(data_dict.get(key) is not None for key in _LABEL_KEYS),
        }

    def _apply_to_image(self, img: Tensor, seed: int, labelled: bool) -> Tensor:
        if not isinstance(img, Tensor):
            raise TypeError(f"image must be a torch tensor, not {type(img).__name__}.")
        if img.ndim not in (3, 4):
            raise ValueError(
                "image must be one sample, (C, X, Y) or (C, X, Y, Z), and has the shape "
                f"{tuple(img.shape)}. Add a missing channel axis, or pass a batch sample by sample."
            )
        is_intensity = ((img != 0) & (img != 1)).flatten(1).any(dim=1)
        if not is_intensity.any():
            return img
        view = img[is_intensity]
        for number, step in enumerate(self._steps()):
            view = _configured(step, img.ndim - 1)._seeded(view, seed + number, labelled)
        if self.retain_stats:
            view = torch.stack(list(map(_with_stats_of, img[is_intensity], view)))
        result = img.to(view.dtype, copy=True)
        result[is_intensity] = view
        return result


def _configured(transform: Any, spatial_dims: int) -> Any:
    """Copy `transform`, sharing its weights, to take one image or volume that is not in a dict.

    An augmentation with neither `value_range` nor `mean` gets `value_range="auto"`.
    """
    transform = copy.copy(transform)
    transform.keys, transform.masks, transform.spatial_dims = None, None, spatial_dims
    is_augmentation = hasattr(transform, "p")  # LocalNormalize takes floats of any scale.
    if is_augmentation and transform.value_range is None and transform.mean is None:
        transform.value_range = "auto"
    return transform


def _with_stats_of(channel: Tensor, view: Tensor) -> Tensor:
    """Give `view`, an augmented copy of `channel`, the mean and standard deviation of `channel`.

    Pixels that are zero in both, such as padding, are not counted and stay zero.
    """
    if torch.equal(channel, view):
        return view
    counted = (channel != 0) | (view != 0)
    std, mean = torch.std_mean(channel[counted], correction=0)
    view_std, view_mean = torch.std_mean(view[counted], correction=0)
    return ((view - view_mean) / view_std.clamp(min=1e-7) * std + mean).where(counted, view)
