"""Enlarge a styled thumbnail to the resolution of its image."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.filters import box_blur
from sdg_transforms.nn.ops.resizing import upsample_like
from sdg_transforms.nn.ops.slices import pooled
from sdg_transforms.nn.ops.strips import Rows, upsample_rows

#: The side of the windows in which a local slope is measured, at half the styled resolution.
_WINDOW = 3
_STEEPEST = 2.0


class GuidedUpsampler:
    """Enlarge `view`, the styled version of the thumbnail `small`, to the original's `shape`.

    Call it with a horizontal strip of the original and that strip's rows, to get the styled strip.
    The detail lost in shrinking is added back, scaled by how strongly `view` follows the image's
    edges. With `local`, that scale varies over the image, so a blank background stays blank. Every
    `slices` consecutive images are one volume, and share the scale.
    """

    def __init__(
        self, view: Tensor, small: Tensor, shape: Sequence[int], local: bool, slices: int
    ) -> None:
        same_size = tuple(shape[-2:]) == small.shape[-2:]
        self._slope = None if same_size else _slope(view, small, local, slices)
        self._base = view if self._slope is None else view - self._slope * small

    def __call__(self, strip: Tensor, rows: Rows) -> Tensor:
        if (slope := self._slope) is None:
            return self._base.clamp(0, 1)
        gain = upsample_rows(slope, strip, rows) if slope.shape[-2:] != (1, 1) else slope
        return upsample_rows(self._base, strip, rows).addcmul(gain, strip).clamp_(0, 1)


def _slope(view: Tensor, small: Tensor, local: bool, slices: int) -> Tensor:
    """Regress the edges of the styled image `view` on those of its input `small`; return the slope.

    Both are (B, 3, h, w). So is the slope if `local`, and otherwise it is (B, 3, 1, 1). Every
    `slices` consecutive images are one volume, and share it.
    """
    edges = [y[..., 1:, 1:] - y[..., :-1, :-1] for y in (view, small)]
    if local and min(small.shape[-2:]) > 2:
        products = (box_blur(F.avg_pool2d(y * edges[1], 2), _WINDOW) for y in edges)
        shared, own = (pooled(y, slices) + 1e-6 for y in products)
        slope = upsample_like((shared / own).clamp(-_STEEPEST, _STEEPEST), small)
    else:
        sums = (torch.linalg.vecdot(y.flatten(2), edges[1].flatten(2)) for y in edges)
        shared, own = (pooled(y, slices) + 1e-6 for y in sums)
        slope = (shared / own).clamp(-_STEEPEST, _STEEPEST)[..., None, None]
    return slope
