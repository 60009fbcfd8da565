"""Read a mask file as one number for each pixel, and count the values that it holds."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sdg_transforms.data.files.rasters import Raster

#: A colour is encoded as this offset plus its 24-bit RGB value, and a grey as its level.
COLOUR = 2**24
_MOST_STORED_VALUES = 4096
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jfif")
#: JPEG shifts the levels of a flat region by up to this.
JPEG_NOISE = 32


@dataclass(eq=False)
class MaskFile:
    """One mask file's path, palette and label names, and its pixel count for each value."""

    path: Path
    #: Its path as messages show it.
    name: str
    #: Pixel counts by stored value: of all pixels, and of those that are not on a region's edge.
    pixels: Counter[int] = field(default_factory=Counter)
    interior: Counter[int] = field(default_factory=Counter)
    #: The colour of each palette index.
    palette: list[int] | None = None
    #: The names that nnU-Net's dataset.json gives to values.
    declared: dict[int, str] = field(default_factory=dict)

    @property
    def lossy(self) -> bool:
        return self.path.suffix.lower() in _LOSSY_SUFFIXES

    def read(self, mask: Raster) -> Tensor:
        """Convert this file's decoded `mask` to one int32 for each pixel, (time, slices, H, W)."""
        labels = torch.from_numpy(_one_number(mask))
        if mask.palette is not None:
            self.palette = _colour_numbers(mask.palette).tolist()
        for plane in labels.flatten(0, 1):
            inside = plane[1:-1, 1:-1][_spread(plane) <= (JPEG_NOISE if self.lossy else 0)]
            for counter, values in ((self.pixels, plane), (self.interior, inside)):
                found, counts = np.unique(values.numpy(), return_counts=True)
                counter.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
            if len(self.pixels) > _MOST_STORED_VALUES:
                raise ValueError("it has thousands of values. Save one for each class, as PNG")
        return labels


def _spread(plane: Tensor) -> Tensor:
    """Measure the range of values in each 3×3 window: (H, W) → (H − 2, W − 2)."""
    low = high = plane
    for _ in range(2):
        low = low[:-2].minimum(low[1:-1]).minimum(low[2:]).T
        high = high[:-2].maximum(high[1:-1]).maximum(high[2:]).T
    return high - low


def _one_number(mask: Raster) -> np.ndarray:
    """Encode each mask pixel's value or RGB colour as one int32. Transparent pixels become 0."""
    values = np.moveaxis(mask.values, 2, -1)
    if values.shape[-1] not in (1, 3) or (values.shape[-1] == 3 and "S" not in mask.axes):
        raise ValueError(
            f"it has {values.shape[-1]} channels. Save one label for each pixel, and a volume of "
            "so few slices as NIfTI or a TIFF stack"
        )
    if not np.isfinite(values).all():
        raise ValueError("it holds NaN or infinite values")
    whole = (values.round() if values.dtype.kind == "f" else values).astype(np.int32)
    labels = whole[..., 0] if whole.shape[-1] == 1 else _colour_numbers(whole)
    if mask.alpha is not None and mask.palette is None:
        opaque = mask.alpha[:, :, 0] > mask.alpha.max() // 2  # Overlays are often translucent.
        # If the mask is all black on a transparent background, its alpha is the foreground.
        labels = np.where(opaque, labels if labels.any() or opaque.all() else 255, 0)
    return np.ascontiguousarray(labels, np.int32)


def _colour_numbers(rgb: np.ndarray) -> np.ndarray:
    grey = (rgb == rgb[..., :1]).all(-1)
    colours = (rgb if rgb.max() < 256 else rgb >> 8) @ np.array([2**16, 2**8, 1])
    return np.where(grey, rgb[..., 0], COLOUR + colours)
