"""Wrap a user's own callable as a benchmark method."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.methods.ours import given_transform
from sdg_transforms.bench.methods.registry import Component, Context, per_sample
from sdg_transforms.bench.tasks.base import TrainingData
from sdg_transforms.inputs.ranges import OVERSHOOT
from sdg_transforms.transform import FrozenTransform


def callable_parts(
    name: str, function: Any, context: Context, probe: TrainingData
) -> list[Component]:
    """Validate a user's transform, `function`, and wrap it as a benchmark method's `Component`s."""

    cpu = torch.device("cpu")
    with seeded("probe"):
        samples = probe.held(cpu).batch(torch.randint(len(probe), (64,)), cpu)[0]

    def checked(sample: Tensor) -> Tensor:
        result = function(sample.clone())
        if not (isinstance(result, Tensor) and result.is_floating_point()):
            raise TypeError(f"{name} must return a float tensor, as it gets one.")
        if result.squeeze().shape != samples[0].squeeze().shape:
            shapes = f"{tuple(sample.shape)}, and returned {tuple(result.shape)}"
            raise ValueError(f"{name} must keep a sample's shape: it got {shapes}.")
        return result.detach().as_subclass(Tensor).float().reshape(samples.shape[1:])

    with seeded("probe"):
        outputs = per_sample(checked)(samples)
    # Noise may push a few samples out of range, so check the median sample's bounds.
    bounds = outputs.flatten(1).aminmax(dim=1)
    low, high = (bound.median() for bound in bounds)
    if not outputs.isfinite().all() or (outputs.ndim == 4 and max(-low, high - 1) > OVERSHOOT):
        raise ValueError(
            f"{name} must return finite values, and images in [0, 1]. Leave out Normalize, which "
            "the backbone does itself."
        )
    with seeded("probe"):
        if context.task.dense and _moves_pixels(function, checked, samples[0]):
            raise ValueError(
                f"{name} moves pixels, which would leave the masks behind. Leave that out."
            )
    description = re.sub(r" at 0x\w+", "", repr(function))
    content = hashlib.sha256(description.encode() + outputs.numpy().tobytes()).hexdigest()[:12]
    inside = [given_transform(context, transform) for transform in _ours_in(function)]
    if isinstance(function, FrozenTransform):
        return inside
    return [
        Component(per_sample(checked), per_sample=True, content=content),
        *(replace(x, augment=None, with_masks=None) for x in inside),
    ]


def _ours_in(function: Any) -> list[FrozenTransform]:
    """Find this package's fitted transforms in a callable, such as a `Compose` or `Sequential`."""
    if isinstance(function, FrozenTransform):
        return [function] if function._weights else []
    children = function.children() if isinstance(function, torch.nn.Module) else []
    return [x for child in getattr(function, "transforms", children) for x in _ours_in(child)]


def _moves_pixels(function: Any, checked: Callable[[Tensor], Tensor], like: Tensor) -> bool:
    """Tell whether a transform moves a mask, or a random pattern by over a small kernel's reach."""
    pattern = F.interpolate(
        torch.rand(128, 1, *(-(-x // 3) for x in like.shape[1:])), like.shape[1:]
    )
    if isinstance(function, v2.Transform):
        masks = [tv_tensors.Mask(x > 0.5) for x in pattern]
        moved = (
            function(x.expand_as(like).clone(), y)[1] for x, y in zip(pattern, masks, strict=True)
        )
        if not all(map(torch.equal, moved, masks)):
            return True
    views = per_sample(checked)(pattern.expand(-1, *like.shape))
    first, second = (torch.fft.rfft2(x - x.mean((2, 3), True)) for x in (pattern, views))
    match = torch.fft.irfft2(first.conj() * second, like.shape[1:]).abs().amax(1)
    near = match.roll((3, 3), (1, 2))[:, :7, :7].amax((1, 2))
    return int((near < 0.95 * match.amax((1, 2))).sum()) > 2
