"""Simulate the demo's domain shifts on digits (N, 3, H, W) in [0, 1]."""

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as tvf

from sdg_transforms.samples import bundled
from sdg_transforms.samples.values import to_float


def shifted_domains(digits: Tensor) -> dict[str, Tensor]:
    return {
        "on a photo": _on_photo(digits),
        "recoloured": _recoloured(digits),
        "faint, noisy": (0.3 + 0.3 * digits + 0.1 * torch.randn_like(digits)).clamp(0, 1),
        "blurred": tvf.gaussian_blur(digits, [9, 9], [2.0, 2.0]),
    }


def _on_photo(digits: Tensor) -> Tensor:
    """Blend each digit with a random patch of a photo as MNIST-M does: |patch − digit|."""
    photo = to_float(bundled.photo())
    side = digits.shape[-1]
    corners = torch.randint(photo.shape[-1] - side, (len(digits), 2)).tolist()
    patches = torch.stack([tvf.crop(photo, top, left, side, side) for top, left in corners])
    return (patches - digits).abs()


def _recoloured(digits: Tensor) -> Tensor:
    paper, ink = torch.rand(2, len(digits), 3, 1, 1)
    return torch.lerp(paper, ink, digits)
