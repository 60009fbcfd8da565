"""Rival augmentations for single-domain generalisation: RandConv, Pro-RandConv, GIN and SLAug.

GIN is by Ouyang et al. (2022), and SLAug by Su et al. (2023).
"""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from sdg_transforms._core.baselines import random_convolution, random_network
from sdg_transforms._core.checks import Count, NonNegative
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.training import Augment
from sdg_transforms.data.dataset import SMALL_SIDE

Grid = Annotated[int, Field(ge=1, le=64)]
#: `remap_regions` leaves pixels at or below this value unchanged.
_BLACK = 0.01
_CURVE_POINTS = 256


@method("image")
def randconv(context: Context) -> Component:
    return Component(random_convolution)


@method("image")
def prorandconv(context: Context, repeats: Count = 10) -> Component:
    """Train on each batch together with a copy augmented by Pro-RandConv (Choi et al. 2023)."""

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        outputs = model(torch.cat([inputs, augment(inputs)]))
        return context.task.loss(outputs, torch.cat([labels, labels]))

    return Component(partial(progressive_convolution, repeats=repeats), objective=objective)


def progressive_convolution(batch: Tensor, repeats: int = 10) -> Tensor:
    """Sample one random convolution block for the batch, and apply it 1 to `repeats` times."""
    reach = (0.2 if batch.shape[-1] <= SMALL_SIDE else 0.5) * torch.rand(())
    fields = F.interpolate(torch.randn(1, 18, 4, 4), [batch.shape[-1]] * 2, mode="bicubic")
    window = torch.exp(-torch.tensor([1.0, 0, 1]) / (2 * (0.01 + torch.rand(())) ** 2))
    channels = batch.shape[1]
    weight = torch.randn(channels, channels, 3, 3) / (9 * channels) ** 0.5
    weight = (weight * window * window[:, None]).to(batch)
    scale, shift = 0.5 * torch.randn(2, channels).to(batch)
    convolve = DeformedConvolution((reach * F.instance_norm(fields)).to(batch), weight)
    x = (2 * batch - 1).permute(2, 3, 1, 0).flatten(0, 1)
    for _ in range(int(torch.randint(repeats, ())) + 1):
        # With pixels on the first axis, batch norm standardises each channel of each image.
        x = F.batch_norm(convolve(x).flatten(1), None, None, training=True).view(x.shape)
        x = torch.addcmul(shift[:, None], x, scale[:, None]).tanh_()
    return (x.permute(2, 1, 0).reshape(batch.shape) + 1) / 2


class DeformedConvolution:
    """A 3×3 deformable convolution, like `deform_conv2d`, with the same offsets for all images.

    `offsets` is (1, 18, side, side), `weight` is (C, C, 3, 3), and a call maps (side², C, B) to the
    same shape. The pixels to read and their bilinear weights are found once and reused by every
    call, which saves nine tenths of its time on a CPU.
    """

    def __init__(self, offsets: Tensor, weight: Tensor) -> None:
        side = offsets.shape[-1]
        taps, pixels, corners = (
            torch.cartesian_prod(axis, axis).to(offsets).T
            for axis in (torch.arange(-1, 2), torch.arange(side), torch.arange(2))
        )
        # Each of these is (2, pixels, 9 taps, 4 corners), with rows before columns.
        wanted = pixels[..., None] + taps[:, None] + offsets.view(9, 2, -1).permute(1, 2, 0)
        read = wanted.floor()[..., None] + corners[:, None, None]
        inside = read.clamp(0, side - 1)
        weights = (1 - (read - wanted[..., None]).abs()) * (read == inside)
        self.places = (inside[0] * side + inside[1]).int().reshape(-1, 4)
        self.bilinear = (weights[0] * weights[1]).reshape(-1, 4)
        self.kernel = weight.permute(0, 2, 3, 1).flatten(1)

    def __call__(self, x: Tensor) -> Tensor:
        sampled = F.embedding_bag(
            self.places, x.reshape(len(x), -1), mode="sum", per_sample_weights=self.bilinear
        )
        return self.kernel.expand(len(x), -1, -1).bmm(sampled.view(len(x), -1, x.shape[2]))


@method("image")
def gin_one_view(context: Context, grid: Grid = 4) -> Component:
    """Train on one of `blended_pair`'s views, without the paper's consistency loss."""
    return Component(lambda batch: blended_pair(batch, grid)[0])


