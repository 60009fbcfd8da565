"""Separate a photo's subject from its background, as the `photos` weights do."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sdg_transforms._core.imaging import box_blur, resize, upsample_like
from sdg_transforms.geada.drawings import distance_from_centre

#: The slope of a subject's mask at one half.
_SHARPNESS = 12.0


class SubjectFinder(nn.Module):
    """Predict a soft subject mask (B, 1, H, W) for images (B, 3, H, W) in [0, 1], of any size."""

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
        small = resize(images, (64, 64))
        guide = F.avg_pool2d(small, 2)
        coarse = upsample_like(self.coarse(small), guide)
        refined = guided_filter(coarse, guide, images, window=7, variance=0.002)
        return refined.sub_(0.5).mul_(_SHARPNESS).sigmoid_()

    def coarse(self, thumbnails: Tensor) -> Tensor:
        """Predict a coarse map of the subject's probability: (B, 3, 64, 64) → (B, 1, 16, 16)."""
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
        features = self.decoder(fine + F.interpolate(deep, scale_factor=2.0, mode="bilinear"))
        return self.head(features).sigmoid()


def centred_ellipse(images: Tensor) -> Tensor:
    inside = (0.7 - distance_from_centre(images)).mul_(2 * _SHARPNESS).sigmoid_()
    return inside.expand(len(images), 1, -1, -1)


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation), nn.ReLU(True))


def guided_filter(
    mask: Tensor, guide: Tensor, full: Tensor, window: int, variance: float
) -> Tensor:
    """Apply the fast guided filter (He and Sun 2015) to a mask: (B, 1, h, w) → (B, 1, H, W)."""
    both = torch.cat([guide, mask], dim=1)
    mean = box_blur(both, window)
    moments = box_blur((guide[:, :, None] * both[:, None]).flatten(1, 2), window)
    covariance = moments.unflatten(1, (3, 4)) - mean[:, :3, None] * mean[:, None]
    ridge = variance * torch.eye(3, device=mask.device, dtype=mask.dtype)[:, :, None, None]
    rows, shared = covariance[:, :, :3] + ridge, covariance[:, :, 3:]
    # Use Cramer's rule: linalg.solve is slow on many small systems, and synchronises a GPU.
    adjugate = torch.linalg.cross(rows.roll(-1, 1), rows.roll(-2, 1), dim=2)
    slopes = (adjugate * shared).sum(1) / (adjugate[:, 0] * rows[:, 0]).sum(1, keepdim=True)
    offset = mean[:, 3:] - (slopes * mean[:, :3]).sum(1, keepdim=True)
    coefficients = upsample_like(box_blur(torch.cat([slopes, offset], dim=1), 3), full)
    return (coefficients[:, :3] * full).sum(1, keepdim=True).add_(coefficients[:, 3:])


class SubjectScorer(nn.Module):
    def __init__(self, width: int, grid: int, temperature: float) -> None:
        super().__init__()
        self.finder, self.grid, self.temperature = SubjectFinder(width), grid, temperature

    def forward(self, thumbnails: Tensor) -> Tensor:
        coverage = resize(self.finder.coarse(thumbnails), (self.grid, self.grid))
        return (coverage.flatten(1) + 1e-3).log() / self.temperature
