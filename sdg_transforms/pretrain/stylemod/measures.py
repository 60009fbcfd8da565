"""Measure how far and how variously views move in style, and how well they keep their content.

For photos, both come from a frozen ResNet. For scans, content is the contrast of labelled borders.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.pretrain.backbones import ImageNetwork

_STYLE_LAYERS, _CONTENT_LAYER = ("layer1", "layer2"), "layer3"
#: Pixels are compared with those this far away, since a real border is a little blurred.
_REACH = 2


class Measures(NamedTuple):
    #: The RMS change of style, in units of its standard deviation over the data.
    distance: Tensor
    #: From 0 to 1: how evenly the changes of style point in all directions.
    coverage: Tensor
    #: The cosine between each view's content and its image's, (B·M,).
    content: Tensor


class Perception(nn.Module):
    """A frozen ResNet that extracts style and content from RGB images (B, 3, H, W) in [0, 1].

    Style (B, S) is the mean and standard deviation of each channel in the early layers. Content (B,
    C, h, w) is a later layer's feature map, minus each channel's mean.
    """

    def __init__(self, backbone: str, size: int, pretrained: bool) -> None:
        super().__init__()
        self.network = ImageNetwork(backbone, 1, size, pretrained)
        if not hasattr(self.network.backbone, _CONTENT_LAYER):
            raise ValueError(f"Style and content are read off a ResNet, and {backbone} is none.")
        self.eval().requires_grad_(False).to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        resnet: Any = self.network.backbone
        x = (images - self.network.mean) / self.network.std
        x = resnet.maxpool(resnet.act1(resnet.bn1(resnet.conv1(x))))
        statistics = []
        for name in _STYLE_LAYERS:
            x = getattr(resnet, name)(x)
            variance, mean = torch.var_mean(x, (2, 3), correction=0)
            statistics += [mean, (variance + 1e-5).sqrt()]
        content = getattr(resnet, _CONTENT_LAYER)(x)
        return torch.cat(statistics, dim=1), content - content.mean((2, 3), keepdim=True)

    def calibrate(self, batches: Iterable[Tensor]) -> None:
        """Take the standard deviation of each style feature over `batches` as its unit."""
        self.deviation = torch.cat([self(images)[0] for images in batches]).std(0) + 1e-3

    def measure(self, images: Tensor, views: Tensor) -> Measures:
        """Measure how M styled copies (B, M, 3, H, W) of each image differ in style and content."""
        style, content = (x.repeat_interleave(views.shape[1], dim=0) for x in self(images))
        new_style, new_content = self(views.flatten(0, 1))
        change = (new_style - style) / self.deviation
        directions, count = F.normalize(change, dim=1), len(change)
        overlap = ((directions @ directions.T).square().sum() - count) / (count * (count - 1))
        agreement = torch.cosine_similarity(content.flatten(1), new_content.flatten(1))
        return Measures((change.square().mean(1) + 1e-6).sqrt().mean(), 1 - overlap, agreement)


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
    content = content.clamp(max=1) if len(content) else images.new_ones(1)
    distance = _unexplained(views, images[:, None].expand_as(views))
    return Measures(distance, _unexplained(views[:, 0], views[:, 1]), content)


def _unexplained(first: Tensor, second: Tensor) -> Tensor:
    """Compute 1 − r², the fraction of the variance of `first` that `second` does not explain."""
    x, y = (F.avg_pool2d(z.flatten(0, -4), 2).flatten(2) for z in (first, second))
    x, y = x - x.mean(2, True), y - y.mean(2, True)
    return (1 - torch.cosine_similarity(x, y, dim=2).square()).mean() + 1e-3
