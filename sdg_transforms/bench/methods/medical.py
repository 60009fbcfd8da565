"""GIN (Ouyang et al. 2022) and SLAug (Su et al. 2023), for single-source medical segmentation."""

from collections.abc import Sequence
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from sdg_transforms._core.baselines import random_network
from sdg_transforms._core.records import NonNegative
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.tasks.base import Augment

Grid = Annotated[int, Field(ge=1, le=64)]
#: `remap_regions` leaves pixels at or below this value unchanged.
_BLACK = 0.01
_CURVE_POINTS = 256


@method("gin-one-view", "image")
def gin_one_view(context: Context, grid: Grid = 4) -> Component:
    """Apply GIN with IPA (Ouyang et al. 2022), without the paper's consistency loss.

    Two random networks restyle each image (GIN). Their results are blended by a smooth weight map,
    upsampled from `grid` × `grid` random points (IPA).
    """
    return Component(lambda batch: blended_pair(batch, grid)[0])


@method("gin-published", "image")
def gin_published(context: Context, grid: Grid = 4, weight: NonNegative = 10.0) -> Component:
    """Train with GIN and IPA as Ouyang et al. (2022) do, on three restyled copies of each image.

    Two copies are blends, by a weight map upsampled from `grid` × `grid` random points. The loss is
    the task's on the first copy, plus `weight` times the disagreement of the three predictions.
    """

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        inputs = augment(inputs)
        views = torch.cat([*blended_pair(inputs, grid), random_network(inputs)])
        logits = model(views).unflatten(0, (3, -1))
        return context.task.loss(logits[0], labels) + weight * consistency_loss(logits)

    return Component(objective=objective)


def blended_pair(batch: Tensor, grid: int) -> tuple[Tensor, Tensor]:
    """Restyle a batch twice with random networks (GIN), and return two opposite blends (IPA)."""
    first, second = random_network(batch), random_network(batch)
    field = smooth_unit_field(torch.randn(len(batch), 1, grid, grid).to(batch), batch.shape[-2:])
    return first.lerp(second, field), second.lerp(first, field)


def consistency_loss(logits: Tensor) -> Tensor:
    """Measure how much the predictions for several augmented copies of a batch disagree.

    `logits` is (copies, B, classes, ...). The loss is KL(the mean prediction ‖ each copy's). As in
    GIN's published code, it is averaged over the classes too, and not summed.
    """
    log_p = logits.log_softmax(2)
    log_mean = log_p.logsumexp(0, keepdim=True) - torch.tensor(len(logits)).log()
    return F.kl_div(log_p, log_mean.expand_as(log_p), reduction="none", log_target=True).mean()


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
        coarse = F.adaptive_avg_pool2d(gradient.norm(dim=1, keepdim=True), grid)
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


def _bezier_tables(count: int, p_invert: float) -> Tensor:
    """Sample random tone curves, cubic Béziers from 0 to 1, as look-up tables (count, 256)."""
    t = torch.linspace(0, 1, _CURVE_POINTS)
    first, second = torch.rand(2, 2, count, 1)
    x, y = 3 * (1 - t) ** 2 * t * first + 3 * (1 - t) * t**2 * second + t**3
    places = torch.searchsorted(x.cummax(1).values, t.repeat(count, 1))
    table = y.gather(1, places.clamp(max=_CURVE_POINTS - 1))
    return torch.where(torch.rand(count, 1) < p_invert, 1 - table, table)


def smooth_unit_field(points: Tensor, size: Sequence[int]) -> Tensor:
    """Upsample a coarse grid of values (B, 1, h, w) to smooth maps (B, 1, *size).

    The values are a quadratic B-spline's control points. Each map is rescaled to span 0–1.
    """
    down, across = (
        _spline(*sides).to(points) for sides in zip(size, points.shape[2:], strict=True)
    )
    field = down @ points @ across.T
    low, high = field.amin((2, 3), keepdim=True), field.amax((2, 3), keepdim=True)
    return (field - low) / (high - low + 1e-20)


def _spline(pixels: int, points: int) -> Tensor:
    """Compute the weight (pixels, points) that each control point has at each pixel."""
    positions = (torch.arange(pixels) + 0.5) * points / pixels - 0.5
    distance = (positions[:, None] - torch.arange(points)).abs()
    weights = (0.75 - distance**2).where(distance < 0.5, (1.5 - distance).relu() ** 2 / 2)
    return F.normalize(weights, p=1)
