"""Train the small subject finder to predict the subject masks of the teacher, DINOv2."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from sdg_transforms.data.loading import Track
from sdg_transforms.nn.ops.filters import to_grey
from sdg_transforms.nn.ops.resizing import upsample_like
from sdg_transforms.nn.stylemod.earlier.finder import THUMBNAIL, SubjectFinder
from sdg_transforms.pretrain.stylemod.earlier.teacher import subject_masks
from sdg_transforms.training.optimisation import cosine_schedule, optimizer_step

_BATCH = 32
#: The finder also predicts this many principal components of the teacher's features. With few
#: photos, they are a stronger training signal than the masks alone.
_COMPONENTS = 24
_FEATURE_WEIGHT = 1.0
#: The fraction of a batch whose subjects are pasted onto other photos' backgrounds.
_PASTED = 0.4


class TeacherTargets(NamedTuple):
    """The subject finder's training data: photos, with DINOv2's subject masks and features."""

    #: The photo with its mask as a fourth channel, (N, 4, s, s).
    pictures: Tensor
    #: The principal components of the teacher's patch features, (N, components, p, p), of std 1.
    features: Tensor

    @classmethod
    def of(cls, batches: Iterable[tuple[Tensor, Tensor, Tensor]]) -> "TeacherTargets":
        """Build the training targets from batches of (images, DINOv2's features, its attention).

        It computes the subject masks, and reduces the features to their principal components.
        """
        pictures, patches = [], []
        for images, features, attention in batches:
            masks = subject_masks(images, features, attention)
            pictures.append(torch.cat([upsample_like(images, masks), masks], dim=1))
            patches.append(features.half())
        stacked = torch.cat(patches)
        some = stacked.flatten(0, 1)[::7].float()
        mean, side = some.mean(0), math.isqrt(stacked.shape[1])
        basis = torch.linalg.eigh((some - mean).T.cov().cpu())[1][:, -_COMPONENTS:].to(some.device)
        projected = torch.cat([(x.float() - mean) @ basis for x in patches])
        return cls(torch.cat(pictures), (projected / projected.std()).mT.unflatten(2, (side, side)))


def distil_finder(
    targets: TeacherTargets, width: int, steps: Sequence[int], track: Track = iter
) -> SubjectFinder:
    """Train a small network to segment a photo's subject, by imitating DINOv2.

    `width` is its base number of channels. It takes a step for each number in `steps`, which
    `track` wraps to show progress. Batch norm follows each convolution in training, and is then
    folded into the weights.
    """
    finder = SubjectFinder(width)
    layers = [
        x for x in finder.modules() if isinstance(x, nn.Sequential) and isinstance(x[0], nn.Conv2d)
    ]
    for layer in layers:
        layer.insert(1, nn.BatchNorm2d(layer.get_parameter("0.bias").numel()))
    projection = nn.Conv2d(finder.head.in_channels, targets.features.shape[1], 1)
    networks = nn.ModuleList([finder, projection]).to(targets.pictures.device)
    optimiser = torch.optim.AdamW(networks.parameters(), 0.006, weight_decay=0.1, fused=True)
    schedule = cosine_schedule(optimiser, len(steps), warm_up=0.03)
    weights = _clarity(targets.pictures[:, 3:])
    for _ in track(steps):
        images, masks, features = _batch(targets, weights)
        hidden = finder.features(images)
        loss = _mask_loss(finder.head(hidden), masks)
        loss = loss + _FEATURE_WEIGHT * F.mse_loss(projection(hidden), features)
        optimizer_step(loss, optimiser, 5.0, "the subject finder")
        schedule.step()
    finder.eval()
    for layer in layers:
        norm: Any = layer.pop(1)
        convolution: Any = layer[0]
        layer[0] = fuse_conv_bn_eval(convolution, norm)
    return finder


def intersection_over_union(predicted: Tensor, true: Tensor) -> Tensor:
    """Compute the IoU of masks (N, 1, H, W) thresholded at 0.5: (N,)."""
    first, second = (x.flatten(1) > 0.5 for x in (predicted, true))
    return (first & second).sum(1) / (first | second).sum(1).clamp(min=1)


def _mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    probabilities = logits.sigmoid()
    overlap = (probabilities * masks).sum((1, 2, 3))
    soft_iou = (overlap + 1) / ((probabilities + masks).sum((1, 2, 3)) - overlap + 1)
    return F.binary_cross_entropy_with_logits(logits, masks) + (1 - soft_iou).mean()


def _clarity(masks: Tensor) -> Tensor:
    """Compute a sampling weight (N,) for each photo from its soft subject mask (N, 1, H, W).

    Confident masks that avoid the image's border weigh the most.
    """
    undecided = (masks * (1 - masks)).mean((1, 2, 3)) / masks.mean((1, 2, 3)).clamp(min=0.02).sqrt()
    border = torch.cat([masks[..., [0, -1], :], masks[..., [0, -1]].mT], dim=2).mean((1, 2, 3))
    return (-undecided / undecided.mean() - 4 * border).exp().cpu()


def _batch(targets: TeacherTargets, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Draw a training batch: augmented thumbnails, and their target masks and features.

    `weights` (N,) are the photos' relative chances. Some subjects are pasted onto other
    backgrounds. Masks and features have a quarter of the thumbnails' side, as the network's output
    does.
    """
    pasted = round(_PASTED * _BATCH)
    rows = torch.multinomial(weights, _BATCH, replacement=True)
    others = torch.randint(len(weights), (pasted,))
    # A pasted subject is rescaled and moved, onto a magnified corner of another photo.
    zooms = torch.cat([_uniform(pasted, 0.8, 1.7), _uniform(_BATCH - pasted, 0.5, 1.05)])
    pictures, features = _warped(targets, rows, zooms)
    background, background_features = _warped(
        targets, others, _uniform(pasted, 0.25, 0.5), corner=True
    )
    images, masks = pictures[:, :3], pictures[:, 3:]
    coarse = F.avg_pool2d(masks, 4)
    plain = _uniform(pasted, 0, 1).to(images)[:, None, None, None] < 0.15
    background = torch.where(plain, background[:, :3].mean((2, 3), keepdim=True), background[:, :3])
    images[:pasted] = background.lerp(images[:pasted], masks[:pasted])
    features[:pasted] = background_features.lerp(features[:pasted], coarse[:pasted])
    saturation, gamma = (
        _uniform(_BATCH, *x).to(images)[:, None, None, None] for x in [(0.3, 1.5), (0.7, 1.4)]
    )
    return to_grey(images).lerp(images, saturation).clamp(0, 1) ** gamma, coarse, features


def _warped(
    targets: TeacherTargets, rows: Tensor, zooms: Tensor, corner: bool = False
) -> tuple[Tensor, Tensor]:
    """Randomly rotate, stretch, flip and shift the photos at `rows`, with masks and features.

    `zooms` has a factor for each photo, and those over 1 shrink it. `corner` shifts each crop all
    the way into a corner. Return the photos, with the mask as a fourth channel, and the features.
    """
    count = len(rows)
    turn, stretch = _uniform(count, -0.25, 0.25), _uniform(count, -0.25, 0.25).exp()
    mirror = _uniform(count, -1, 1).sign()
    shift = 2 * torch.rand(2, count) - 1
    right, down = (shift.sign() if corner else shift) * (1 - zooms).abs()
    first = [zooms * stretch * mirror * turn.cos(), -zooms * turn.sin(), right]
    second = [zooms * mirror * turn.sin(), zooms / stretch * turn.cos(), down]
    matrices = torch.stack(first + second, dim=1).view(-1, 2, 3).to(targets.pictures)

    def sampled(maps: Tensor, side: int) -> Tensor:
        grid = F.affine_grid(matrices, [count, 1, side, side], align_corners=False)
        views = F.grid_sample(maps[rows], grid, padding_mode="reflection", align_corners=False)
        if maps is targets.pictures:  # Clear the mask in the reflected padding of a shrunken photo.
            views[:, 3] *= (grid.abs().amax(3) < 1) | (zooms < 1.05).to(grid.device)[:, None, None]
        return views

    return sampled(targets.pictures, THUMBNAIL), sampled(targets.features, THUMBNAIL // 4)


def _uniform(count: int, low: float, high: float) -> Tensor:
    return torch.empty(count).uniform_(low, high)
