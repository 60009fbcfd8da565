"""The transforms as steps of an albumentations pipeline."""

import copy
from typing import Any

import albumentations
import numpy as np
from torch.utils.data import get_worker_info

from sdg_transforms._core.messages import warn
from sdg_transforms._core.seeding import PrivateGenerator
from sdg_transforms.checkpoint.describing import describe, rebuild
from sdg_transforms.geada.crop.boxes import pixel_box

Params = dict[str, Any]
_LABELS = {"mask", "masks", "mask3d", "masks3d", "bboxes", "keypoints"}
#: OpenCV's flags for torchvision's interpolation modes.
_INTERPOLATIONS = {"nearest": 0, "nearest-exact": 6, "bicubic": 2, "box": 3, "lanczos": 4}


def adapt(transform: Any) -> Any:
    is_crop = getattr(transform, "kind", None) == "xcrop"
    return CropAdapter(transform) if is_crop else AppearanceAdapter(transform)


class _Step(albumentations.BasicTransform):
    """The base of the steps, which are saved and replayed without storing their network."""

    def _take_over(self, transform: Any, p: float | None) -> float:
        """Keep a copy of `transform` that always applies, and return the step's probability."""
        transform = rebuild(transform) if isinstance(transform, dict) else copy.copy(transform)
        p = getattr(transform, "p", 1.0) if p is None else p
        transform.p, transform.keys, transform.masks = 1.0, None, None
        transform._known = {**transform._known, "channels_last": True}
        describe(transform)  # Register the weights, so a worker's replay record works here too.
        self.transform = transform
        return p

    def _next_seed(self) -> int:
        """Draw a seed from the pipeline. Workers copy its state, so an unseeded one adds theirs."""
        worker = get_worker_info() if self.seed is None else None
        return (self.py_random.getrandbits(32) + (worker.seed if worker else 0)) % 2**32

    def get_transform_init_args(self) -> dict[str, Any]:
        return {"transform": describe(self.transform)}

    def get_dict_with_id(self) -> dict[str, Any]:
        return super().to_dict_private() | {"id": id(self)}

    def to_dict_private(self) -> dict[str, Any]:
        if (weights := getattr(self.transform, "_weights", None)) and not weights.source:
            warn(
                "These weights are only in memory, so another process cannot load a saved pipeline "
                "that uses them. Use save_pretrained(folder), and then from_pretrained(folder)."
            )
        return super().to_dict_private()


class AppearanceAdapter(_Step, albumentations.ImageOnlyTransform):
    """An albumentations step that restyles images and volumes, and leaves their labels alone."""

    def __init__(self, transform: Any, p: float | None = None) -> None:
        super().__init__(p=self._take_over(transform, p))

    def add_targets(self, additional_targets: dict[str, str]) -> None:
        """Register masks and boxes too, which an image-only step would not know to be labels."""
        super().add_targets(additional_targets)
        self._additional_targets.update(additional_targets)

    def should_apply(self, force_apply: bool = False) -> bool:
        """Also run on a skipped sample that must be clamped to a `value_range`, as views are."""
        self._skips = not super().should_apply(force_apply)
        return not self._skips or isinstance(self.transform.value_range, tuple)

    def get_params_dependent_on_data(self, params: Params, data: Params) -> Params:
        given = (name for name, value in data.items() if value is not None)
        labelled = any(self._additional_targets.get(name, name) in _LABELS for name in given)
        return {"seed": self._next_seed(), "labelled": labelled, "skipped": self._skips}

    def apply(self, img: np.ndarray, is_volume: bool = False, **params: Any) -> np.ndarray:
        transform = copy.copy(self.transform)
        transform.p = 0 if params.get("skipped") else 1
        if is_volume:
            transform.spatial_dims, transform._known = 3, {**transform._known, "slice_axis": -3}
        return transform._seeded(img, params["seed"], params.get("labelled", False))

    def apply_to_volume(self, volume: np.ndarray, **params: Any) -> np.ndarray:
        """Transform a volume (D, H, W) or (D, H, W, C), with the same style for every slice."""
        return self.apply(volume, is_volume=True, **params)


class CropAdapter(_Step, albumentations.RandomResizedCrop):
    """Let `XCrop` choose the box, and albumentations crop the image and every label."""

    def __init__(self, transform: Any, p: float | None = None) -> None:
        p = self._take_over(transform, p)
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

    def get_params_dependent_on_data(self, params: Params, data: Params) -> Params:
        image = next(data[x] for x in ("image", "images", "volume", "volumes") if x in data)
        while image.ndim > len(params["shape"]):
            image = image[len(image) // 2]
        box = [0.0, 0.0, 1.0, 1.0]
        if self._crops:
            with PrivateGenerator(self._next_seed()):
                box = self.transform.make_params([image])["boxes"].tolist()
        top, left, height, width = pixel_box(box, *image.shape[:2])
        return {"crop_coords": (left, top, left + width, top + height)}
