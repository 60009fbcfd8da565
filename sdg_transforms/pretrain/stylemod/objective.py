"""The generator's objective for photos: large and varied style changes that keep the content.

Style is the mean and standard deviation of each channel in a frozen network's early layers. Content
is a later layer's feature map minus each channel's mean, compared by cosine similarity.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.training.backbones import ImageNetwork

_STYLE_LAYERS, _CONTENT_LAYER = ("layer1", "layer2"), "layer3"
#: A view whose content agrees less than this with its image's is penalised.
_CONTENT_FLOOR = 0.75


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


class Measures(NamedTuple):
    #: The RMS change of style, in units of its standard deviation over the data.
    distance: Tensor
    #: From 0 to 1: how evenly the changes of style point in all directions.
    coverage: Tensor
    #: The cosine between each view's content and its image's, (B·M,).
    content: Tensor


def measure(perception: Perception, deviation: Tensor, images: Tensor, views: Tensor) -> Measures:
    """Measure how M styled copies of each image differ from it in ResNet style and content.

    `views` (B, M, 3, H, W) are the copies of `images` (B, 3, H, W). `deviation` (S,) is each style
    feature's standard deviation over the data, and is the unit of the style distance.
    """
    with torch.no_grad():
        style, content = (x.repeat_interleave(views.shape[1], dim=0) for x in perception(images))
    new_style, new_content = perception(views.flatten(0, 1))
    change = (new_style - style) / deviation
    directions = F.normalize(change, dim=1)
    overlap = ((directions @ directions.T).square().sum() - len(change)) / (
        len(change) * (len(change) - 1)
    )
    agreement = torch.cosine_similarity(content.flatten(1), new_content.flatten(1))
    return Measures((change.square().mean(1) + 1e-6).sqrt().mean(), 1 - overlap, agreement)


def generator_loss(measures: Measures, content_weight: float, coverage_weight: float) -> Tensor:
    lost = (_CONTENT_FLOOR - measures.content).relu().mean()
    return content_weight * lost - measures.distance.log() - coverage_weight * measures.coverage
