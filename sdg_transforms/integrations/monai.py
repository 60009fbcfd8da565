"""The transforms as MONAI dictionary transforms."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.transforms import MapTransform, Randomizable
from monai.utils import convert_to_tensor

from sdg_transforms.integrations.seeding import drawing_from
from sdg_transforms.samples.containers import find_container
from sdg_transforms.samples.kinds.image import IMAGE


class MONAIAdapter(Randomizable, MapTransform):
    """MONAI's samples have no batch axis, so one of four axes is a volume (C, H, W, D)."""

    def __init__(self, transform: Any) -> None:
        if transform._sample_kind is not IMAGE:
            raise ValueError("MONAI is for images. For audio, use to_audiomentations().")
        MapTransform.__init__(self, transform.keys)
        self.transform = transform
        self._seed = 0

    def randomize(self, data: Any = None) -> None:
        self._seed = int(self.R.randint(2**32, dtype=np.uint32))

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        self.randomize()
        transform, items = copy.copy(self.transform), dict(data)
        for key in self.key_iterator(items):  # MONAI's arrays have their channels first too.
            if isinstance(items[key], np.ndarray):
                items[key] = convert_to_tensor(items[key], track_meta=True)
            transform.spatial_dims = max(transform.spatial_dims, min(items[key].ndim - 1, 3))
        # Metadata is left out, since it holds tensors that are no part of the sample.
        given = {key: x for key, x in items.items() if find_container(x)}
        with drawing_from(self._seed):
            return items | transform(given)
