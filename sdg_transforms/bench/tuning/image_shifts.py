"""Simulate domain shifts on images (B, C, H, W) in [0, 1]."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms.bench.tuning.families import Family


def _between(x: Tensor, low: float, high: float) -> Tensor:
    return torch.empty(len(x), 1, 1, 1).uniform_(low, high)


def _field(x: Tensor, side: int, channels: int = 1) -> Tensor:
    return F.interpolate(torch.randn(len(x), channels, side, side), x.shape[-2:], mode="bicubic")


def _colour(x: Tensor) -> Tensor:
    """Rotate the hue by any angle, scale the saturation, and add a colour cast."""
    grey, turn = x.mean(1, keepdim=True), _between(x, 0, math.tau)
    chroma = (x - grey) * turn.cos() + (x.roll(1, 1) - x.roll(-1, 1)) * turn.sin() / 3**0.5
    return (grey + chroma * _between(x, 0, 1.5)) * (0.15 * torch.randn(*x.shape[:2], 1, 1)).exp()


def _exposure(x: Tensor) -> Tensor:
    return x ** _between(x, -0.8, 0.8).exp() * _between(x, -1, 0.8).exp()


def _haze(x: Tensor) -> Tensor:
    """Lower the contrast by blending in an uneven grey."""
    return x.lerp(_between(x, 0.2, 0.9) + 0.1 * _field(x, 3), _between(x, 0.4, 0.75))


def _solarised(x: Tensor) -> Tensor:
    """Invert the tones above a random level, as another stain or MRI sequence might."""
    low, high = x.amin((1, 2, 3), True), x.amax((1, 2, 3), True)
    pivot = low + (high - low) * _between(x, 0.4, 1)
    return high - (x - pivot).abs()


def _blur(x: Tensor) -> Tensor:
    sigmas = (max(x.shape[-1] / 64, 0.7) * _between(x, 0.7, 1.6)).flatten().tolist()
    return torch.stack([tvf.gaussian_blur(y, 7, sigma) for y, sigma in zip(x, sigmas, strict=True)])


def _noise(x: Tensor) -> Tensor:
    """Add shot noise, in proportion to the image's own contrast."""
    return x + torch.randn_like(x) * (x + 0.2).sqrt() * x.std((2, 3), keepdim=True) * _between(
        x, 0.3, 1
    )


def _compression(x: Tensor) -> Tensor:
    qualities = torch.randint(5, 20, (len(x),)).tolist()
    # Channels that are not RGB are compressed as grey images.
    pictures = (255 * (x if x.shape[1] == 3 else x[:, :, None])).byte()
    compressed = [tvf.jpeg(y, q) for y, q in zip(pictures, qualities, strict=True)]
    return torch.stack(compressed).view_as(x) / 255


def _resolution(x: Tensor) -> Tensor:
    return F.interpolate(F.interpolate(x, scale_factor=0.4, mode="area"), x.shape[-2:])


def _texture(x: Tensor) -> Tensor:
    """Add a smooth random pattern, as if the image were printed on cloth."""
    cloth = _field(x, 5, x.shape[1]) / 2 + _field(x, max(x.shape[-1] // 3, 2))
    return x + cloth * x.std((2, 3), keepdim=True) * _between(x, 0.3, 0.7)


def _relief(x: Tensor) -> Tensor:
    """Emboss the image, so that edges stand out more than tones."""
    return x.lerp(0.5 + 2 * (x - x.roll((1, 1), (2, 3))), _between(x, 0.5, 0.9))


def _poster(x: Tensor) -> Tensor:
    """Posterise each channel to three flat tones."""
    deviation, mean = torch.std_mean(x, (2, 3), keepdim=True)
    smooth = (tvf.gaussian_blur(x, 3) - mean) / (deviation + 1e-6)
    return mean + 1.5 * deviation * (smooth * _between(x, 0.7, 1.5)).round().clamp(-1, 1)


def _drawing(x: Tensor) -> Tensor:
    """Turn the image into dark strokes on white, by a difference of Gaussians."""
    grey = x.mean(1, keepdim=True)
    ridges = (tvf.gaussian_blur(grey, 7, 1.6) - tvf.gaussian_blur(grey, 3, 0.6)).relu()
    return (1.3 - ridges / (5 * ridges.mean((2, 3), keepdim=True) + 1e-6)).expand_as(x)


def _geometry(x: Tensor) -> Tensor:
    """Rotate, zoom and elastically warp the image."""
    turn, zoom = _between(x, -0.35, 0.35).flatten(), _between(x, -0.3, 0.35).exp().flatten()
    rows = [
        zoom * turn.cos(),
        -zoom * turn.sin(),
        0 * turn,
        zoom * turn.sin(),
        zoom * turn.cos(),
        0 * turn,
    ]
    grid = F.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(x.shape), align_corners=False)
    return F.grid_sample(
        x, grid + 0.06 * _field(x, 4, 2).movedim(1, 3), padding_mode="border", align_corners=False
    )


IMAGE_FAMILIES = {
    "colour": Family(_colour, "colour"),
    "exposure": Family(_exposure, "brightness"),
    "haze": Family(_haze, involves=("exposure",)),
    "inversion": Family(_solarised, involves=("colour", "exposure")),
    "blur": Family(_blur, "fine detail"),
    "noise": Family(_noise, "fine grain"),
    "compression": Family(_compression, involves=("blur",)),
    "resolution": Family(_resolution, involves=("blur",)),
    "texture": Family(_texture),
    "relief": Family(_relief, involves=("colour", "exposure")),
    "poster": Family(_poster, involves=("blur",)),
    "drawing": Family(_drawing, involves=("colour", "exposure")),
    "geometry": Family(_geometry, "size or angle", moves=True),
}
