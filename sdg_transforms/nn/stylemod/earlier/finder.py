"""A small network that separates a photo's subject from its background."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms.nn.ops.filters import distance_from_centre
from sdg_transforms.nn.ops.resizing import resize, upsample_like
from sdg_transforms.nn.stylemod.earlier.guided_filter import guided_filter

#: The side of the thumbnail that the network sees. Its map has a quarter of that.
THUMBNAIL = 64
#: The side of the guided filter's guide image, and of its windows, in pixels.
_GUIDE, _WINDOW = 32, 7
#: Colour differences with a variance under this are not taken for edges.
_EDGE_VARIANCE = 0.002
#: The slope of the refined mask at one half.
_SHARPNESS = 12.0


class SubjectFinder(nn.Module):
    """Predicts a soft subject mask (B, 1, H, W) for images (B, 3, H, W) in [0, 1], of any size.

    An encoder and decoder of about 100,000 weights reads a thumbnail. A guided filter then moves
    the edges of its coarse map onto those of the image.
    """

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        middle, deep = 2 * width, 3 * width
        self.encoder = nn.Sequential(
            _layer(4, width, stride=2), _layer(width, middle, stride=2), _layer(middle, middle)
        )
        self.down = _layer(middle, deep, stride=2)
        self.context = nn.ModuleList(_layer(deep, deep, dilation=step) for step in (1, 2, 3))
        self.up = nn.Conv2d(deep, middle, 1)
        self.decoder = _layer(middle, middle)
        self.head = nn.Conv2d(middle, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        small = resize(images, (THUMBNAIL, THUMBNAIL))
        guide = F.avg_pool2d(small, THUMBNAIL // _GUIDE)
        coarse = upsample_like(self.coarse(small), guide)
        refined = guided_filter(coarse, guide, images, _WINDOW, _EDGE_VARIANCE)
        return refined.sub_(0.5).mul_(_SHARPNESS).sigmoid_()

    def coarse(self, thumbnails: Tensor) -> Tensor:
        """Predict a coarse map of the foreground's probability: (B, 3, 64, 64) → (B, 1, 16, 16)."""
        return self.head(self.features(thumbnails)).sigmoid()

    def features(self, thumbnails: Tensor) -> Tensor:
        centred = thumbnails - thumbnails.mean((2, 3), keepdim=True)
        scale = (centred.square().mean((1, 2, 3), keepdim=True) + 1e-3).rsqrt()
        place = distance_from_centre(thumbnails).expand(len(thumbnails), 1, -1, -1)
        inputs = torch.cat([centred * scale, place], dim=1)
        fine = self.encoder(inputs.contiguous(memory_format=torch.channels_last))
        deep = self.down(fine)
        for layer in self.context:
            deep = deep + layer(deep)
        # Subtract part of the mean feature, since a subject differs from the rest of its image.
        deep = self.up(deep - deep.mean((2, 3), keepdim=True) / 2)
        return self.decoder(fine + F.interpolate(deep, scale_factor=2.0, mode="bilinear"))


class CentredEllipse(nn.Module):
    """Return a fixed central ellipse as the soft foreground mask (B, 1, H, W) of any images.

    It is an untrained baseline for `SubjectFinder`. A `radius` of 1 touches the image's sides.
    """

    def __init__(self, radius: float = 0.7) -> None:
        super().__init__()
        self.radius = radius

    def forward(self, images: Tensor) -> Tensor:
        inside = (self.radius - distance_from_centre(images)).mul_(2 * _SHARPNESS).sigmoid_()
        return inside.expand(len(images), 1, -1, -1)


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation), nn.ReLU(True))
