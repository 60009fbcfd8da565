"""The region that a call's masks, boxes and keypoints mark."""

import math
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms.nn.ops.filters import box_blur
from sdg_transforms.nn.ops.resizing import window_means
from sdg_transforms.samples.call import Call
from sdg_transforms.samples.masks import planes
from sdg_transforms.samples.roles import Role

#: The side of the map of labelled pixels.
_SIDE = 96
#: Labels are widened by this many of its pixels, and their border then fades over as many again.
_MARGIN = 2
#: A keypoint marks a square that reaches this share of the image beyond the outermost ones.
KEYPOINT_REACH = 0.1


def labelled_region(call: Call, grid: tuple[int, ...], count: int) -> Tensor | None:
    """1 on and around all that masks, boxes and keypoints mark: (count, 1, s, s).

    Boxes and keypoints of unknown format mark everything. None if the call has no labels.
    """
    regions = [_of_mask(planes(x, grid), count) for x in call.having(Role.MASK)]
    regions += map(_of_coordinates, call.having(Role.COORDINATES))
    if call.unplaced():
        regions.append(torch.ones(1, 1, _SIDE, _SIDE))
    if not regions:
        return None
    union = reduce(lambda x, y: x.maximum(y.to(x.device)), regions)
    # Widened twice and blurred once, so the fade lies wholly outside the margin.
    wide = F.pad(union, [2 * _MARGIN] * 4)
    wide = wide.unfold(2, 4 * _MARGIN + 1, 1).amax(4).unfold(3, 4 * _MARGIN + 1, 1).amax(4)
    return box_blur(wide, 2 * _MARGIN + 1).expand(count, -1, -1, -1)


def _of_mask(mask: Tensor, count: int) -> Tensor:
    rows = count if mask.ndim > 2 and math.prod(mask.shape[:-2]) % max(count, 1) == 0 else 1
    if not mask.numel():
        return torch.zeros(1, 1, _SIDE, _SIDE)
    marked = (mask != 0).reshape(rows, -1, *mask.shape[-2:]).any(1, keepdim=True)
    return window_means(marked.float(), _SIDE).sign()


def _of_coordinates(value: Any) -> Tensor:
    scale = torch.tensor(value.canvas_size[::-1]).repeat(2)
    if isinstance(value, tv_tensors.BoundingBoxes):
        rotated = value.shape[-1] > 4
        points = tvf.convert_bounding_box_format(
            value, new_format="XYXYXYXY" if rotated else "XYXY"
        )
        points, reach = points.as_subclass(Tensor).unflatten(-1, (-1, 2)), 0.0
    else:
        points, reach = (
            torch.atleast_3d(value.as_subclass(Tensor)[None]).flatten(0, -3),
            KEYPOINT_REACH,
        )
    if not points.numel():
        return torch.zeros(1, 1, _SIDE, _SIDE)
    boxes = torch.cat(points.detach().cpu().float().aminmax(dim=1), dim=1) / scale
    left, top, right, bottom = boxes.T[..., None]
    start, end = torch.arange(_SIDE) / _SIDE - reach, torch.arange(1, _SIDE + 1) / _SIDE + reach
    down, across = ((end >= low) & (start <= high) for low, high in ((top, bottom), (left, right)))
    return (down.float().T @ across.float()).clamp(max=1)[None, None]
