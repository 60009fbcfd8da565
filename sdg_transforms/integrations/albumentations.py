"""The transforms as steps of an albumentations pipeline."""

import copy
import importlib
import re
import uuid
from typing import Any
from weakref import WeakValueDictionary

import albumentations
import numpy as np
from torch.utils.data import get_worker_info

from sdg_transforms._core.messages import unknown, warn
from sdg_transforms._core.randomness import PrivateGenerator
from sdg_transforms.geada.crop.boxes import pixel_box
from sdg_transforms.transform import SampleTransform

Params = dict[str, Any]
_LABELS = {"mask", "masks", "mask3d", "masks3d", "bboxes", "keypoints"}
#: OpenCV's flags for torchvision's interpolation modes.
_INTERPOLATIONS = {"nearest": 0, "nearest-exact": 6, "bicubic": 2, "box": 3, "lanczos": 4}
#: The live weights that `describe` has seen, by key, so that `rebuild` need not read a file.
_IN_MEMORY: WeakValueDictionary[str, Any] = WeakValueDictionary()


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


def describe(transform: Any) -> dict[str, Any]:
    """Describe a transform in JSON values: its class, its options and where its weights are."""
    description = {"class": _class_name(type(transform)), "options": transform._options()}
    if weights := getattr(transform, "_weights", None):
        _IN_MEMORY[key := vars(weights).setdefault("key", uuid.uuid4().hex)] = weights
        place = {"source": weights.source, "revision": weights.revision, "key": key}
        description["weights"] = place
    return description


def rebuild(description: dict[str, Any]) -> Any:
    """Rebuild a described transform. Only a subclass of `SampleTransform` can be named."""
    name = re.sub(r"^sdg_transforms\..*\.", "", description["class"])
    if name == "Weightless":
        importlib.import_module("sdg_transforms.checkpoint.earlier.recipe_steps")
    if name not in (classes := {_class_name(x): x for x in _subclasses(SampleTransform)}):
        raise ValueError(unknown("transform class", name, classes))
    cls, options = classes[name], description["options"]
    if not (place := description.get("weights")):
        return cls(**options)
    if weights := _IN_MEMORY.get(place["key"]):
        return cls(weights=weights, **options)
    if not place["source"]:
        raise ValueError(
            "This step's weights were only in the memory of the process that described it. Use "
            "save_pretrained(folder) and from_pretrained(folder) before you save a pipeline."
        )
    return cls.from_pretrained(place["source"], revision=place["revision"], **options)


def _subclasses(cls: Any) -> list[Any]:
    return [cls, *(x for child in cls.__subclasses__() for x in _subclasses(child))]


def _class_name(cls: type) -> str:
    """Name a user's class with its module, and one of this package without, since those move."""
    own = cls.__module__.startswith("sdg_transforms.")
    return cls.__name__ if own else f"{cls.__module__}.{cls.__qualname__}"
