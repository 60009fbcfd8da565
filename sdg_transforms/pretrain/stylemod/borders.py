"""The generator's objective for scans: change the contrast, but keep labelled borders visible.

It needs masks, but no pretrained network.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from sdg_transforms.pretrain.stylemod.objective import Measures

#: Pixels are compared with those this far away, since a real border is a little blurred.
_REACH = 2


def border_contrast(images: Tensor, masks: Tensor, classes: int) -> Tensor:
    """Measure how visible each class's border is: (B, C, H, W), (B, H, W) → (B, classes).

    The contrast is the mean difference of pixel pairs across the border, divided by that of nearby
    pairs with the same label. It is 1 for an invisible border, and NaN if there is no border.
    """
    sums = []
    for x, labels in ((images, masks), (images.mT, masks.mT)):
        steps = ((x[:, :, _REACH:] - x[:, :, :-_REACH]).square().sum(1, True) + 1e-8).sqrt()
        member = F.one_hot(labels, classes).movedim(3, 1).to(x)
        across = (member[:, :, _REACH:] - member[:, :, :-_REACH]).abs()
        near = F.avg_pool2d(across, 4 * _REACH + 1, 1, 2 * _REACH) > 0
        beside = near * (1 - across.amax(1, True))
        sums.append(torch.stack([y.sum((2, 3)) for w in (across, beside) for y in (w * steps, w)]))
    across, crossings, beside, pairs = sums[0] + sums[1]
    contrast = (across / crossings.clamp(min=1)) / (beside / pairs.clamp(min=1) + 1e-3)
    return contrast.where(crossings > 0, torch.nan)


def measure_borders(images: Tensor, masks: Tensor, views: Tensor) -> Measures:
    """Measure how much restyling changes images, and how well it keeps their labelled borders.

    `views` (B, 2, 3, H, W) has two styled copies of each of the `images` (B, 3, H, W), whose class
    indices are `masks` (B, H, W).

    In the result, `distance` is the mean fraction of a copy's variance that no linear function of
    its image explains, and `coverage` is the same between the two copies. `content` has, for each
    copy and visible border, the fraction of the border's log contrast that remains, up to 1.
    """
    classes = int(masks.max()) + 1
    before = border_contrast(images, masks, classes).repeat_interleave(2, dim=0)
    after = border_contrast(views.flatten(0, 1), masks.repeat_interleave(2, dim=0), classes)
    visible = before > 1.1
    content = after[visible].log() / before[visible].log().clamp(min=0.3)
    return Measures(
        _unexplained(views, images[:, None]),
        _unexplained(views[:, 0], views[:, 1]),
        content.clamp(max=1) if len(content) else images.new_ones(1),
    )


def _unexplained(first: Tensor, second: Tensor) -> Tensor:
    """Compute 1 − r², the fraction of the variance of `first` that `second` does not explain.

    The result is the mean over all channels. 2×2 pooling first suppresses pixel noise.
    """
    x, y = (
        F.avg_pool2d(z.flatten(0, -4), 2).flatten(2) for z in torch.broadcast_tensors(first, second)
    )
    x, y = x - x.mean(2, True), y - y.mean(2, True)
    return (1 - torch.cosine_similarity(x, y, dim=2).square()).mean() + 1e-3
