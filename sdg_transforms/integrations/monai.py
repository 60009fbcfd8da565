"""The transforms as MONAI transforms."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform, Randomizable

from sdg_transforms._core.randomness import PrivateGenerator
from sdg_transforms.inputs.containers import layout_of, to_tensor
from sdg_transforms.inputs.items import Role, named_role


class MONAIAdapter(Randomizable, MapTransform):
    """A MONAI transform of a dict or an image. Four axes are a volume, and never a batch."""

    def __init__(self, transform: Any, allow_missing_keys: bool = False) -> None:
        MapTransform.__init__(self, transform.keys, allow_missing_keys)
        self.transform = transform

    def randomize(self, data: Any = None) -> None:
        """Do nothing: threads may share this object, so each call draws its own seed."""

    def __call__(self, data: Any) -> Any:
        seed, transform = int(self.R.randint(2**32, dtype=np.uint32)), copy.copy(self.transform)
        if not isinstance(data, Mapping):
            transform.keys, transform.masks = ["image"], None
            return _transformed(transform, {"image": data}, seed)["image"]
        transform.keys = list(self.key_iterator(data)) or None
        if self.allow_missing_keys:
            transform.masks = [key for key in transform.masks or () if key in data] or None
        return _transformed(transform, dict(data), seed) if transform.keys else dict(data)


def _transformed(transform: Any, items: dict[Any, Any], seed: int) -> dict[Any, Any]:
    # Leave out MONAI's metadata, whose tensors could be mistaken for samples or masks.
    coordinates = {key for key in items if named_role((str(key),), "image") is Role.COORDINATES}
    given = {key: x for key, x in items.items() if layout_of(x) or key in coordinates}
    for key in transform.keys:
        # A MetaTensor tells the transform that the channels come first, and the slices last.
        if not isinstance(image := items[key], MetaTensor):
            given[key] = MetaTensor(to_tensor(image))
        transform.spatial_dims = max(transform.spatial_dims, min(given[key].ndim - 1, 3))
    with PrivateGenerator(seed):
        results = transform(given)
    plain = (key for key in transform.keys if type(items[key]) is torch.Tensor)
    return items | results | {key: results[key].as_tensor() for key in plain}
