"""Wrap a user's own callable as a benchmark method."""

import hashlib
import re
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.methods.ours import given_transform
from sdg_transforms.bench.methods.registry import Component, Context, per_sample
from sdg_transforms.bench.tasks.base import TrainingData
from sdg_transforms.samples.values import OVERSHOOT
from sdg_transforms.transforms.base import FrozenTransform


def callable_parts(
    name: str, function: Any, context: Context, probe: TrainingData
) -> list[Component]:
    """Validate a user's transform, `function`, and wrap it as a benchmark method's `Component`s.

    It is tried on samples from `probe`, which is source-domain data. Its outputs are hashed, so
    that a resumed benchmark can tell whether it has changed.
    """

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
    typical = torch.stack([bound.median() for bound in bounds])
    if (
        not outputs.isfinite().all()
        or (typical - context.kind.clamp(typical)).abs().max() > OVERSHOOT
    ):
        raise ValueError(
            f"{name} must return finite values, and images in [0, 1]. Leave out Normalize, which "
            "the backbone does itself."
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
    """Find this package's fitted transforms in a callable, such as a `Compose` or `Sequential`.

    The benchmark checks whether their weights were fitted on a target domain's samples.
    """
    if isinstance(function, FrozenTransform):
        return [function] if function._weights else []
    children = function.children() if isinstance(function, torch.nn.Module) else []
    return [x for child in getattr(function, "transforms", children) for x in _ours_in(child)]
