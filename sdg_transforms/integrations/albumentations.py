"""The transforms as steps of an albumentations pipeline."""

import copy
from typing import Any

import albumentations
import numpy as np
import torch
from torch.utils.data import get_worker_info

from sdg_transforms.integrations.seeding import drawing_from
from sdg_transforms.nn.xcrop.boxes import pixel_box
from sdg_transforms.samples.kinds.image import IMAGE


def adapt(transform: Any) -> Any:
    if transform._sample_kind is not IMAGE:
        raise ValueError("albumentations is for images. For audio, use to_audiomentations().")
    transform = copy.copy(transform)
    transform.keys = transform.masks = None  # albumentations names them itself.
    return CropAdapter(transform) if transform.kind == "xcrop" else AppearanceAdapter(transform)


def _next_seed(step: albumentations.BasicTransform) -> int:
    """Draw a seed from the pipeline's generator.

    DataLoader workers inherit copies of that generator. If the user gave no seed, the worker's own
    is added, so that workers and epochs do not repeat each other.
    """
    worker = get_worker_info() if step.seed is None else None
    return (step.py_random.getrandbits(32) + (worker.seed if worker else 0)) % 2**32


class AppearanceAdapter(albumentations.ImageOnlyTransform):
    """Masks, boxes and keypoints pass through, and tell the transform what it must not erase."""

    def __init__(self, transform: Any, p: float = 1.0) -> None:
        super().__init__(p=p)
        self.transform = transform

    def get_params_dependent_on_data(
        self, params: dict[str, Any], data: dict[str, Any]
    ) -> dict[str, Any]:
        labelled = any(name in data for name in ("mask", "masks", "bboxes", "keypoints"))
        return {"seed": _next_seed(self), "labels": labelled}

    def apply(self, img: np.ndarray, seed: int, labels: list[Any], **_: Any) -> np.ndarray:
        with drawing_from(seed):
            return self.transform({"image": img} | ({"masks": []} if labels else {}))["image"]

    def apply_to_images(
        self, images: np.ndarray, seed: int, labels: list[Any], **_: Any
    ) -> np.ndarray:
        return np.stack([self.apply(image, seed, labels) for image in images])

    def apply_to_volume(self, volume: np.ndarray, seed: int, **_: Any) -> np.ndarray:
        """(D, H, W) or (D, H, W, C)."""
        transform = copy.copy(self.transform)
        transform.spatial_dims = 3
        channels = volume[None] if volume.ndim == 3 else np.moveaxis(volume, -1, 0)
        with drawing_from(seed):
            views = transform(torch.from_numpy(channels.copy())).numpy()
        return views[0] if volume.ndim == 3 else np.ascontiguousarray(np.moveaxis(views, 0, -1))

    def apply_to_volumes(self, volumes: np.ndarray, seed: int, **_: Any) -> np.ndarray:
        return np.stack([self.apply_to_volume(volume, seed) for volume in volumes])


class CropAdapter(albumentations.RandomResizedCrop):
    """`XCrop` draws the box, and albumentations moves the image and every label."""

    def __init__(self, transform: Any, p: float = 1.0) -> None:
        # OpenCV's flags.
        flags = {"nearest": 0, "nearest-exact": 6, "bicubic": 2, "box": 3, "lanczos": 4}
        shrinking = "image" if transform.antialias else None
        interpolation = flags.get(transform.interpolation.value, 1)
        super().__init__(
            transform.size, interpolation=interpolation, area_for_downscale=shrinking, p=p
        )
        self.transform = transform

    def get_params_dependent_on_data(
        self, params: dict[str, Any], data: dict[str, Any]
    ) -> dict[str, Any]:
        image = data["image"] if "image" in data else data.get("images", data.get("volume"))[0]  # type: ignore[index]
        with drawing_from(_next_seed(self)):
            box = self.transform.make_params([image])["boxes"].tolist()
        top, left, height, width = pixel_box(box, *image.shape[:2])
        return {"crop_coords": (left, top, left + width, top + height)}