@method("image")
def gin_published(context: Context, grid: Grid = 4, weight: NonNegative = 10.0) -> Component:
    """Train on one of three restyled copies, and add `weight` times their disagreement."""

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        inputs = augment(inputs)
        views = torch.cat([*blended_pair(inputs, grid), random_network(inputs)])
        logits = model(views).unflatten(0, (3, -1))
        return context.task.loss(logits[0], labels) + weight * consistency_loss(logits)

    return Component(objective=objective)


def blended_pair(batch: Tensor, grid: int) -> tuple[Tensor, Tensor]:
    """Restyle a batch twice (GIN), and blend both ways by a smooth map of `grid`² points (IPA)."""
    first, second = random_network(batch), random_network(batch)
    field = smooth_unit_field(torch.randn(len(batch), 1, grid, grid).to(batch), batch.shape[-2:])
    return first.lerp(second, field), second.lerp(first, field)


def consistency_loss(logits: Tensor) -> Tensor:
    """Average KL(mean prediction ‖ each copy's) over all axes of (copies, B, classes, ...)."""
    log_p = logits.log_softmax(2)
    log_mean = log_p.logsumexp(0, keepdim=True) - torch.tensor(len(logits)).log()
    return F.kl_div(log_p, log_mean.expand_as(log_p), reduction="none", log_target=True).mean()


@method("image", dense=True)
def slaug_published(context: Context, grid: Grid = 18) -> Component:
    """Train on two copies of each image, the first with one random tone curve.

    The second keeps the first where the loss's gradient, pooled to `grid`², is large, and
    elsewhere has a curve for each mask class.
    """

    def objective(model: nn.Module, inputs: Tensor, labels: Tensor, augment: Augment) -> Tensor:
        inputs = augment(inputs).clamp(0, 1)
        whole = torch.stack([remap_tones(image, 0) for image in inputs]).requires_grad_()
        regional = torch.stack(list(map(remap_regions, inputs, labels)))
        loss = context.task.loss(model(whole), labels)
        gradient, *slopes = torch.autograd.grad(loss, [whole, *model.parameters()])
        # `linear` has the same gradient as `loss`, and needs no second pass back through the model.
        linear = sum((x * slope).sum() for x, slope in zip(model.parameters(), slopes, strict=True))
        coarse = F.adaptive_avg_pool2d(gradient.norm(dim=1, keepdim=True), grid)
        fused = regional.lerp(whole.detach(), smooth_unit_field(coarse, inputs.shape[-2:]))
        return linear + context.task.loss(model(fused), labels)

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
    table = _bezier_table(p_invert).to(values)
    place = (values - low) / (high - low + 1e-12) * (_CURVE_POINTS - 1)
    below = place.long().clamp(max=_CURVE_POINTS - 2)
    curved = low + (high - low) * table[below].lerp(table[below + 1], place - below)
    dark, bright = curved.flatten()[:: curved.numel() // 2048 | 1].quantile(low.new([0.2, 0.8]))
    scale, shift = torch.randn(2).to(values)
    scale, shift = (1 + 0.1 * scale).clamp(0.9, 1.1), (0.5 * shift).clamp(-dark, 1 - bright)
    return (curved * scale + shift).clamp(0, 1)


def _bezier_table(p_invert: float) -> Tensor:
    """Sample a random tone curve, a cubic Bézier from 0 to 1, as a look-up table."""
    t = torch.linspace(0, 1, _CURVE_POINTS)
    first, second = torch.rand(2, 2, 1)
    x, y = 3 * (1 - t) ** 2 * t * first + 3 * (1 - t) * t**2 * second + t**3
    table = y[torch.searchsorted(x.cummax(0).values, t).clamp(max=_CURVE_POINTS - 1)]
    return 1 - table if torch.rand(()) < p_invert else table


def smooth_unit_field(points: Tensor, size: Sequence[int]) -> Tensor:
    """Upsample a quadratic B-spline's control points (B, 1, h, w) to maps that span 0 to 1."""
    down, across = (_spline(*x).to(points) for x in zip(size, points.shape[2:], strict=True))
    field = down @ points @ across.T
    low, high = field.amin((2, 3), keepdim=True), field.amax((2, 3), keepdim=True)
    return (field - low) / (high - low + 1e-20)


def _spline(pixels: int, points: int) -> Tensor:
    """Compute the weight (pixels, points) that each control point has at each pixel."""
    positions = (torch.arange(pixels) + 0.5) * points / pixels - 0.5
    distance = (positions[:, None] - torch.arange(points)).abs()
    weights = (0.75 - distance**2).where(distance < 0.5, (1.5 - distance).relu() ** 2 / 2)
    return F.normalize(weights, p=1)
