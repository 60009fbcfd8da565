"""The transforms as steps of an albumentations pipeline."""

import copy
from typing import Any

import albumentations
import numpy as np
from torch.utils.data import get_worker_info

from sdg_transforms._core.messages import warn
from sdg_transforms._core.seeding import PrivateGenerator
from sdg_transforms.geada.crop.boxes import pixel_box
from sdg_transforms.integrations.describing import describe, rebuild

_LABELS = {"mask", "masks", "mask3d", "masks3d", "bboxes", "keypoints"}
#: OpenCV's flags for torchvision's interpolation modes.
_INTERPOLATIONS = {"nearest": 0, "nearest-exact": 6, "bicubic": 2, "box": 3, "lanczos": 4}


def adapt(transform: Any) -> Any:

    is_crop = getattr(transform, "kind", None) == "xcrop"
    return CropAdapter(transform) if is_crop else AppearanceAdapter(transform)


def _taken_over(transform: Any, p: float | None) -> tuple[Any, float]:
    """Copy `transform` for use in albumentations, which then decides when to apply it."""
    transform = rebuild(transform) if isinstance(transform, dict) else copy.copy(transform)
    p = getattr(transform, "p", 1.0) if p is None else p
    transform.p, transform.keys, transform.masks = 1.0, None, None
    transform._known = {**transform._known, "channels_last": True}
    describe(transform)  # Register the weights, so a worker's replay record works here too.
    return transform, p


def _next_seed(step: albumentations.BasicTransform) -> int:
    """Get a seed from the pipeline's random generator.

    DataLoader workers inherit copies of that generator. If the user gave no seed, the worker's own
    is added, so that workers and epochs do not repeat each other.
    """
    worker = get_worker_info() if step.seed is None else None
    return (step.py_random.getrandbits(32) + (worker.seed if worker else 0)) % 2**32


class _Described:
    """A mixin that lets albumentations save and replay a step without storing its network."""

    transform: Any
    p: float

    def get_transform_init_args(self) -> dict[str, Any]:
        return {"transform": describe(self.transform)}

    def get_dict_with_id(self) -> dict[str, Any]:
        return self._state() | {"id": id(self)}

    def to_dict_private(self) -> dict[str, Any]:
        state = self._state()
        if "weights" in state["transform"] and not state["transform"]["weights"]["source"]:
            warn(
                "These weights are only in memory, so another process cannot load a saved pipeline "
                "that uses them. Use save_pretrained(folder), and then from_pretrained(folder)."
            )
        return state

    def _state(self) -> dict[str, Any]:
        name = f"{type(self).__module__}.{type(self).__name__}"
        return {"__class_fullname__": name, "p": self.p} | self.get_transform_init_args()


class AppearanceAdapter(_Described, albumentations.ImageOnlyTransform):
    """An albumentations step that restyles images and volumes, and leaves their labels alone."""

    def __init__(self, transform: Any, p: float | None = None) -> None:
        self.transform, p = _taken_over(transform, p)
        super().__init__(p=p)

    def add_targets(self, additional_targets: dict[str, str]) -> None:
        """Register a pipeline's `additional_targets`, including masks, boxes and keypoints.

        An image-only step would ignore those, but this one must know whether an image has labels.
        """
        super().add_targets(additional_targets)
        self._additional_targets.update(additional_targets)

    def get_params_dependent_on_data(
        self, params: dict[str, Any], data: dict[str, Any]
    ) -> dict[str, Any]:
        given = (name for name, value in data.items() if value is not None)
        labelled = any(self._additional_targets.get(name, name) in _LABELS for name in given)
        return {"seed": _next_seed(self), "labelled": labelled, "skipped": self._skips}

    def should_apply(self, force_apply: bool = False) -> bool:
        """Also run on a skipped sample if that must be clamped to a `value_range`, as views are."""
        self._skips = not super().should_apply(force_apply)
        return not self._skips or isinstance(self.transform.value_range, tuple)

    def apply(
        self, img: np.ndarray, seed: int, labelled: bool = False, skipped: bool = False, **_: Any
    ) -> np.ndarray:
        return _run(self.transform, img, seed, labelled, skipped)

    def apply_to_volume(
        self, volume: np.ndarray, seed: int, labelled: bool = False, skipped: bool = False, **_: Any
    ) -> np.ndarray:
        """Transform a volume (D, H, W) or (D, H, W, C), with the same style for every slice."""
        transform = copy.copy(self.transform)
        transform.spatial_dims, transform._known = 3, {**transform._known, "slice_axis": -3}
        return _run(transform, volume, seed, labelled, skipped)


def _run(transform: Any, image: np.ndarray, seed: int, labelled: bool, skipped: bool) -> np.ndarray:
    if not skipped:
        return transform._seeded(image, seed, labelled)
    batch = transform._batch(image)
    return batch.restore(batch.skipped())


class CropAdapter(_Described, albumentations.RandomResizedCrop):
    """Let `XCrop` choose the box, and albumentations crop the image and every label."""

    def __init__(self, transform: Any, p: float | None = None) -> None:
        self.transform, p = _taken_over(transform, p)
        super().__init__(
            self.transform.size,
            interpolation=_INTERPOLATIONS.get(self.transform.interpolation.value, 1),
            area_for_downscale="image" if self.transform.antialias else None,
            p=p,
        )

    def should_apply(self, force_apply: bool = False) -> bool:
        """Always apply, since an image that is not cropped must still be resized."""
        self._crops = super().should_apply(force_apply)
        return True

    def get_params_dependent_on_data(
        self, params: dict[str, Any], data: dict[str, Any]
    ) -> dict[str, Any]:
        image = next(data[x] for x in ("image", "images", "volume", "volumes") if x in data)
        while image.ndim > len(params["shape"]):
            image = image[len(image) // 2]
        box = [0.0, 0.0, 1.0, 1.0]
        if self._crops:
            with PrivateGenerator(_next_seed(self)):
                box = self.transform.make_params([image])["boxes"].tolist()
        top, left, height, width = pixel_box(box, *image.shape[:2])
        return {"crop_coords": (left, top, left + width, top + height)}
