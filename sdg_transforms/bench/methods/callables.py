"""Check a user's own callable, and wrap it as a benchmark method."""

import hashlib
import re
from typing import Any

import torch
from torch import Tensor

from sdg_transforms._core.seeding import seeded
from sdg_transforms.bench.methods.ours import wrap_fitted
from sdg_transforms.bench.methods.registry import Component, Context, per_sample
from sdg_transforms.bench.tasks.base import CPU, Augment, TrainingData
from sdg_transforms.inputs.ranges import OVERSHOOT
from sdg_transforms.transform import FrozenTransform

#: Of `_PATTERNS` test images, this many may seem moved far or near, as erasing and motion blur do.
_PATTERNS, _MOST_FAR, _MOST_NEAR = 128, 5, 20


def wrap_callable(name: str, function: Any, context: Context, probe: TrainingData) -> Component:
    """Try the user's `function` of one sample on the data `probe`, and wrap it as a method."""
    with seeded("probe"):
        samples = probe.held(CPU).batch(torch.randint(len(probe), (64,)), CPU)[0]

    @per_sample
    def augment(sample: Tensor) -> Tensor:
        result = function(sample.clone())
        if not (isinstance(result, Tensor) and result.is_floating_point()):
            raise TypeError(f"{name} must return a float tensor, as it gets one.")
        if result.squeeze().shape != samples[0].squeeze().shape:
            shapes = f"{tuple(sample.shape)}, and returned {tuple(result.shape)}"
            raise ValueError(f"{name} must keep a sample's shape: it got {shapes}.")
        return result.detach().as_subclass(Tensor).float().reshape(samples.shape[1:])

    with seeded("probe"):
        outputs = augment(samples)
    # Noise may push a few samples out of range, so check the median sample's bounds.
    low, high = (bound.median() for bound in outputs.flatten(1).aminmax(dim=1))
    if not outputs.isfinite().all() or (outputs.ndim == 4 and max(-low, high - 1) > OVERSHOOT):
        raise ValueError(
            f"{name} must return finite values, and images in [0, 1]. Leave out Normalize, which "
            "the backbone does itself."
        )
    inside = [wrap_fitted(context, transform) for transform in _fitted_in(function)]
    if inside and isinstance(function, FrozenTransform):
        return inside[0]
    with seeded("probe"):
        if context.task.dense and (_moves_far(augment, samples) or _moves_near(augment, samples)):
            raise ValueError(f"{name} moves pixels, and the masks would stay. Leave that step out.")
    description = re.sub(r" at 0x\w+", "", repr(function))
    content = hashlib.sha256(description.encode() + outputs.numpy().tobytes()).hexdigest()[:12]
    content += "".join(part.content for part in inside)
    origins, crops = [x.origins[0] for x in inside], any(x.crops for x in inside)
    return Component(augment, per_sample=True, crops=crops, origins=origins, content=content)


def _fitted_in(function: Any) -> list[FrozenTransform]:
    """Find this package's fitted transforms in a callable, such as a `Compose` or `Sequential`."""
    if isinstance(function, FrozenTransform):
        return [function] if function._weights else []
    children = function.children() if isinstance(function, torch.nn.Module) else []
    return [x for child in getattr(function, "transforms", children) for x in _fitted_in(child)]


def _views_of(pattern: Tensor, augment: Augment, channels: int) -> Tensor:
    """Augment boolean patterns (N, H, W) in two tones, on which any tone curve is linear."""
    return augment((0.2 + 0.5 * pattern[:, None]).expand(-1, channels, -1, -1)).mean(1)


def _moves_far(augment: Augment, like: Tensor) -> bool:
    """Tell whether views correlate best with their input at an offset of over 3 pixels."""
    _, channels, side, _ = like.shape
    cells = torch.arange(side) // 4
    # Bright blocks are sparse, so that a drawing of their edges correlates with them too.
    blocks = (torch.rand(_PATTERNS, side, side) < 0.2)[:, cells][:, :, cells]
    pair = torch.stack([blocks.float(), _views_of(blocks, augment, channels)])
    before, after = torch.fft.rfft2(pair - pair.mean((2, 3), keepdim=True))
    match = torch.fft.irfft2(before.conj() * after, (side, side)).abs()
    near = match.roll((3, 3), (1, 2))[:, :7, :7].amax((1, 2))
    return int((near < 0.95 * match.amax((1, 2)) - 0.01).sum()) > _MOST_FAR


def _moves_near(augment: Augment, like: Tensor) -> bool:
    """Tell whether pixels of dark and bright stripes take on exactly each other's tone."""
    _, channels, side, _ = like.shape
    stripes = (torch.arange(side) + torch.randint(12, (_PATTERNS // 2, 1, 1))) % 12 < 6
    stripes = stripes.expand(-1, side, -1)
    stripes = torch.cat([stripes, stripes.mT])
    views, bright = _views_of(stripes, augment, channels).flatten(1), stripes.flatten(1)
    high, low = (views.where(x, torch.nan).nanmedian(1, True).values for x in (bright, ~bright))
    # Clipping, erasing and padding also make equal tones, but only black or white, or one way.
    swapped = views.isclose(low.where(bright, high)) & (views > 0) & (views < 1)
    share = torch.minimum(*((swapped & x).float().mean(1) for x in (bright, ~bright)))
    return int((share[(high - low)[:, 0].abs() > 0.1] > 0.02).sum()) > _MOST_NEAR
