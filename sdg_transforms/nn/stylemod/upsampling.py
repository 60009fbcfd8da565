"""Carrying a view that was painted small to the resolution of its image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.nn.ops.filters import box_blur
from sdg_transforms.nn.ops.resizing import upsample_like
from sdg_transforms.nn.ops.slices import pooled
from sdg_transforms.nn.ops.strips import Renderer, Rows, upsample_rows

#: The side of the windows in which a local slope is measured, at half the painted resolution.
_WINDOW = 3
_STEEPEST = 2.0


def guided_upsample(view: Tensor, small: Tensor, local: bool = False, slices: int = 1) -> Renderer:
    """`view` is that of `small`, the image shrunk. Both are (B, 3, h, w).

    Each channel gets back the detail that shrinking lost, as far as the view follows its edges:
    over the whole image or, if `local`, around each place. So a cleared ground stays clear.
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
    base = view - slope * small

    def render(strip: Tensor, rows: Rows) -> Tensor:
        gain = upsample_rows(slope, strip, rows) if slope.shape[-2:] != (1, 1) else slope
        return upsample_rows(base, strip, rows).addcmul(gain, strip).clamp_(0, 1)

    return render
