"""Stylize a large sample in horizontal strips, so that it needs little extra memory."""

import itertools

import torch
from torch import Tensor

from sdg_transforms.nn.ops.strips import Rows, Styler
from sdg_transforms.samples.kinds.image_range import Scaling

#: A sample with more than `_WHOLE_VALUES` values is processed in strips of about `_STRIP_VALUES`.
_WHOLE_VALUES, _STRIP_VALUES = 2**21, 2**19


def is_large(samples: Tensor) -> bool:
    """Tell whether a sample of (N, frames, C, H, W) is too large to stylize in one piece."""
    return samples.shape[1] * _frame_values(samples) > _WHOLE_VALUES


def stylize_in_strips(styler: Styler, samples: Tensor, scaling: Scaling) -> Tensor:
    """Apply `styler` to large `samples`, (N, frames, C, H, W), one horizontal strip at a time.

    This saves memory. Every strip is styled with the whole image's statistics. `scaling` converts
    it to floats in [0, 1] and back.
    """
    _, frames, _, height, _ = samples.shape
    values = _frame_values(samples)
    depth = min(max(_STRIP_VALUES // values, 1), frames) if styler.splits_frames else frames
    step = max(_STRIP_VALUES * height // (depth * values), 1)
    styler.measure(samples, scaling.clamped, step)
    result = torch.empty_like(samples)
    for frame, top in itertools.product(range(0, frames, depth), range(0, height, step)):
        part, own = samples[:, frame : frame + depth], slice(top, top + step)
        rows = Rows(max(top - styler.margin, 0), min(own.stop + styler.margin, height), height)
        views = styler.render(scaling.clamped(part[..., rows.top : rows.bottom, :]), rows, frame)
        views = views[..., top - rows.top : own.stop - rows.top, :]
        result[:, frame : frame + depth, :, own] = scaling.restored(views, part[..., own, :])
    return result


def _frame_values(samples: Tensor) -> int:
    """Count one frame's values, with channels rounded up to threes: grey costs as much as RGB."""
    *_, channels, height, width = samples.shape
    return (channels + -channels % 3) * height * width
