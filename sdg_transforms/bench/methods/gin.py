"""GIN with IPA (Ouyang et al. 2022), for single-source generalisation in medical images.

GIN restyles an image with a shallow random network. IPA blends two such views with smooth random
weights, which are upsampled from `grid` × `grid` points.
"""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from sdg_transforms._core.records import NonNegative
from sdg_transforms.bench.methods.fields import smooth_unit_field
from sdg_transforms.bench.methods.registry import Component, Context, method
from sdg_transforms.bench.tasks.base import Augment
from sdg_transforms.nn.ops.weightless import random_network, two_random_networks

Grid = Annotated[int, Field(ge=2, le=64)]


@method("gin", "image")
def gin(context: Context, ipa: bool = True) -> Component:
    """Apply GIN, which restyles each image with a shallow random network, as `tune`'s recipes do.

    With `ipa`, blend two such results by a smooth random weight map. Unlike the published map, it
    is not rescaled to span 0–1.
    """
    return Component(two_random_networks if ipa else random_network)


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
    """Restyle a batch twice with random networks (GIN), and return two opposite blends (IPA).

    The blends use the per-pixel weights w and 1 − w, upsampled from `grid` × `grid` random points.
    """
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
