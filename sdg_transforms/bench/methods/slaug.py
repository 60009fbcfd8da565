"""SLAug (Su et al. 2023): remap an image's tones globally and by class, and blend by saliency.

The network trains on both the global view and the blend, so a step costs twice as much.
"""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from sdg_transforms.bench.methods.fields import smooth_unit_field
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.nn.ops.resizing import window_means

Grid = Annotated[int, Field(ge=1, le=64)]
#: `remap_regions` leaves pixels at or below this value unchanged.
_BLACK = 0.01
_CURVE_POINTS = 256


@method("slaug-published", "image", dense=True)
def slaug_published(context: Context, grid: Grid = 18) -> Component:
    """Train with SLAug as Su et al. (2023) define it, on two augmented copies of each image.

    The first has one random tone curve. The second blends the first, where the loss's gradient is
    large, with a copy that has a curve for each mask class. That saliency map is pooled to `grid` ×
    `grid`.
    """

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        inputs = augment(inputs).clamp(0, 1)
        whole = torch.stack([remap_tones(image, 0) for image in inputs]).requires_grad_()
        regional = torch.stack(list(map(remap_regions, inputs, labels)))
        loss = context.task.loss(model(whole), labels)
        (gradient,) = torch.autograd.grad(loss, whole, retain_graph=True)
        coarse = window_means(gradient.norm(dim=1, keepdim=True), grid)
        fused = regional.lerp(whole.detach(), smooth_unit_field(coarse, inputs.shape[-2:]))
        return loss + context.task.loss(model(fused), labels)

    return Component(objective=objective)


def remap_regions(image: Tensor, mask: Tensor) -> Tensor:
    """Give each `mask` class of an image (C, H, W) its own tone curve, inverting the background."""
    view = torch.empty_like(image)
    for label in mask.unique().tolist():
        region = mask == label
        view[:, region] = remap_tones(image[:, region], 0.5 if label else 1)
    return view.where(image.amax(0) > _BLACK, image)


def remap_tones(values: Tensor, p_invert: float) -> Tensor:
    """Apply a random tone curve, inverted with probability `p_invert`, then scale and shift.

    The curve spans the values' own range. The random shift is limited, so that at most about a
    fifth of the values leave [0, 1] and are clamped.
    """
    low, high = values.aminmax()
    table = _bezier_tables(1, p_invert)[0].to(values)
    place = (values - low) / (high - low + 1e-12) * (_CURVE_POINTS - 1)
    below = place.long().clamp(max=_CURVE_POINTS - 2)
    curved = low + (high - low) * table[below].lerp(table[below + 1], place - below)
    dark, bright = curved.flatten()[:: curved.numel() // 2048 | 1].quantile(low.new([0.2, 0.8]))
    scale, shift = torch.randn(2).to(values)
    scale, shift = (1 + 0.1 * scale).clamp(0.9, 1.1), (0.5 * shift).clamp(-dark, 1 - bright)
    return (curved * scale + shift).clamp(0, 1)


@method("slaug", "image", dense=True)
def slaug(context: Context, grid: Grid = 3) -> Component:
    """Train with a weaker SLAug, which blends global and per-class tone curves by saliency.

    Unlike in `slaug_published`, the curves span 0–1 and not each region's own range, the shift in
    brightness is small, and the saliency map, `grid` × `grid`, is coarser by default.
    """

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        inputs = augment(inputs).clamp(0, 1)
        whole, regional = bezier_view(inputs, 0).requires_grad_(), torch.empty_like(inputs)
        for label in labels.unique().tolist():
            regional = torch.where(
                labels[:, None] == label, bezier_view(inputs, 0.5 if label else 1), regional
            )
        loss = context.task.loss(model(whole), labels)
        (gradient,) = torch.autograd.grad(loss, whole, retain_graph=True)
        coarse = window_means(gradient.norm(dim=1, keepdim=True), grid)
        saliency = F.interpolate(coarse, inputs.shape[-2:], mode="bicubic")
        low, high = (bound(saliency, (1, 2, 3), True) for bound in (torch.amin, torch.amax))
        fused = regional.lerp(whole.detach(), (saliency - low) / (high - low + 1e-12))
        return loss + context.task.loss(model(fused), labels)

    return Component(objective=objective)


def bezier_view(batch: Tensor, p_invert: float) -> Tensor:
    """Apply a random tone curve over 0–1 to each image, and then a small scale and shift.

    Each curve is inverted with probability `p_invert`.
    """
    count, table = len(batch), _bezier_tables(len(batch), p_invert)
    table = (table * (1 + 0.1 * torch.randn(count, 1)) + 0.1 * torch.randn(count, 1)).to(batch)
    return table.gather(1, (255 * batch.flatten(1)).round().long()).view(batch.shape).clamp(0, 1)


def _bezier_tables(count: int, p_invert: float) -> Tensor:
    """Sample random tone curves, cubic Béziers from 0 to 1, as look-up tables (count, 256).

    Each is inverted, to run from 1 to 0, with probability `p_invert`.
    """
    t = torch.linspace(0, 1, _CURVE_POINTS)
    first, second = torch.rand(2, 2, count, 1)
    x, y = 3 * (1 - t) ** 2 * t * first + 3 * (1 - t) * t**2 * second + t**3
    places = torch.searchsorted(x.cummax(1).values, t.repeat(count, 1))
    table = y.gather(1, places.clamp(max=_CURVE_POINTS - 1))
    return torch.where(torch.rand(count, 1) < p_invert, 1 - table, table)
